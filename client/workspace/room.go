package workspace

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/swap"
	"baton/client/workspace/internal/tree"
)

// This file checks that a planned swap can be carried out without a loss.

// checkUntouched makes sure that nobody is writing a file that is to be replaced.
// It asks git again about each that git called clean, but whose bytes are not the
// index's: either git converts that file, or somebody saved it after the scan.
func (s *survey) checkUntouched(ctx context.Context) error {
	var replaced []string
	var suspects []tree.Path
	for _, f := range s.swap.Files {
		i, _ := s.rowAt(f.Path)
		if at := s.rows[i].here; at.clean && at.disk != at.head {
			suspects = append(suspects, f.Path)
		}
		if f.Old.IsRegular() {
			replaced = append(replaced, s.at.Abs(f.Path))
		}
	}
	if open := tree.OpenForWriting(replaced); len(open) > 0 {
		p, _ := tree.Within(s.at.Top, open[0])
		return swap.Obstaclef("a program has %s open for writing", tree.Show(p))
	}
	if len(suspects) == 0 {
		return nil
	}
	again, err := s.at.repo.TrackedStatus(ctx, suspects...)
	for _, p := range suspects {
		if _, edited := again.Edits[p]; edited {
			return swap.Touched(p)
		}
	}
	return err
}

// checkRoom makes sure that nothing but the swap's own old files stands where
// a new file or its folders must go, on disk or in the index.
func (s *survey) checkRoom() error {
	t, leaving, arriving := s.at.Tree, tree.Set{}, tree.Set{}
	for _, f := range s.swap.Files {
		leaving[f.Path], arriving[f.Path] = f.Old.Exists(), f.New.Exists()
	}
	checked := tree.Set{".": true}
	for _, f := range s.swap.Files {
		for dir := f.Path.Parent(); f.New.Exists() && !checked[dir]; dir = dir.Parent() {
			checked[dir] = true
			switch abs := t.Abs(dir); {
			case arriving[dir]:
				return fmt.Errorf("the arriving workspace has %q as both a file and a folder", dir)
			case !t.IsDir(dir.Parent()) || leaving[dir] || !tree.Exists(abs):
			case !t.IsDir(dir):
				return swap.InTheWay(dir)
			case s.at.repo != nil && tree.SameFile(abs, s.at.repo.Common), git.HasRepository(abs) && !s.nested[dir] && !f.Old.Exists():
				return swap.Obstaclef("%s is a git repository of its own", tree.Show(dir))
			}
		}
		if !f.New.Exists() || !t.IsDir(f.Path) {
			continue
		}
		err := filepath.WalkDir(t.Abs(f.Path), func(path string, d fs.DirEntry, err error) error {
			if p, _ := tree.Within(t.Top, path); err == nil && !d.IsDir() && !leaving[p] {
				return swap.InTheWay(p)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return s.checkIndexRoom()
}

// checkIndexRoom is needed because git drops an entry that is in another's way without a word.
func (s *survey) checkIndexRoom() error {
	tracked := tree.Set{}
	for _, r := range s.rows {
		tracked[r.here.Path] = r.here.Index.Tracked()
	}
	for _, step := range s.swap.Index {
		tracked[step.Path] = step.New.Tracked()
	}
	for _, r := range s.rows {
		if p := r.here.Path; tracked[p] && tracked.Covers(p.Parent()) {
			return swap.Obstaclef("%s is staged as a file on one side and lies in one on the other", tree.Show(p))
		}
	}
	return nil
}
