package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/history"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/swap"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// A Departure is the source's side of one move.
type Departure struct {
	Host    Host
	Chat    string
	Dir     string // the chat's folder
	Scratch string // the absolute path of a folder for this move alone, which the capture is written to

	Include     []string // gitignore patterns for ignored files that travel all the same
	ToCloud     bool     // only Include sends an ignored file
	NoWorkspace bool
	// HistoryFor names the target to the [Courier]. If it is set, a new clone gets its older history from that.
	HistoryFor string

	local bool // the target is a worktree of the same repository
}

// Capture writes the state of the chat's checkout into the scratch folder, leaving
// out what the target has, and returns what stays behind. It changes nothing in
// the repository. Only files for which [IsFile] holds are to be carried.
//
// The first capture writes the bulk. Later ones leave those files alone and add
// what has changed since, unless the target no longer has what they build on.
func (d Departure) Capture(ctx context.Context, have Have) (leftBehind []string, err error) {
	return d.capture(ctx, have, false)
}

// CaptureLive is [Departure.Capture] for a chat that still runs. It waits for no
// lock, so what it writes cannot be restored from until another has followed.
func (d Departure) CaptureLive(ctx context.Context, have Have) (leftBehind []string, err error) {
	return d.capture(ctx, have, true)
}

func (d Departure) capture(ctx context.Context, have Have, live bool) ([]string, error) {
	if d.NoWorkspace {
		return []string{"the files in " + tree.Show(d.Dir) + ", because of --no-workspace"}, nil
	}
	c, whyNot, err := d.open(ctx)
	if err != nil {
		return nil, err
	} else if whyNot != "" {
		return []string{fmt.Sprintf("all files in %s (%s)", tree.Show(d.Dir), whyNot)}, nil
	}
	run := capture{from: d, have: have, live: live, top: c, locks: newLocks(d.Host, "")}
	defer run.locks.release()
	return run.write(ctx)
}

// Done records that the chat has landed with the last capture. The checkout's copy
// of that work is a leftover from now on. With no capture it does nothing.
func (d Departure) Done(ctx context.Context) error {
	sent, err := openShipment(d.Scratch)
	if err != nil {
		return tree.IgnoreMissing(err)
	}
	defer sent.close()
	d.Host.catalog().Expire(savedTime)
	top, whyNot, err := d.open(ctx)
	if err != nil || whyNot != "" {
		return err
	}
	if sent.last().ID == (state.ID{}) {
		return d.saveReleasedDeparture(top.Top, sent.last())
	}
	if cut := sent.last().Cut; cut.ID != "" && top.repo != nil {
		if err := d.Host.books().Owe(history.Debt{Cut: cut, Store: top.repo.Common, Machine: d.HistoryFor}); err != nil {
			return err
		}
	}
	locks := newLocks(d.Host, "")
	defer locks.release()
	for _, p := range sent.last().parts() {
		c, err := d.Host.reopen(ctx, top.Abs(p.Path), top.repo == nil)
		if errors.Is(err, git.ErrNoRepository) {
			continue
		} else if err != nil {
			return err
		}
		ledger, err := locks.take(ctx, c)
		if err != nil {
			return err
		}
		content := swap.Content{Blobs: &sent.blobs, Repo: c.repo}
		if err := errors.Join(ledger.Landed(p.ID), keepContent(ctx, ledger.Content(p.ID), p.Changes, content)); err != nil {
			return err
		}
	}
	return nil
}

// Limits on the content that a ledger keeps of a state.
const (
	maxKeptFiles    = 200
	maxKeptFileSize = 512 << 10
)

// keepContent keeps small uncommitted files as they left. If both sides go on to
// change one, [Host.Merge] needs that version to tell their changes apart.
func keepContent(ctx context.Context, dir string, changes []state.Change, from swap.Content) error {
	if dir == "" || from.Repo == nil || tree.Exists(dir) {
		return nil
	}
	kept := 0
	for _, c := range changes {
		if c.Ignored || !from.Blobs.Has(c.Work.ID) || from.Blobs.Size(c.Work.ID) > maxKeptFileSize || kept == maxKeptFiles {
			continue
		}
		data, err := from.Read(ctx, c.Work.ID, maxKeptFileSize+1)
		if err != nil || len(data) > maxKeptFileSize {
			continue
		}
		if err := errors.Join(os.MkdirAll(dir, durable.DirMode), os.WriteFile(filepath.Join(dir, c.Work.ID), data, durable.FileMode)); err != nil {
			return err
		}
		kept++
	}
	return nil
}
