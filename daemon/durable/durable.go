// Package durable owns the file operations that must survive a power cut.
//
// Every fsync in Baton goes through this package. When one of its functions
// returns nil, the change is on disk and may be acknowledged.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Modes of everything that Baton stores.
const (
	FileMode = 0o600
	DirMode  = 0o700
)

// Sync flushes an open file or folder.
func Sync(f *os.File) error {
	return disk().Sync(f)
}

// SyncPath flushes the file or folder at path. Flushing a folder makes its
// entries durable, not their contents.
func SyncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(Sync(f), f.Close())
}

// WriteFile replaces the file at path. After a crash it holds either the old
// bytes or the new ones.
func WriteFile(path string, data []byte) error {
	tmp, err := os.CreateTemp(filepath.Dir(path), ".tmp-*")
	if err != nil {
		return err
	}
	_, err = tmp.Write(data)
	if err = errors.Join(err, Sync(tmp), tmp.Close()); err == nil {
		err = Rename(tmp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(tmp.Name()) // the first error is the one to report
	}
	return err
}

// Rename moves a file or folder whose contents are already flushed.
func Rename(from, to string) error {
	if err := disk().Rename(from, to); err != nil {
		return err
	}
	if err := SyncPath(filepath.Dir(to)); err != nil || filepath.Dir(from) == filepath.Dir(to) {
		return err
	}
	return SyncPath(filepath.Dir(from))
}

// MkdirAll creates a private folder and any missing parents.
func MkdirAll(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := MkdirAll(parent); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, DirMode); err != nil {
		return err
	}
	err := SyncPath(parent)
	if err != nil {
		_ = os.Remove(dir) // or the next call would take it for flushed
	}
	return err
}

// RemoveAll deletes path and everything under it. A missing path is no error.
func RemoveAll(path string) error {
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	if err := SyncPath(filepath.Dir(path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
