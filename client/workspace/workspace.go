// Package workspace owns the git state of a chat's folder during a move: it
// captures commits, branch, index, edits and untracked files on the source,
// and restores them on the target without losing anything that is there.
//
// A move calls, in this order:
//
//	source  Host.Describe    what the folder is
//	target  Host.Check       where it will land, and what is there already
//	source  Host.CaptureLive the bulk, while the chat is live; may be left out
//	source  Host.Capture     the rest, once it is frozen
//	target  Arrival.Receive  after each capture has been copied
//	target  Arrival.Restore  then Arrival.Done or Arrival.Undo
//	source  Host.Remember    once the chat has landed
//
// Every step may be repeated. Calls for one move must not overlap. All that
// comes from the other machine is treated as untrusted.
//
// The package runs the git program, version 2.31 or later.
package workspace

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
	"strings"
)

// A Host is this machine, as a source or a target. All paths are absolute.
type Host struct {
	Home       string   // the user's home
	Workspaces string   // Baton's own folder, for new clones, worktrees and records
	Roots      []string // where a chat may land, besides Workspaces
	// Env is added to git's environment on the source, where filters run, and an agent may have set one.
	Env []string
}

// key turns an id into a short name that is safe in a path or a ref.
func key(id string) string {
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:6])
}

// resolve follows the symlinks in path, if it exists.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Clean(path)
}

// within returns path relative to root, if it is root or lies under it.
func within(root, path string) (string, bool) {
	rel, err := filepath.Rel(root, path)
	if err != nil || rel == ".." || strings.HasPrefix(rel, "../") {
		return "", false
	}
	return rel, true
}

// holdsHome reports whether dir is the user's home or lies above it.
func (h Host) holdsHome(dir string) bool {
	_, ok := within(dir, resolve(h.Home))
	return ok
}
