// Package swap turns one state of a checkout into another, in a way that can be
// taken back wherever a crash cuts it.
//
// [Swap.Prepare] makes the new files and the new index where the person does not
// see them. The caller then stores the swap. [Swap.Apply] only makes files change
// places, and the old ones wait in the scratch folder until [Swap.Tidy].
package swap

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"baton/client/workspace/internal/crash"
	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// An Obstacle is the reason why a checkout cannot take a chat's work without a
// loss. It is worded for people.
type Obstacle string

func (o Obstacle) Error() string { return string(o) }

// Obstaclef formats an obstacle.
func Obstaclef(format string, args ...any) error { return Obstacle(fmt.Sprintf(format, args...)) }

// Touched is the obstacle of a file that somebody wrote after it was looked at.
func Touched(p tree.Path) error { return Obstaclef("%s changed during the move", tree.Show(p)) }

// InTheWay is the obstacle of a file that stands where another must go.
func InTheWay(p tree.Path) error {
	return Obstaclef("%s is there already and would be overwritten", tree.Show(p))
}

// A Swap is the steps for one checkout, or for a folder that is in no repository.
type Swap struct {
	Top     string      `json:"top"`
	Format  tree.Format `json:"format"`
	Tag     string      `json:"tag"`     // stands for the move in the names of its files
	Scratch string      `json:"scratch"` // on the file system of Top, so that renames work

	From      git.Position    `json:"from"`
	To        git.Position    `json:"to"`
	Files     []File          `json:"files,omitempty"`
	Folders   []Folder        `json:"folders,omitempty"`
	Index     []git.IndexStep `json:"index,omitempty"`
	Operation []File          `json:"operation,omitempty"` // in the git folder
	Refs      []git.RefStep   `json:"refs,omitempty"`
	Settings  []Setting       `json:"settings,omitempty"`
}

// A Setting is a line of git config that the checkout did not have.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// New returns a swap with no steps. In a folder that is in no repository, r is
// nil, and the swap's files are made in the folder private if it can be.
func New(t tree.Tree, r *git.Repo, tag, private string) *Swap {
	s := &Swap{Top: t.Top, Format: t.Format, Tag: tag}
	if r != nil {
		private = r.GitDir
	}
	if s.Scratch = filepath.Join(private, "baton-"+tag); !tree.SameDevice(t.Top, private) {
		s.Scratch = filepath.Join(t.Top, ".baton-"+tag)
	}
	return s
}

// Empty reports whether the swap would change nothing.
func (s *Swap) Empty() bool {
	return s.From == s.To && len(s.Files)+len(s.Index)+len(s.Operation)+len(s.Refs)+len(s.Settings) == 0
}

// privateDir holds the swap's own files in the git folder.
func (s *Swap) privateDir(r *git.Repo) string { return filepath.Join(r.GitDir, "baton-"+s.Tag) }

func (s *Swap) nextIndex(r *git.Repo) string { return filepath.Join(s.privateDir(r), "index") }

func (s *Swap) work() fileSet {
	return fileSet{tree.Tree{Top: s.Top, Format: s.Format}, filepath.Join(s.Scratch, "old-"), s.Files, s.Folders, s.Tag}
}

func (s *Swap) operation(r *git.Repo) fileSet {
	return fileSet{r.GitTree(), filepath.Join(s.privateDir(r), "operation-"), s.Operation, nil, s.Tag}
}

// Apply carries out a prepared swap, and releases the lock of [Swap.LockIndex]. It
// returns an [Obstacle] if the checkout has changed since its index had the given stamp.
func (s *Swap) Apply(ctx context.Context, r *git.Repo, indexStamp string) error {
	if r == nil {
		return s.work().apply()
	}
	if now, _ := tree.Stamp(r.IndexFile()); now != indexStamp {
		return Obstacle("another git process changed it during the move")
	}
	if err := s.work().apply(); err != nil {
		return err
	}
	if err := errors.Join(s.installIndex(r, s.Index), s.operation(r).apply()); err != nil {
		return err
	}
	if err := s.moveRefs(ctx, r, s.From, s.To, s.Refs); err != nil {
		return err
	}
	for _, set := range s.Settings {
		crash.Point()
		if err := r.Do(ctx, "config", "--local", "--", set.Name, set.Value); err != nil {
			return err
		}
	}
	if err := s.unlockIndex(r); err != nil || len(s.Operation) == 0 {
		return err
	}
	// Unlike other commands, git merge --abort fails on entries that have not been compared with their files.
	_ = r.Do(ctx, "update-index", "-q", "--unmerged", "--refresh")
	return nil
}

// Revert takes back as much of a swap as was done, except where the person has
// worked since. It may be repeated.
func (s *Swap) Revert(ctx context.Context, r *git.Repo) error {
	if r == nil {
		return s.work().revert()
	}
	now, err := r.Position(ctx)
	if err != nil {
		return err
	}
	if !s.ledTo(now) { // the person has committed or switched
		return errors.Join(s.work().rescue(), s.unlockIndex(r))
	}
	if err := s.LockIndex(ctx, r); err != nil {
		return err
	}
	if err := errors.Join(s.work().revert(), s.operation(r).revert(), s.revertIndex(ctx, r)); err != nil {
		return err
	}
	var refs []git.RefStep
	for _, step := range s.Refs {
		if id, err := r.Commit(ctx, step.Name); err != nil {
			return err
		} else if id == step.New {
			refs = append(refs, git.RefStep{Name: step.Name, Old: step.New, New: step.Old})
		}
	}
	if err := s.moveRefs(ctx, r, now, s.From, refs); err != nil {
		return err
	}
	for _, set := range slices.Backward(s.Settings) {
		if r.Config[set.Name] == set.Value {
			if err := r.Do(ctx, "config", "--local", "--unset", "--", set.Name); err != nil {
				return err
			}
		}
	}
	return s.unlockIndex(r)
}

// ledTo reports whether HEAD is where the swap found it, left it, or passed by.
func (s *Swap) ledTo(now git.Position) bool {
	heads := []string{s.From.Head, s.To.Head, s.From.Tip(), s.To.Tip()}
	for _, step := range s.Refs {
		if step.Name == git.Heads+now.Branch {
			heads = append(heads, step.Old)
		}
	}
	return slices.Contains([]string{s.From.Attached(), s.To.Attached()}, now.Branch) && slices.Contains(heads, now.Head)
}

// revertIndex reverses the steps whose entries are still as the swap set them.
func (s *Swap) revertIndex(ctx context.Context, r *git.Repo) error {
	var paths []tree.Path
	for _, step := range s.Index {
		paths = append(paths, step.Path)
	}
	now, err := r.Index(ctx, paths)
	var back []git.IndexStep
	for _, step := range s.Index {
		if in := now[step.Path]; in.Entry == step.New.Entry && in.Stages == step.New.Stages {
			back = append(back, git.IndexStep{Path: step.Path, Old: step.New, New: step.Old, Sparse: step.Sparse})
		}
	}
	if err != nil || len(back) == 0 {
		return err
	}
	if err := errors.Join(r.BuildIndex(ctx, s.nextIndex(r), back), durable.SyncPath(s.nextIndex(r))); err != nil {
		return err
	}
	return s.installIndex(r, back)
}

// installIndex puts the index with the steps in place, and gives submodules their folders.
func (s *Swap) installIndex(r *git.Repo, steps []git.IndexStep) error {
	if len(steps) == 0 {
		return nil
	}
	for _, step := range steps {
		if step.New.Mode == tree.ModeGitlink {
			_ = r.Mkdir(step.Path, os.ModePerm) // a file may stand there, as on the source
		} else if step.Old.Mode == tree.ModeGitlink {
			r.Prune(step.Path, nil)
		}
	}
	defer crash.Point()
	return os.Rename(s.nextIndex(r), r.IndexFile())
}

// moveRefs moves the refs and then HEAD, and flushes them. Git flushes no
// folder, and before version 2.36 no ref either.
func (s *Swap) moveRefs(ctx context.Context, r *git.Repo, from, to git.Position, steps []git.RefStep) error {
	if err := r.MoveRefs(ctx, steps); err != nil {
		return err
	}
	crash.Point()
	if err := r.MoveHead(ctx, from, to); err != nil || len(steps) == 0 && from == to {
		return err
	}
	paths := []string{filepath.Join(r.GitDir, "HEAD")}
	for _, step := range steps {
		for ref := step.Name; ref != "." && tree.Exists(filepath.Join(r.Common, ref)); ref = filepath.Dir(ref) {
			paths = append(paths, filepath.Join(r.Common, ref))
		}
	}
	return durable.Ordered.SyncAll(paths)
}

// Replaced returns where the swap has put the uncommitted files that it replaced or removed.
func (s *Swap) Replaced() map[tree.Path]string {
	files, set := map[tree.Path]string{}, s.work()
	for i, f := range s.Files {
		if f.Uncommitted && set.done(i) && tree.Exists(set.slot(i)) {
			files[f.Path] = set.slot(i)
		}
	}
	return files
}

// Tidy removes the swap's lock and scratch files. After that it cannot be reverted.
func (s *Swap) Tidy(r *git.Repo) error {
	if r == nil {
		return os.RemoveAll(s.Scratch)
	}
	return errors.Join(s.unlockIndex(r), os.RemoveAll(s.Scratch), os.RemoveAll(s.privateDir(r)))
}
