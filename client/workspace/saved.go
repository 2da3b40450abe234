package workspace

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/swap"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// What a restore replaces is saved as a last resort: uncommitted files in a
// private folder for each move, and rewritten commits under a ref with its tag.
// The files stay out of git, where an ignored or decrypted one must never be.
const (
	savedRefs = "refs/baton/saved/"
	maxSaved  = 5 // moves for each checkout
	savedTime = 30 * 24 * time.Hour
)

func (j *journal) savedDir() string {
	return filepath.Join(j.host.savedIn(j.Landings[0].Top), j.Plan.Tag)
}

func (l *landing) savesFiles() bool {
	return len(l.Staged) > 0 || l.Swap != nil && slices.ContainsFunc(l.Swap.Files, func(f swap.File) bool { return f.Uncommitted })
}

func (l *landing) savesCommits(tag string) bool {
	return l.Swap != nil && slices.ContainsFunc(l.Swap.Refs, func(step git.RefStep) bool { return step.Name == savedRefs+tag })
}

func (j *journal) savedNotes() (notes []string) {
	if slices.ContainsFunc(j.Landings, (*landing).savesFiles) {
		notes = append(notes, "The older versions of the uncommitted files are saved in "+tree.Show(j.savedDir())+".")
	}
	if slices.ContainsFunc(j.Landings, func(l *landing) bool { return l.savesCommits(j.Plan.Tag) }) {
		notes = append(notes, "The commits that the chat has rewritten are saved as "+savedRefs+j.Plan.Tag+".")
	}
	return notes
}

// saveReplaced saves the uncommitted work that a landing's swap has taken out.
func (j *journal) saveReplaced(ctx context.Context, c checkout, l *landing) error {
	replaced := l.Swap.Replaced()
	if len(replaced)+len(l.Staged) == 0 && (j.Result == nil || !l.savesCommits(j.Plan.Tag)) {
		return nil
	}
	saved := tree.Tree{Top: j.savedDir()}
	if err := durable.MkdirAll(saved.Top); err != nil {
		return err
	}
	nested, _ := tree.Within(j.Landings[0].Top, l.Top)
	for p, slot := range replaced {
		p = tree.Path("files").Join(nested.Join(p))
		if saved.Put(slot, p) != nil { // it is on another file system, or a crash cut the copy short
			if err := errors.Join(os.RemoveAll(saved.Abs(p)), saved.Copy(slot, p)); err != nil {
				return err
			}
		}
	}
	for _, f := range l.Staged {
		p := tree.Path("index").Join(nested.Join(f.Path))
		err := errors.Join(os.RemoveAll(saved.Abs(p)), c.repo.ReadBlobs(ctx, []string{f.Old.ID}, func(_ int, content io.Reader) error {
			return saved.Create(p, f.Old.Mode, content)
		}))
		if err != nil && !errors.Is(err, git.ErrNoBlob) {
			return err
		}
	}
	return saved.Sync()
}

// A save is what one move replaced in a checkout.
type save struct {
	dir  string
	time time.Time
}

// saves lists the saves under dir that match a pattern, newest first.
func saves(dir, pattern string) (all []save) {
	names, _ := fs.Glob(os.DirFS(dir), pattern) // most checkouts have none
	for _, name := range names {
		if info, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			all = append(all, save{filepath.Join(dir, name), info.ModTime()})
		}
	}
	slices.SortFunc(all, func(a, b save) int { return b.time.Compare(a.time) })
	return all
}

// expireSaved drops a checkout's saves but for the newest.
func (j *journal) expireSaved(ctx context.Context) (err error) {
	top := j.Landings[0].Top
	for i, s := range saves(j.host.savedIn(top), "*") {
		if i >= maxSaved || time.Since(s.time) > savedTime {
			if c, notGit := j.host.openTop(ctx, top); notGit == nil {
				_ = c.repo.Do(ctx, "update-ref", "-d", savedRefs+filepath.Base(s.dir)) // gc takes one that stays
			}
			err = errors.Join(err, os.RemoveAll(s.dir))
		}
	}
	return err
}
