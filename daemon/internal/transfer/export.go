package transfer

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"baton/daemon/durable"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chat"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
)

// An export is one move out of this daemon. It lasts as long as its claim on the chat.
type export struct {
	source    *Source
	home      *home.Home
	chat      Chat
	claim     *chat.Claim
	dir       string
	previewed atomic.Bool
	fixed     atomic.Pointer[fixedBundle]
	lease     lease
}

// A fixedBundle is what a frozen chat sends. Its large files stay where they are.
type fixedBundle struct {
	Manifest protocol.Manifest `json:"manifest"`
	// Inodes identify some of the agent's files in each folder, or the shared-store marker, by their local paths.
	Inodes map[string]uint64 `json:"inodes"`
}

const (
	fixedFile = "bundle.json"
	// ownFiles is how many files of a bundle are not the agent's.
	ownFiles = 3
	// inodesPerFolder are enough to show that a target has replaced the files, since it replaces all.
	inodesPerFolder = 16
)

var fixedFormat = durable.Format[fixedBundle]{Name: "baton.fixed-bundle", Version: 1}

// list describes a chat's bundle, and refuses one that is too large. It uses a new
// folder in dir each time, so earlier listings stay readable.
func list(c Chat, transferID, dir string, final bool) (protocol.Manifest, error) {
	manifest, err := c.Describe(filepath.Join(dir, home.RandomHex(4)), final)
	manifest.TransferID = transferID
	return manifest, cmp.Or(err, bundle.CheckLimits(manifest.Files))
}

// preview lists the bundle as it is now.
func (e *export) preview() (protocol.Manifest, error) {
	defer e.home.LockChat(e.chat.ID())()
	if err := e.claim.Err(); err != nil {
		return protocol.Manifest{}, err
	}
	if fixed := e.fixed.Load(); fixed != nil {
		return fixed.Manifest, nil
	}
	manifest, err := list(e.chat, e.claim.ID, e.dir, false)
	e.previewed.Store(err == nil)
	return manifest, err
}

// freeze freezes the chat and fixes its bundle. It may be repeated.
func (e *export) freeze(key string) error {
	defer e.home.LockChat(e.chat.ID())()
	before := e.chat.Standing()
	if err := cmp.Or(e.claim.Err(), checkKey(before.Frozen, key)); err != nil {
		return err
	}
	if before.Frozen != nil && isLink(before.Frozen.KeyHash) != isLink(key) {
		return before.Unsettled // a freeze with a lease cannot become a link's
	}
	if err := e.claim.Freeze(hashKey(key)); err != nil {
		return err
	}
	if e.fixed.Load() == nil {
		if err := e.fix(); err != nil {
			return errors.Join(err, e.source.end(e.chat, e.claim.ID, aborted(e.chat.ID(), "refused", false)))
		}
	}
	if before.Frozen == nil && !isLink(key) {
		e.home.Tasks.Go(e.watch)
	}
	return nil
}

// fix makes the bundle of a frozen chat the same after any crash.
func (e *export) fix() error {
	manifest, err := list(e.chat, e.claim.ID, e.dir, true)
	if err != nil {
		return err
	}
	fixed := fixedBundle{manifest, map[string]uint64{}}
	var ours, agents []string
	inFolder := map[string]int{}
	for _, f := range manifest.Files {
		if strings.HasPrefix(f.Local, e.dir+"/") {
			ours = append(ours, f.Local)
		} else if f.Path != bundle.LogFile {
			agents = append(agents, f.Local)
			dir, _ := filepath.Split(f.Local)
			if inFolder[dir]++; inFolder[dir] <= inodesPerFolder {
				fixed.Inodes[f.Local] = inode(f.Local)
			}
		}
	}
	if len(agents) == 0 && len(manifest.Files) > ownFiles {
		if err := e.plantMarker(fixed.Inodes); err != nil {
			return err
		}
	}
	var g errgroup.Group
	// Agents flush neither their files nor the folders that they make for them.
	g.Go(func() error { return durable.Cached.SyncWithParents(e.home.UserDir, agents) })
	g.Go(func() error { return durable.Cached.SyncWithParents(filepath.Dir(e.dir), ours) })
	if err := g.Wait(); err != nil {
		return err
	}
	if err := fixedFormat.Save(filepath.Join(e.dir, fixedFile), fixed); err != nil {
		return err
	}
	e.fixed.Store(&fixed)
	return nil
}
