package durable

import (
	"os"

	"golang.org/x/sys/unix"
)

// Sync is always [Full]: Linux has no cheaper flush that writes a file's metadata.
func (realDisk) Sync(f *os.File, _ Level) error { return f.Sync() }

// manyFiles is where flushing a whole file system becomes the faster way.
const manyFiles = 256

func (l Level) syncAll(paths []string) error {
	switch {
	case simulated.Load() != nil:
		return l.cacheAll(paths)
	case len(paths) > manyFiles:
		return withFile(paths[0], func(f *os.File) error { return unix.Syncfs(int(f.Fd())) })
	}
	return withEach(paths, (*os.File).Sync)
}
