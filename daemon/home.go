package daemon

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"baton/daemon/durable"
	"baton/daemon/internal/agent"
	"baton/daemon/wait"
)

// The folders of a home.
const (
	sessionsDir  = "sessions"  // <id>/: a chat
	transfersDir = "transfers" // out-<transfer id>/ and in-<receive id>/: moves under way
	outcomesDir  = "outcomes"  // how each move ended, for good
	asideDir     = "aside"     // <id>/: the agent's memory of a chat that has left
	bundlesDir   = "bundles"   // exports
	trashDir     = "trash"     // being deleted
)

// Names in transfersDir and outcomesDir start with the direction of the move.
const (
	outbound = "out-"
	inbound  = "in-"
)

// How long an entry of transfersDir may lie idle. A link's waits for a machine
// that may be asleep.
const (
	sweepAfter     = 24 * time.Hour
	sweepLinkAfter = 7 * sweepAfter
)

// trashDelay lets a move end first. Freeing a large file holds up every flush on its disk.
const trashDelay = time.Second

func (d *Daemon) path(names ...string) string {
	return filepath.Join(d.options.Home, filepath.Join(names...))
}

func (d *Daemon) userHome() string { return agent.Getenv(d.options.Env, "HOME") }

// discard removes a folder at once, however much it holds. The removal is not
// flushed: start-up and the sweep deal with one that comes back.
func (d *Daemon) discard(dir string) error {
	trash := d.path(trashDir, randomHex(8))
	if err := os.Rename(dir, trash); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	d.tasks.Go(func() {
		wait.For(d.ctx, trashDelay)
		d.warn("cannot empty the trash", os.RemoveAll(trash))
	})
	return nil
}

func (d *Daemon) emptyTrash() {
	entries, err := os.ReadDir(d.path(trashDir))
	d.warn("cannot list the trash", err)
	for _, e := range entries {
		d.warn("cannot empty the trash", d.discard(d.path(trashDir, e.Name())))
	}
}

// keepTidy expires what nobody can want, until the daemon stops.
func (d *Daemon) keepTidy() {
	due := time.NewTicker(time.Hour)
	defer due.Stop()
	for {
		select {
		case <-due.C:
			d.sweep()
		case <-d.outcomes.written:
		case <-d.ctx.Done():
		}
		if !wait.For(d.ctx, trashDelay) {
			return
		}
		d.warn("cannot compact the outcomes", d.compactOutcomes())
	}
}

// sweep drops what abandoned moves left in transfersDir.
func (d *Daemon) sweep() {
	entries, err := os.ReadDir(d.path(transfersDir))
	d.warn("cannot list old moves", err)
	for _, e := range entries {
		info, err := e.Info()
		if err != nil || time.Since(info.ModTime()) < sweepAfter {
			continue
		}
		d.mu.Lock()
		leaving := d.departures[strings.TrimPrefix(e.Name(), outbound)]
		in := d.receives[strings.TrimPrefix(e.Name(), inbound)]
		d.mu.Unlock()
		switch {
		case strings.HasPrefix(e.Name(), inbound) && in != nil:
			in.expire(time.Since(info.ModTime()))
		case leaving == nil:
			d.warn("cannot remove an old move", d.discard(d.path(transfersDir, e.Name())))
		}
	}
}

// warn logs a failure that no caller can do anything about.
func (d *Daemon) warn(what string, err error) {
	if err != nil {
		d.log.Warn(what, "error", err)
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() && filepath.IsAbs(path)
}

// syncWithParents flushes files and their folders, and those above as far as they are in top.
func syncWithParents(top string, files []string) error {
	paths, seen, inside := slices.Clone(files), map[string]bool{}, filepath.Clean(top)+"/"
	for _, path := range files {
		for dir := filepath.Dir(path); !seen[dir]; dir = filepath.Dir(dir) {
			paths, seen[dir] = append(paths, dir), true
			if !strings.HasPrefix(dir, inside) {
				break
			}
		}
	}
	return durable.SyncAll(paths)
}
