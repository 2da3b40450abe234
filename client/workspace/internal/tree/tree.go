// Package tree reads and changes the files under a folder that others use at
// the same time. It follows no symlink, writes through an [os.Root], and gives
// a name its new content in one step.
package tree

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"baton/daemon/durable"
	"baton/daemon/wait"
)

// A Tree is a folder.
type Tree struct {
	Top    string
	Format Format

	last *openFolder // nil outside a batch
}

type openFolder struct {
	path Path
	file *os.File
}

// Batch returns t for one goroutine's run of writes. It keeps the folder of each open
// for the next, which saves walking to it, until done is called.
func (t Tree) Batch() (batch Tree, done func()) {
	t.last = new(openFolder)
	return t, func() { t.last.file.Close() }
}

func (t Tree) isOpen(dir Path) bool { return t.last != nil && t.last.path == dir }

// Abs returns p's path on this machine.
func (t Tree) Abs(p Path) string { return filepath.Join(t.Top, string(p)) }

// IsDir reports whether p and all above it are real folders.
func (t Tree) IsDir(p Path) bool {
	isDir, _ := t.checkDir(p)
	return isDir
}

func (t Tree) checkDir(p Path) (bool, error) {
	if p == "." {
		return true, nil
	}
	if isDir, err := t.checkDir(p.Parent()); !isDir {
		return false, err
	}
	info, err := os.Lstat(t.Abs(p))
	return err == nil && info.IsDir(), IgnoreMissing(err)
}

// An Info is what [Tree.Lstats] finds at a path.
type Info struct {
	Exists bool
	Mode   fs.FileMode
	Size   int64
}

// Lstats looks at many paths at once. One that cannot be reached counts as missing.
func (t Tree) Lstats(paths []Path) []Info {
	infos := make([]Info, len(paths))
	_ = wait.Each(len(paths), func(i int) error { // which cannot fail
		if info, err := os.Lstat(t.Abs(paths[i])); err == nil {
			infos[i] = Info{true, info.Mode(), info.Size()}
		}
		return nil
	})
	return infos
}

// Open opens what is at p. A path that cannot be reached is an error, not nothing.
func (t Tree) Open(p Path) (Blob, error) {
	if isDir, err := t.checkDir(p.Parent()); !isDir {
		return Blob{}, err
	}
	return openBlob(t.Abs(p))
}

// Look returns what is at p.
func (t Tree) Look(p Path) (Entry, error) {
	b, err := t.Open(p)
	if err != nil {
		return Entry{}, err
	}
	return t.Format.Hash(b, io.Discard)
}

// write runs change on the tree's root, if p may be written.
func (t Tree) write(p Path, change func(*os.Root) error) error {
	if !p.Valid() {
		return fmt.Errorf("refusing to write %q", p)
	}
	if !t.IsDir(p.Parent()) { // a Root would follow a symlink into .git
		return &fs.PathError{Op: "write", Path: t.Abs(p), Err: syscall.ENOTDIR}
	}
	root, err := os.OpenRoot(t.Top)
	if err != nil {
		return err
	}
	defer root.Close()
	return change(root)
}

// Mkdir makes the folder p with perm, less the umask, unless it is there.
func (t Tree) Mkdir(p Path, perm fs.FileMode) error {
	if t.isOpen(p) || t.IsDir(p) {
		return nil
	}
	if err := t.Mkdir(p.Parent(), fs.ModePerm); err != nil {
		return err
	}
	return t.write(p, func(root *os.Root) error { return root.Mkdir(string(p), perm) })
}

// Chmod sets the permissions of a file or a folder.
func (t Tree) Chmod(p Path, perm fs.FileMode) error {
	return t.write(p, func(root *os.Root) error {
		if info, err := root.Lstat(string(p)); err != nil || info.Mode()&fs.ModeSymlink != 0 {
			return err
		}
		return root.Chmod(string(p), perm)
	})
}

// Create writes a new file or symlink with a git mode, and does not flush it.
func (t Tree) Create(p Path, mode string, content io.Reader) error {
	if err := t.Mkdir(p.Parent(), fs.ModePerm); err != nil {
		return err
	}
	if mode == ModeSymlink {
		target, err := io.ReadAll(io.LimitReader(content, unix.PathMax+1))
		if err != nil {
			return err
		}
		return t.inParent(p, func(dir int, name string) error { return unix.Symlinkat(string(target), dir, name) })
	}
	perm, fd := uint32(0o666), 0
	if mode == ModeExec {
		perm = 0o777
	}
	err := t.inParent(p, func(dir int, name string) (err error) {
		fd, err = unix.Openat(dir, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, perm) // follows no symlink
		return err
	})
	if err != nil {
		return err
	}
	if known, ok := content.(interface{ Size() int64 }); ok {
		content = io.LimitReader(content, known.Size()) // a small file then gets a small buffer
	}
	f := os.NewFile(uintptr(fd), t.Abs(p))
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}

// Copy makes p a copy of the file or symlink at from, and does not flush it.
// The tree must be private, since the copy gets its permissions last.
func (t Tree) Copy(from string, p Path) error {
	b, err := openBlob(from)
	if err != nil || b.ReadCloser == nil {
		return errors.Join(fmt.Errorf("cannot copy %q", from), err)
	}
	defer b.Close()
	if err := t.Create(p, b.Mode, b.ReadCloser); err != nil {
		return err
	}
	return t.Chmod(p, b.Info.Mode().Perm())
}

// Put moves the file from to p, where nothing may be but empty folders.
// Anything else there gives [fs.ErrExist].
func (t Tree) Put(from string, p Path) error {
	if err := t.Mkdir(p.Parent(), fs.ModePerm); err != nil {
		return err
	}
	put := func(dir int, name string) error {
		err := renameNew(from, dir, name)
		if !isUnsupported(err) {
			return err
		}
		if err := unix.Linkat(unix.AT_FDCWD, from, dir, name, 0); err != nil {
			return err
		}
		return os.Remove(from)
	}
	if err := t.inParent(p, put); !errors.Is(err, fs.ErrExist) {
		return err
	}
	t.removeEmpty(p)
	return t.inParent(p, put)
}

// Exchange trades the file from for what is at p, so that p is never missing.
func (t Tree) Exchange(from string, p Path) error {
	return t.inParent(p, func(dir int, name string) error {
		err := exchange(from, dir, name)
		if !isUnsupported(err) {
			return err
		}
		// Network file systems cannot exchange, but a second link keeps the old file.
		if err := unix.Linkat(dir, name, unix.AT_FDCWD, from+".old", 0); err != nil {
			return err
		}
		if err := unix.Renameat(unix.AT_FDCWD, from, dir, name); err != nil {
			return err
		}
		return os.Rename(from+".old", from)
	})
}

// Take moves what is at p out of the tree.
func (t Tree) Take(p Path, to string) error {
	return t.inParent(p, func(dir int, name string) error { return unix.Renameat(dir, name, unix.AT_FDCWD, to) })
}

// inParent runs a system call that a Root lacks, on p's folder as a Root opens it.
func (t Tree) inParent(p Path, call func(dir int, name string) error) error {
	if t.last == nil {
		batch, done := t.Batch()
		defer done()
		t = batch
	}
	if !t.isOpen(p.Parent()) || !p.Valid() {
		err := t.write(p, func(root *os.Root) error {
			dir, err := root.Open(string(p.Parent()))
			if err == nil {
				t.last.file.Close()
				*t.last = openFolder{p.Parent(), dir}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	if err := call(int(t.last.file.Fd()), path.Base(string(p))); err != nil {
		return &fs.PathError{Op: "write", Path: t.Abs(p), Err: err}
	}
	return nil
}

func isUnsupported(err error) bool {
	return errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL)
}

func (t Tree) rmdir(p Path) error {
	return t.inParent(p, func(dir int, name string) error { return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR) })
}

// removeEmpty removes p if it is a folder that holds nothing but folders.
func (t Tree) removeEmpty(p Path) {
	if !t.IsDir(p) {
		return
	}
	children, _ := os.ReadDir(t.Abs(p))
	for _, child := range children {
		t.removeEmpty(p.Join(Path(child.Name())))
	}
	_ = t.rmdir(p) // it is not empty
}

// Prune removes the folder p and those above it, as far as they are empty and not spared.
func (t Tree) Prune(p Path, spared Set) {
	for ; p != "." && !spared[p]; p = p.Parent() {
		if t.IsDir(p) && t.rmdir(p) != nil {
			return
		}
	}
}

// SyncParents flushes each folder above the given paths once, as [durable.Ordered].
func (t Tree) SyncParents(paths []Path) error {
	seen := Set{}
	var dirs []string
	for _, p := range paths {
		for p = p.Parent(); !seen[p]; p = p.Parent() {
			seen[p] = true
			if t.IsDir(p) {
				dirs = append(dirs, t.Abs(p))
			}
		}
	}
	return durable.Ordered.SyncAll(dirs)
}

// SyncAll flushes files and folders. A symlink is flushed with its folder.
func SyncAll(level durable.Level, paths []string) error {
	return level.SyncAll(slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Lstat(path)
		return err == nil && info.Mode()&fs.ModeSymlink != 0
	}))
}

// MaxCommittedSyncs bounds the flushes spent on files that git can check out
// again. Uncommitted work is always flushed.
const MaxCommittedSyncs = 1000

// Sync is SyncAt the full level.
func (t Tree) Sync() error { return t.SyncAt(durable.Full) }

// SyncAt flushes what is in the tree, up to [MaxCommittedSyncs].
func (t Tree) SyncAt(level durable.Level) error {
	var paths []string
	err := filepath.WalkDir(t.Top, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		if err == nil && len(paths) == MaxCommittedSyncs {
			return fs.SkipAll
		}
		return err
	})
	return errors.Join(err, SyncAll(level, paths))
}
