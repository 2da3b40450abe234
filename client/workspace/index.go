package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"baton/daemon/durable"
)

// An indexStep replaces one entry of the index.
type indexStep struct {
	Path treePath `json:"path"`
	Old  staged   `json:"old,omitzero"`
	New  staged   `json:"new,omitzero"`
}

func (r *repo) indexFile() string { return filepath.Join(r.gitDir, "index") }

// privateDir holds a move's own files in the git folder.
func (r *repo) privateDir(tag string) string { return filepath.Join(r.gitDir, "baton-"+tag) }

func (r *repo) nextIndex(tag string) string { return filepath.Join(r.privateDir(tag), "index") }

func (r *repo) stampIndex() string { return stampFile(r.indexFile()) }

// lockIndex takes git's own lock, which keeps the person from committing half
// a swap. It is a symlink to the move's tag, so that after a crash the move
// can tell its lock from another program's.
func (r *repo) lockIndex(ctx context.Context, tag string) error {
	lock := r.indexFile() + ".lock"
	for range 40 { // editors take the lock for moments
		err := os.Symlink("baton-"+tag+".lock", lock)
		if r.holdsLock(tag) {
			return nil
		}
		if !errors.Is(err, fs.ErrExist) || ctx.Err() != nil {
			return errors.Join(err, ctx.Err())
		}
		time.Sleep(25 * time.Millisecond)
	}
	return obstaclef("another git process holds %s", display(lock))
}

func (r *repo) holdsLock(tag string) bool {
	holder, _ := os.Readlink(r.indexFile() + ".lock")
	return holder == "baton-"+tag+".lock"
}

// unlockIndex also flushes the git folder, and with it the new index and HEAD.
func (r *repo) unlockIndex(tag string) error {
	if !r.holdsLock(tag) {
		return nil
	}
	return durable.RemoveAll(r.indexFile() + ".lock")
}

// buildIndex writes a copy of the index with the steps applied to nextIndex.
func (r *repo) buildIndex(ctx context.Context, tag string, steps []indexStep) error {
	if len(steps) == 0 {
		return nil
	}
	next := r.nextIndex(tag)
	placeholders := tree{top: filepath.Join(r.privateDir(tag), "intent")}
	err := errors.Join(os.RemoveAll(next), os.RemoveAll(next+".lock"),
		os.RemoveAll(placeholders.top), os.MkdirAll(placeholders.top, durable.DirMode))
	if err != nil {
		return err
	}
	if info, err := os.Stat(r.indexFile()); err == nil {
		// By the index's own time, git knows which entries are too recent to trust.
		if err := errors.Join(copyFile(r.indexFile(), next), os.Chtimes(next, info.ModTime(), info.ModTime())); err != nil {
			return err
		}
	}
	var removals, additions, intents strings.Builder
	for _, step := range steps {
		if step.Old != (staged{}) && (step.New == staged{} || step.New.Intent || step.Old.Intent) {
			fmt.Fprintf(&removals, "0 %s\t%s\x00", r.format.zero(), step.Path)
		}
		if step.New.Intent { // only git add can set this flag, and it wants to see a file
			intents.WriteString(string(step.Path) + "\x00")
			if err := placeholders.mkdirs(step.Path.parent()); err != nil {
				return err
			}
			if err := create(placeholders.abs(step.Path), step.New.Mode, false, strings.NewReader("-")); err != nil {
				return err
			}
		} else if step.New != (staged{}) {
			fmt.Fprintf(&additions, "%s %s\t%s\x00", step.New.Mode, step.New.ID, step.Path)
		}
	}
	g := r.with("GIT_INDEX_FILE=" + next)
	if _, err := g.feed(ctx, removals.String()+additions.String(), "update-index", "-z", "--index-info"); err != nil {
		return err
	}
	if intents.Len() > 0 {
		g = g.with("GIT_DIR="+r.gitDir, "GIT_WORK_TREE="+placeholders.top)
		g.top = placeholders.top
		if _, err := g.feed(ctx, intents.String(),
			"add", "--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul"); err != nil {
			return err
		}
	}
	return durable.SyncPath(next)
}

// installIndex puts what buildIndex wrote in place. The caller holds the lock.
func (r *repo) installIndex(tag string, steps []indexStep) error {
	if len(steps) == 0 {
		return nil
	}
	return os.Rename(r.nextIndex(tag), r.indexFile())
}
