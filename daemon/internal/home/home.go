// Package home is what all parts of a daemon share: its folders, its log, its
// goroutines, and the locks under which slow steps take turns.
package home

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"baton/daemon/wait"
)

// The folders of a home.
const (
	SessionsDir  = "sessions"  // <id>/: a chat
	TransfersDir = "transfers" // out-<transfer id>/ and in-<receive id>/: moves under way
	OutcomesDir  = "outcomes"  // how each move ended, for good
	BundlesDir   = "bundles"   // chats that were exported to no other folder
	TrashDir     = "trash"     // being deleted
)

// TrashDelay lets a move end first. Freeing a large file holds up every flush on its disk.
const TrashDelay = time.Second

// A Home is the folder of a running daemon.
type Home struct {
	Dir     string
	UserDir string // the user's own home
	Log     *slog.Logger
	Ctx     context.Context // ends when the daemon is to stop
	Tasks   sync.WaitGroup  // every goroutine; only a task or a new connection may add one

	mu   sync.Mutex
	held map[string]chan struct{} // by key; closed when its lock is released
}

// Path returns the path of something in the home.
func (h *Home) Path(names ...string) string {
	return filepath.Join(h.Dir, filepath.Join(names...))
}

// ChatDir returns a chat's folder.
func (h *Home) ChatDir(id string) string { return h.Path(SessionsDir, id) }

// AsideDir returns the folder for the agent's old memory of a chat that has left.
func (h *Home) AsideDir(id string) string { return h.Path("aside", id) }

// Scratch returns an unused path, which the next start clears.
func (h *Home) Scratch() string { return h.Path(TrashDir, RandomHex(8)) }

// Discard removes a folder at once, however much it holds. The removal is not
// flushed: start-up and the sweep deal with one that comes back.
func (h *Home) Discard(dir string) error {
	trash := h.Scratch()
	if err := os.Rename(dir, trash); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	h.Tasks.Go(func() {
		wait.For(h.Ctx, TrashDelay)
		h.Warn("cannot empty the trash", os.RemoveAll(trash))
	})
	return nil
}

// EmptyTrash removes what an earlier daemon discarded.
func (h *Home) EmptyTrash() {
	entries, err := os.ReadDir(h.Path(TrashDir))
	h.Warn("cannot list the trash", err)
	for _, e := range entries {
		h.Warn("cannot empty the trash", h.Discard(h.Path(TrashDir, e.Name())))
	}
}

// Warn logs a failure that no caller can do anything about.
func (h *Home) Warn(what string, err error) {
	if err != nil {
		h.Log.Warn(what, "error", err)
	}
}

// Lock takes the lock for a key. It may be held while an agent stops or files are copied.
func (h *Home) Lock(key string) (unlock func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for released := h.held[key]; released != nil; released = h.held[key] {
		h.mu.Unlock()
		<-released
		h.mu.Lock()
	}
	if h.held == nil {
		h.held = map[string]chan struct{}{}
	}
	h.held[key] = make(chan struct{})
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		close(h.held[key])
		delete(h.held, key)
	}
}

// LockChat makes the slow steps of a chat take turns, whether it exists or not.
func (h *Home) LockChat(id string) (unlock func()) { return h.Lock("chat/" + id) }

// LockAside guards a chat's [Home.AsideDir].
func (h *Home) LockAside(id string) (unlock func()) { return h.Lock("aside/" + id) }

// Exists is false only if it is certain that nothing is at path.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// IsFolder reports whether path is the absolute path of a folder.
func IsFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() && filepath.IsAbs(path)
}

// RandomHex returns so many random bytes, in hexadecimal.
func RandomHex(bytes int) string {
	b := make([]byte, bytes)
	rand.Read(b)
	return hex.EncodeToString(b)
}
