package durable

import "golang.org/x/sync/errgroup"

// manyFiles is where flushing a whole file system becomes the faster way.
const manyFiles = 256

// SyncAll flushes files and folders that are on one file system.
func SyncAll(paths []string) error {
	if len(paths) > manyFiles && canSyncFileSystem && simulated.Load() == nil {
		return syncFileSystem(paths[0])
	}
	var g errgroup.Group
	g.SetLimit(32) // concurrent flushes share a journal commit
	for _, path := range paths {
		g.Go(func() error { return SyncPath(path) })
	}
	return g.Wait()
}
