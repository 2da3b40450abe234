package workspace

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
)

// revert takes back as much of a swap as was done, except where the person
// has worked since. It reports whether all is as it was before.
func (s *swap) revert(ctx context.Context, r *repo) (whole bool, err error) {
	now, err := r.position(ctx)
	if err != nil {
		return false, err
	}
	if now != s.From && now != s.To { // the person has committed or switched
		return false, r.unlockIndex(s.Tag)
	}
	if err := r.lockIndex(ctx, s.Tag); err != nil {
		return false, err
	}
	if whole, err = s.revertFiles(r.tree()); err != nil {
		return false, err
	}
	back, err := s.indexStepsBack(ctx, r)
	if err != nil {
		return false, err
	}
	if err := r.buildIndex(ctx, s.Tag, back); err != nil {
		return false, err
	}
	if err := errors.Join(s.settleFolders(r.tree(), back), r.installIndex(s.Tag, back)); err != nil {
		return false, err
	}
	interrupt()
	if err := s.revertRefs(ctx, r, now); err != nil {
		return false, err
	}
	return whole, r.unlockIndex(s.Tag)
}

func (s *swap) revertFiles(t tree) (whole bool, err error) {
	for _, step := range s.Files {
		if step.New == (entry{}) || exists(s.newFile(step)) {
			continue
		}
		if now, err := t.look(step.Path); err != nil {
			return false, err
		} else if now == step.New && now != step.Old {
			if err := os.Remove(t.abs(step.Path)); err != nil {
				return false, err
			}
			interrupt()
		}
	}
	whole = true
	for i, step := range s.Files {
		if !exists(s.oldFile(i)) {
			continue
		}
		if err := t.place(s.oldFile(i), step.Path); errors.Is(err, fs.ErrExist) {
			whole = false // the person's newer file stays; the old one is in git
		} else if err != nil {
			return false, err
		}
		interrupt()
	}
	return whole, nil
}

// indexStepsBack reverses the steps whose entries are still as the swap set them.
func (s *swap) indexStepsBack(ctx context.Context, r *repo) ([]indexStep, error) {
	var paths []treePath
	for _, step := range s.Index {
		paths = append(paths, step.Path)
	}
	now, err := r.indexEntries(ctx, paths)
	var back []indexStep
	for _, step := range s.Index {
		if now[step.Path].entry == step.New.entry {
			back = append(back, indexStep{step.Path, step.New, step.Old})
		}
	}
	return back, err
}

func (s *swap) revertRefs(ctx context.Context, r *repo, now position) error {
	if err := r.moveHead(ctx, now, s.From); err != nil {
		return err
	}
	interrupt()
	if s.To.Branch != "" {
		tip, err := r.commit(ctx, heads+s.To.Branch)
		if err == nil && tip == s.To.Head {
			err = r.moveBranch(ctx, s.To.Branch, tip, s.Tip)
		}
		if err != nil {
			return err
		}
	}
	for _, set := range slices.Backward(s.Settings) {
		if r.config[set.Name] == set.Value {
			if _, err := r.git(ctx, "config", "--local", "--unset", set.Name); err != nil {
				return err
			}
		}
	}
	return nil
}
