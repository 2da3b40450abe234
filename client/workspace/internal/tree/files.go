package tree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Exists reports whether anything is at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// IsDir reports whether path is a folder, or a symlink to one.
func IsDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// IgnoreMissing returns nil for the error of a path that does not exist.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}

// SameFile reports whether two paths name one file.
func SameFile(a, b string) bool {
	infoA, errA := os.Lstat(a)
	infoB, errB := os.Lstat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// SameDevice reports whether a file can be renamed from one folder to the other.
func SameDevice(a, b string) bool {
	var statA, statB unix.Stat_t
	return unix.Stat(a, &statA) == nil && unix.Stat(b, &statB) == nil && statA.Dev == statB.Dev
}

// Inode returns 0 for a path that does not exist.
func Inode(path string) uint64 {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return 0
	}
	return stat.Ino
}

// Stamp returns a text that changes whenever the file does, and when it last did.
func Stamp(path string) (string, time.Time) {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return "", time.Time{}
	}
	return fmt.Sprint(stat.Dev, stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()), time.Unix(stat.Ctim.Unix())
}

// Identity tells a folder from any that had its path before, and stays the same
// however the path is spelled.
func Identity(dir string) string {
	if born := birthTime(dir); born != 0 {
		return fmt.Sprint(Inode(dir), born)
	}
	return fmt.Sprint(Inode(dir), dir)
}

// Resolve returns path without symlinks and as the disk spells it, if it exists.
func Resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return spell(resolved)
	}
	return filepath.Clean(path)
}

// Within returns path relative to root, if it is root or lies under it.
func Within(root, path string) (Path, bool) {
	rel, err := filepath.Rel(root, path)
	if err != nil || rel == ".." || strings.HasPrefix(rel, "../") {
		return "", false
	}
	return Path(rel), true
}

// Holds reports whether path is root or lies under it.
func Holds(root, path string) bool {
	_, ok := Within(root, path)
	return ok
}

// OpenForWriting returns those of paths that a process holds open for writing.
func OpenForWriting(paths []string) []string {
	paths = written(slices.Clone(paths))
	// An editor that saves, or a child that has not yet closed what it inherited, is soon done.
	for delay := 5 * time.Millisecond; len(paths) > 0 && delay < 200*time.Millisecond; delay *= 2 {
		time.Sleep(delay)
		paths = written(paths)
	}
	return paths
}

// ReadSettings returns the text of a small file such as .gitattributes, or "" if
// there is none. Anyone can commit a link to a pipe or a device under that name.
func ReadSettings(path string) string {
	const limit = 1 << 20
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return ""
	}
	text, _ := os.ReadFile(path)
	return string(text)
}
