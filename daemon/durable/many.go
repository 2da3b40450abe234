package durable

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// SyncAll is [Level.SyncAll] at the [Full] level.
func SyncAll(paths []string) error { return Full.SyncAll(paths) }

// SyncAll flushes files and folders that are on one file system, for about the price of one.
func (l Level) SyncAll(paths []string) error {
	if len(paths) == 1 {
		return l.SyncPath(paths[0])
	}
	return l.syncAll(paths)
}

// cacheAll hands each path to its drive, and then flushes each drive once.
func (l Level) cacheAll(paths []string) error {
	var mu sync.Mutex
	drives := map[uint64]string{}
	err := withEach(paths, func(f *os.File) error {
		device, err := deviceOf(f)
		mu.Lock()
		drives[device] = max(drives[device], f.Name())
		mu.Unlock()
		return errors.Join(err, disk().Sync(f, Cached))
	})
	for _, path := range drives {
		if err == nil {
			err = l.SyncPath(path)
		}
	}
	return err
}

func withEach(paths []string, use func(*os.File) error) error {
	var g errgroup.Group
	g.SetLimit(32) // concurrent flushes share a journal commit
	for _, path := range paths {
		g.Go(func() error { return withFile(path, use) })
	}
	return g.Wait()
}

// SyncWithParents flushes files and their folders, and those above as far as they are in top.
func (l Level) SyncWithParents(top string, files []string) error {
	paths, seen, inside := slices.Clone(files), map[string]bool{}, filepath.Clean(top)+"/"
	for _, path := range files {
		for dir := filepath.Dir(path); !seen[dir]; dir = filepath.Dir(dir) {
			paths, seen[dir] = append(paths, dir), true
			if !strings.HasPrefix(dir, inside) {
				break
			}
		}
	}
	return l.SyncAll(paths)
}
