package durable

import (
	"io/fs"
	"path/filepath"
	"syscall"
)

// TreeSize adds up the files at or under path. What cannot be read counts as empty.
func TreeSize(path string) (bytes int64) {
	_ = filepath.WalkDir(path, func(_ string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			if info, err := d.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil
	})
	return bytes
}

// FreeSpace returns how many bytes this user can still write to the disk that holds dir.
func FreeSpace(dir string) (int64, error) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(dir, &disk)
	return int64(disk.Bavail * uint64(disk.Bsize)), err
}
