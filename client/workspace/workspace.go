// Package workspace moves the work in a chat's folder: it captures commits,
// branch, index, edits and untracked files on the source, and restores them on
// the target without losing anything that is there.
//
// The unit is the checkout, not the chat. People, editors and other chats write
// in it too, so each restore compares it with the newest state that it shares
// with what arrives, and takes only what the other side has changed since.
//
// A move calls, in this order:
//
//	source  Departure.Describe     what the folder is
//	target  Host.Check             where it will land, and what is there already
//	source  Departure.CaptureLive  the bulk, while the chat runs; may be left out
//	source  Departure.Capture      the rest, once it is frozen
//	target  Arrival.Receive        after each capture has been copied
//	target  Arrival.Restore        then Arrival.Done or Arrival.Undo
//	source  Departure.Done         once the chat has landed
//
// Every step may be repeated. Calls for one move must not overlap. All that
// comes from the other machine is treated as untrusted.
//
// # Map
//
//	Either end  checkout (reading one), lock, snapshot (what travels), released (older records),
//	            beside (chats whose files come with another), stock (large files that both have),
//	            history (older commits that follow a first move)
//	The source  departure, describe, capture (the files), scan (the state), include, leftbehind,
//	            needs (what is remembered, and suggested)
//	The target  check (where), have, arrival, journal, receive (objects), restore,
//	            survey (the rule for paths), apart (its exceptions), place (the rule for the branch),
//	            room (what is in the way), untrusted, undo
//	Afterwards  held (agent configuration), saved (replaced work), merge and gitmerge,
//	            sweep and spare (what may be cleared)
//
// The packages under internal hold the parts that decide nothing: git (the
// program), tree (files), state (descent and the ledger), blobs, swap and history.
package workspace

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
	"slices"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/tree"
)

// A Host is this machine, as a source or a target. All paths are absolute.
type Host struct {
	Home       string   // the user's home
	Workspaces string   // Baton's own folder, for new clones, worktrees and records
	Worktrees  string   // where offered chats get theirs; only [Host.Sweep] needs it
	Roots      []string // where a chat may land, besides Workspaces
	// Env is added to git's environment, since filters run, and an agent may have set one.
	Env []string
	// Landed ends a move for good, and reports whether its chat landed. It is
	// called for a restore that was neither done nor undone when another step
	// needs the checkout. If it is nil, that step fails.
	Landed func(move, chat string) (bool, error)
}

// Git runs git in a folder of a checkout, without hooks, and returns what it
// prints. The checkout's filters do run, with env added to their environment.
func Git(ctx context.Context, dir string, env []string, args ...string) (string, error) {
	r, err := git.Open(ctx, dir, env)
	if err != nil {
		return "", err
	}
	r = r.WithWorkTree(r.Top) // or git would search again from dir
	r.Top = dir
	return r.Git(ctx, args...)
}

// key turns an id into a short name that is safe in a path or a ref.
func key[S ~string](id S) string {
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:6])
}

// records returns a path among Baton's records.
func (h Host) records(kind string, names ...string) string {
	return filepath.Join(append([]string{h.Workspaces, "." + kind}, names...)...)
}

// savedIn holds what moves have replaced in the checkout at top.
func (h Host) savedIn(top string) string {
	return h.records("saved", folderName(filepath.Base(top))+"-"+key(top))
}

// releasedDeparture is where version 1 kept the state in which a chat left a checkout.
func (h Host) releasedDeparture(chat, top string) string {
	return h.records("left", key(chat)+"-"+key(top)+".json")
}

// holdsHome reports whether dir is the user's home or lies above it.
func (h Host) holdsHome(dir string) bool { return tree.Holds(dir, tree.Resolve(h.Home)) }

// holdsKeys reports whether dir holds the user's home or Baton's, whose files never travel.
func (h Host) holdsKeys(dir string) bool {
	return h.holdsHome(dir) || tree.Holds(dir, tree.Resolve(h.Workspaces))
}

// made reports whether Baton made the checkout at top.
func (h Host) made(top string) bool { return filepath.Dir(top) == tree.Resolve(h.Workspaces) }

// worksIn reports whether one of the chats' folders belongs to the checkout or the plain folder at top.
func worksIn(folders []string, top string) bool {
	return slices.ContainsFunc(folders, func(dir string) bool { return git.TopAbove(dir) == top || tree.Resolve(dir) == top })
}
