package swap

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"baton/client/workspace/internal/crash"
	"baton/client/workspace/internal/tree"
)

// A File is a step that creates, replaces or removes one file.
type File struct {
	Path        tree.Path  `json:"path"`
	Old         tree.Entry `json:"old,omitzero"` // the bytes on disk
	New         tree.Entry `json:"new,omitzero"` // likewise, once the swap is prepared
	Uncommitted bool       `json:"uncommitted,omitempty"`
	Inode       uint64     `json:"inode,omitempty"` // of the new file
	Source      Source     `json:"-"`
}

// A Folder is a step that keeps a folder from becoming readable by more people.
// A mode of zero stands for no folder.
type Folder struct {
	Path tree.Path   `json:"path"`
	Old  fs.FileMode `json:"old,omitempty"`
	New  fs.FileMode `json:"new,omitempty"`
}

// A fileSet is the steps for one tree. Each has a slot outside the tree, which
// holds the new file before the step and the old one after it.
type fileSet struct {
	tree    tree.Tree
	slots   string // how the slots' paths begin
	files   []File
	folders []Folder
	tag     string
}

func (s fileSet) slot(i int) string { return s.slots + strconv.Itoa(i) }

func (s fileSet) done(i int) bool { return tree.Inode(s.slot(i)) != s.files[i].Inode }

func (s fileSet) slotFolder() tree.Tree {
	return tree.Tree{Top: filepath.Dir(s.slots), Format: s.tree.Format}
}

func (s fileSet) slotName(i int) tree.Path { return tree.Path(filepath.Base(s.slot(i))) }

// apply makes the files change places, and only then looks at what came out, so
// that no write can slip in between the look and the change.
func (s fileSet) apply() error {
	for i, f := range s.files {
		if !f.New.Exists() {
			if err := s.check(f, s.tree.Take(f.Path, s.slot(i))); err != nil {
				return err
			}
		}
	}
	for _, dir := range s.folders {
		if dir.New != dir.Old {
			if err := errors.Join(s.tree.Mkdir(dir.Path, dir.New), s.tree.Chmod(dir.Path, dir.New)); err != nil {
				return err
			}
		}
	}
	batch, done := s.tree.Batch()
	defer done()
	for i, f := range s.files {
		var err error
		switch {
		case !f.New.Exists():
		case f.Old.Exists():
			err = s.check(f, s.tree.Exchange(s.slot(i), f.Path))
		default:
			err = s.check(f, batch.Put(s.slot(i), f.Path))
		}
		if err != nil {
			return err
		}
	}
	if changed, err := s.changedSlots(); err != nil {
		return err
	} else if len(changed) > 0 {
		return Touched(s.files[changed[0]].Path)
	}
	return s.settle(nil)
}

// check turns the error of a step that found something else than expected into an obstacle.
func (s fileSet) check(f File, err error) error {
	crash.Point()
	switch {
	case errors.Is(err, fs.ErrExist):
		return InTheWay(f.Path)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return Touched(f.Path)
	}
	return err
}

// changedSlots returns the steps whose slots hold bytes that the swap does not
// know, or a file that a process may still write to.
func (s fileSet) changedSlots() (changed []int, err error) {
	var slots []string
	for i, f := range s.files {
		if f.Old.Exists() {
			slots = append(slots, s.slot(i))
		}
	}
	open := tree.OpenForWriting(slots) // first: a file that nobody has open stays as it is
	names, err := os.ReadDir(filepath.Dir(s.slots))
	filled := map[tree.Path]bool{}
	for _, name := range names {
		filled[tree.Path(name.Name())] = true
	}
	if err := tree.IgnoreMissing(err); err != nil {
		return nil, err
	}
	for i, f := range s.files {
		if !filled[s.slotName(i)] {
			continue
		}
		now, err := s.slotFolder().Look(s.slotName(i))
		if err != nil {
			return nil, err
		}
		if now != f.Old && (now != f.New || !f.New.Exists()) || slices.Contains(open, s.slot(i)) {
			changed = append(changed, i)
		}
	}
	return changed, nil
}

// settle removes the folders that the steps emptied, and flushes the others.
func (s fileSet) settle(spared tree.Set) error {
	var paths []tree.Path
	for _, f := range s.files {
		paths = append(paths, f.Path)
		if !tree.Exists(s.tree.Abs(f.Path)) {
			s.tree.Prune(f.Path.Parent(), spared)
		}
	}
	return s.tree.SyncParents(paths)
}

// revert takes back each step whose path is still as the step left it.
func (s fileSet) revert() error {
	untouched, err := s.untouched()
	if err != nil {
		return err
	}
	for _, i := range untouched {
		if f := s.files[i]; f.New.Exists() && !tree.Exists(s.slot(i)) {
			if err := s.tree.Take(f.Path, s.slot(i)); err != nil {
				return err
			}
			crash.Point()
		}
	}
	existed := tree.Set{}
	for _, dir := range s.folders {
		existed[dir.Path] = dir.Old != 0
		changed := dir.Old != 0 && (dir.New != dir.Old || !s.tree.IsDir(dir.Path))
		if changed && s.tree.Mkdir(dir.Path, dir.Old) == nil { // the person may have put a file there
			err = errors.Join(err, s.tree.Chmod(dir.Path, dir.Old))
		}
	}
	for i, f := range s.files {
		if !f.Old.Exists() || !s.done(i) || !tree.Exists(s.slot(i)) {
			continue
		}
		if _, found := slices.BinarySearch(untouched, i); found {
			err = errors.Join(err, s.tree.Exchange(s.slot(i), f.Path))
		} else {
			_ = s.tree.Put(s.slot(i), f.Path) // fails if the person's newer file is there, which stays
		}
		crash.Point()
	}
	return errors.Join(err, s.rescue(), s.settle(existed))
}

// untouched returns the steps whose new files are in place, unchanged and not being written.
func (s fileSet) untouched() (steps []int, err error) {
	var paths []string
	for i, f := range s.files {
		if !f.New.Exists() || !s.done(i) {
			continue
		}
		if now, err := s.tree.Look(f.Path); err != nil {
			return nil, err
		} else if now == f.New {
			steps, paths = append(steps, i), append(paths, s.tree.Abs(f.Path))
		}
	}
	open := tree.OpenForWriting(paths)
	return slices.DeleteFunc(steps, func(i int) bool { return slices.Contains(open, s.tree.Abs(s.files[i].Path)) }), nil
}

// rescue is for the rare file that somebody wrote on both sides of its swap. The
// version that is not in place goes beside the one that is.
func (s fileSet) rescue() error {
	changed, err := s.changedSlots()
	for _, i := range changed {
		if s.tree.Put(s.slot(i), s.files[i].Path+tree.Path(".baton-"+s.tag)) != nil { // its folder may be gone
			err = errors.Join(err, s.tree.Put(s.slot(i), tree.Path("baton-"+s.tag+"-"+strconv.Itoa(i))))
		}
	}
	return err
}
