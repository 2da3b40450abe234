package workspace

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"baton/daemon/durable"
)

// modeOther marks a socket, a pipe or a device, which git cannot hold.
const modeOther = "other"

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
			if seen[p] = true; t.isDir(p) {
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

// A blob is an open file or symlink, as git would store it with no conversion.
type blob struct {
	io.ReadCloser
	mode string
	size int64
}

// openBlob opens path. If that is no file or symlink, the blob has no reader.
func openBlob(path string) (blob, error) {
	info, err := os.Lstat(path)
	switch {
	case err != nil || info.IsDir():
		return blob{}, ignoreMissing(err)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := os.Readlink(path)
		return blob{io.NopCloser(strings.NewReader(target)), modeSymlink, int64(len(target))}, err
	case !info.Mode().IsRegular():
		return blob{mode: modeOther}, nil
	}
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return blob{}, ignoreMissing(err)
	}
	if info, err = f.Stat(); err != nil {
		return blob{}, errors.Join(err, f.Close())
	}
	if info.Mode()&0o100 != 0 {
		return blob{f, modeExec, info.Size()}, nil
	}
	return blob{f, modeFile, info.Size()}, nil
}

var errShrank = errors.New("it changed while it was read")

// hashFile returns the entry for path, and copies the git object to w.
func (f objectFormat) hashFile(path string, w io.Writer) (entry, error) {
	b, err := openBlob(path)
	if err != nil || b.ReadCloser == nil {
		return entry{Mode: b.mode}, err
	}
	defer b.Close()
	h := f.hash()
	w = io.MultiWriter(h, w)
	if _, err := fmt.Fprintf(w, "blob %d\x00", b.size); err != nil {
		return entry{}, err
	}
	if _, err = io.CopyN(w, b, b.size); errors.Is(err, io.EOF) {
		err = fmt.Errorf("%q: %w", path, errShrank)
	}
	return entry{b.mode, hex.EncodeToString(h.Sum(nil))}, err
}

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

// syncAll flushes files and folders side by side, so that they share the file
// system's commits. A symlink is flushed with its folder.
func syncAll(paths []string) error {
	var g errgroup.Group
	g.SetLimit(32)
	for _, path := range paths {
		g.Go(func() error {
			if info, err := os.Lstat(path); err != nil || info.Mode()&fs.ModeSymlink != 0 {
				return err
			}
			return durable.SyncPath(path)
		})
	}
	return g.Wait()
}

// maxCommittedSyncs bounds the flushes spent on files that git can check out
// again. Uncommitted work is always flushed.
const maxCommittedSyncs = 1000

// syncTree flushes what is under dir, up to maxCommittedSyncs.
func syncTree(dir string) error {
	var paths []string
	err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if paths = append(paths, path); err == nil && len(paths) == maxCommittedSyncs {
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
