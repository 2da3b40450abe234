package workspace

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"baton/daemon/durable"
)

// create writes a new file or symlink, without flushing it.
func create(path, mode string, private bool, content io.Reader) error {
	if mode == modeSymlink {
		target, err := io.ReadAll(io.LimitReader(content, unix.PathMax+1))
		if err != nil {
			return err
		}
		return os.Symlink(string(target), path)
	}
	perm := fs.FileMode(0o666)
	if mode == modeExec {
		perm = 0o777
	}
	if private {
		perm &= 0o700
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}

// copyFile copies a file or symlink to a new path, without flushing it.
func copyFile(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil {
		return err
	}
	b, err := openBlob(from)
	if err != nil || b.ReadCloser == nil {
		return errors.Join(fmt.Errorf("cannot copy %q", from), err)
	}
	defer b.Close()
	return create(to, b.mode, info.Mode()&0o077 == 0, b.ReadCloser)
}

// syncAll flushes files and folders. A symlink is flushed with its folder.
func syncAll(paths []string) error {
	return durable.SyncAll(slices.DeleteFunc(paths, func(path string) bool {
		info, err := os.Lstat(path)
		return err == nil && info.Mode()&fs.ModeSymlink != 0
	}))
}

// maxCommittedSyncs bounds the flushes spent on files that git can check out
// again. Uncommitted work is always flushed.
const maxCommittedSyncs = 1000

// syncTree flushes what is under dir, up to maxCommittedSyncs.
func syncTree(dir string) error {
	var paths []string
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, path)
		if err == nil && len(paths) == maxCommittedSyncs {
			return fs.SkipAll
		}
		return err
	})
	return errors.Join(err, syncAll(paths))
}

// moveDir renames a folder, or copies it if the file systems differ. The new
// name appears in one step either way.
func moveDir(from, to string) error {
	if err := durable.Rename(from, to); !errors.Is(err, syscall.EXDEV) {
		return err
	}
	tmp := to + movingSuffix
	if err := os.RemoveAll(tmp); err != nil {
		return err
	}
	if err := os.CopyFS(tmp, os.DirFS(from)); err != nil {
		return err
	}
	if err := errors.Join(syncTree(tmp), durable.Rename(tmp, to)); err != nil {
		return err
	}
	if err := durable.Rename(from, from+movingSuffix); err != nil {
		return err
	}
	return durable.RemoveAll(from + movingSuffix)
}

const movingSuffix = ".baton-moving"

func sameDevice(a, b string) bool {
	var sa, sb unix.Stat_t
	return unix.Stat(a, &sa) == nil && unix.Stat(b, &sb) == nil && sa.Dev == sb.Dev
}

// stamp returns a text that changes whenever the file does.
func stamp(st *unix.Stat_t) string {
	return fmt.Sprint(st.Ino, st.Size, st.Mtim.Nano(), st.Ctim.Nano())
}

func stampFile(path string) string {
	var st unix.Stat_t
	if unix.Stat(path, &st) != nil {
		return ""
	}
	return stamp(&st)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}

func sameFile(a, b string) bool {
	ia, errA := os.Stat(a)
	ib, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(ia, ib)
}
