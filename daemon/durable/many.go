package durable

import (
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

// manyFiles is where flushing a whole file system becomes the faster way.
const manyFiles = 256

// SyncAll flushes files and folders that are on one file system.
func SyncAll(paths []string) error {
	if len(paths) > manyFiles && runtime.GOOS == "linux" && simulated.Load() == nil {
		return syncFileSystem(paths[0])
	}
	var g errgroup.Group
	g.SetLimit(32) // concurrent flushes share a journal commit
	for _, path := range paths {
		g.Go(func() error { return SyncPath(path) })
	}
	return g.Wait()
}

// SyncWithParents flushes files and their folders, and those above as far as they are in top.
func SyncWithParents(top string, files []string) error {
	paths, seen, inside := slices.Clone(files), map[string]bool{}, filepath.Clean(top)+"/"
	for _, path := range files {
		for dir := filepath.Dir(path); !seen[dir]; dir = filepath.Dir(dir) {
			paths, seen[dir] = append(paths, dir), true
			if !strings.HasPrefix(dir, inside) {
				break
			}
		}
	}
	return SyncAll(paths)
}
