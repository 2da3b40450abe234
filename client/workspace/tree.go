package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// A tree is a folder whose files are reached without following any symlink.
type tree struct {
	top    string
	format objectFormat
}

func (r *repo) tree() tree { return tree{r.top, r.format} }

func (t tree) abs(p treePath) string { return filepath.Join(t.top, string(p)) }

// isDir reports whether p and all above it are real folders.
func (t tree) isDir(p treePath) bool {
	if p == "." {
		return true
	}
	if !t.isDir(p.parent()) {
		return false
	}
	info, err := os.Lstat(t.abs(p))
	return err == nil && info.IsDir()
}

// look returns what is on disk at p. A folder counts as nothing.
func (t tree) look(p treePath) (entry, error) {
	if !t.isDir(p.parent()) {
		return entry{}, nil
	}
	return t.format.hashFile(t.abs(p), io.Discard)
}

// mkdirs makes p a real folder.
func (t tree) mkdirs(p treePath) error {
	if t.isDir(p) {
		return nil
	}
	if err := t.mkdirs(p.parent()); err != nil {
		return err
	}
	return os.Mkdir(t.abs(p), 0o777)
}

// place moves the file from to p, where nothing may be but empty folders.
// Every received file reaches a checkout through it.
func (t tree) place(from string, p treePath) error {
	if !p.valid() {
		return fmt.Errorf("refusing to write %q", p)
	}
	if err := t.mkdirs(p.parent()); err != nil {
		return err
	}
	if err := removeEmpty(t.abs(p)); err != nil {
		return &fs.PathError{Op: "write", Path: t.abs(p), Err: errors.Join(fs.ErrExist, err)}
	}
	return os.Rename(from, t.abs(p))
}

// prune removes the folder p and those above it, as far as they are empty.
func (t tree) prune(p treePath) {
	for ; p != "."; p = p.parent() {
		if t.isDir(p) && unix.Rmdir(t.abs(p)) != nil {
			return
		}
	}
}

// syncParents flushes each folder above the given paths once.
func (t tree) syncParents(paths []treePath) error {
	seen := map[treePath]bool{}
	var dirs []string
	for _, p := range paths {
		for p = p.parent(); !seen[p]; p = p.parent() {
			seen[p] = true
			if t.isDir(p) {
				dirs = append(dirs, t.abs(p))
			}
		}
	}
	return syncAll(dirs)
}

// removeEmpty removes a folder that holds nothing but folders.
func removeEmpty(dir string) error {
	info, err := os.Lstat(dir)
	if err != nil {
		return ignoreMissing(err)
	}
	if !info.IsDir() {
		return syscall.ENOTDIR
	}
	children, err := os.ReadDir(dir)
	for _, child := range children {
		if err == nil {
			err = removeEmpty(filepath.Join(dir, child.Name()))
		}
	}
	if err != nil {
		return err
	}
	return unix.Rmdir(dir)
}
