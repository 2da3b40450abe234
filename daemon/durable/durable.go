// Package durable owns the file operations that must survive a power cut.
//
// Every fsync in Baton goes through this package. When one of its functions
// returns nil, the change is on disk and may be acknowledged. The methods of the
// same names on a [Level] do less, for the steps that lead up to such a change.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// Modes of everything that Baton stores.
const (
	FileMode = 0o600
	DirMode  = 0o700
)

// Sync is [Level.Sync] at the [Full] level.
func Sync(f *os.File) error { return Full.Sync(f) }

// SyncPath is [Level.SyncPath] at the [Full] level.
func SyncPath(path string) error { return Full.SyncPath(path) }

// WriteFile is [Level.WriteFile] at the [Full] level.
func WriteFile(path string, data []byte) error { return Full.WriteFile(path, data) }

// Rename is [Level.Rename] at the [Full] level.
func Rename(from, to string) error { return Full.Rename(from, to) }

// MkdirAll is [Level.MkdirAll] at the [Full] level.
func MkdirAll(dir string) error { return Full.MkdirAll(dir) }

// RemoveAll is [Level.RemoveAll] at the [Full] level.
func RemoveAll(path string) error { return Full.RemoveAll(path) }

// SyncPath flushes the file or folder at path. Flushing a folder makes its
// entries durable, not their contents.
func (l Level) SyncPath(path string) error { return withFile(path, l.Sync) }

func withFile(path string, use func(*os.File) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}

// WriteFile replaces the file at path. After a crash it holds either the old
// bytes or the new ones.
func (l Level) WriteFile(path string, data []byte) error {
	tmp, err := os.CreateTemp(filepath.Dir(path), ".tmp-*")
	if err != nil {
		return err
	}
	_, err = tmp.Write(data)
	if err = errors.Join(err, disk().Sync(tmp, Ordered), tmp.Close()); err == nil {
		err = l.Rename(tmp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(tmp.Name()) // the first error is the one to report
	}
	return err
}

// Rename moves a file or folder whose contents are already flushed, and at least [Ordered].
func (l Level) Rename(from, to string) error {
	if err := disk().Rename(from, to); err != nil {
		return err
	}
	return l.SyncAll(slices.Compact([]string{filepath.Dir(to), filepath.Dir(from)}))
}

// MkdirAll creates a private folder and any missing parents.
func (l Level) MkdirAll(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := Cached.MkdirAll(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, DirMode); err != nil {
		return err
	}
	err := l.SyncPath(parent)
	if err != nil {
		_ = os.Remove(dir) // or the next call would take it for flushed
	}
	return err
}

// RemoveAll deletes path and everything under it. A missing path is no error.
func (l Level) RemoveAll(path string) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	if err := l.SyncPath(filepath.Dir(path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
