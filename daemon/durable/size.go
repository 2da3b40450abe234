package durable

import (
	"io/fs"
	"path/filepath"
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
