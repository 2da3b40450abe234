package link

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"baton/daemon/durable"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const (
	// abandonTime is how long an arrival may stay untouched before it is given up.
	// It is longer than a relay keeps a parked pass.
	abandonTime = 8 * 24 * time.Hour
	// sweepInterval is how often a running link looks for what has expired.
	sweepInterval = time.Hour
	// archiveDelay lets a move end before the journal is compacted.
	archiveDelay = time.Second
)

type sweepParams struct {
	DryRun bool `json:"dryRun,omitempty"`
}

// Sweep clears the folders of moves that have ended or were abandoned, and lists all such folders.
func (c *Client) Sweep(ctx context.Context, dryRun bool) ([]protocol.Leftover, error) {
	return sweepMethod.Call(ctx, c.conn, sweepParams{dryRun})
}

// keepTidy expires what nobody can want, until the link stops.
func (l *Link) keepTidy() {
	due := time.NewTicker(sweepInterval)
	defer due.Stop()
	for {
		select {
		case <-due.C:
			l.expire()
		case <-l.journal.settled:
		case <-l.ctx.Done():
		}
		if !wait.For(l.ctx, archiveDelay) {
			return
		}
		if err := l.journal.compact(); err != nil {
			l.log.Warn("cannot compact the journal", "error", err)
		}
	}
}

func (l *Link) expire() {
	_, _ = l.sweep(l.ctx, sweepParams{}) // it logs what it cannot clear
}

// removeObsolete deletes two caches that earlier versions kept.
func (l *Link) removeObsolete() {
	spools, _ := fs.Glob(os.DirFS(l.options.Home.Dir), "transfers/in-*/spool") // fails only on a bad pattern
	for _, dir := range append(spools, "link/hashes") {
		if err := os.RemoveAll(filepath.Join(l.options.Home.Dir, dir)); err != nil {
			l.log.Warn("cannot remove an old cache", "error", err)
		}
	}
}

func (l *Link) sweep(_ context.Context, p sweepParams) ([]protocol.Leftover, error) {
	return append(
		l.sweepFolders(filepath.Join(l.dir, "departures"), p.DryRun, l.sweepDeparture),
		l.sweepFolders(l.arrivalDir(""), p.DryRun, l.sweepArrival)...), nil
}

// sweepFolders calls sweep for each move's folder in parent.
func (l *Link) sweepFolders(
	parent string, dryRun bool, sweep func(move uuid.UUID, dryRun bool) (over bool, err error),
) (found []protocol.Leftover) {
	folders, _ := os.ReadDir(parent) // missing until the first move
	for _, folder := range folders {
		id, err := uuid.Parse(folder.Name())
		if err != nil {
			continue
		}
		dir := filepath.Join(parent, folder.Name())
		left := protocol.Leftover{Kind: protocol.LeftoverMove, Name: dir, Bytes: durable.TreeSize(dir)}
		over, err := sweep(id, dryRun)
		if err != nil {
			l.log.Warn("cannot tidy up after a move", "move", id, "error", err)
		}
		if _, missing := os.Stat(dir); err != nil || over && !dryRun && missing == nil {
			left.Kept = "it could not be cleared: see " + l.options.Home.Link.Log
		} else if !over {
			left.Kept = "its move or standby has not ended"
		}
		found = append(found, left)
	}
	return found
}

func (l *Link) sweepDeparture(id uuid.UUID, dryRun bool) (over bool, _ error) {
	if e, known := l.journal.get(id); known && e.Stage != settled {
		return false, nil
	}
	if !dryRun {
		l.departureOf(id).cleanUp()
	}
	return true, nil
}

func (l *Link) sweepArrival(move uuid.UUID, dryRun bool) (over bool, _ error) {
	id := move.String()
	outcome, err := protocol.TransferOutcome.Call(l.ctx, l.daemon, protocol.OutcomeParams{TransferID: id})
	if err != nil {
		return false, err
	}
	landed, ended := outcome.State == protocol.OutcomeLanded, outcome.State != protocol.OutcomeNone
	if info, err := os.Stat(l.arrivalDir(id)); err == nil && !ended && time.Since(info.ModTime()) < abandonTime {
		return false, nil
	} else if err != nil || dryRun {
		return true, nil
	}

	l.mu.Lock()
	a := l.arrivals[move]
	l.mu.Unlock()
	if a != nil { // its next check starts afresh
		a.deciding.Lock()
		defer a.deciding.Unlock()
		a.closeStageLocked()
	}
	if !ended {
		place, err := placementFormat.Load(l.placementFile(id))
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return false, err
		}
		if err == nil && !place.Standby { // a source that wakes may still want its standby, and then copies it again
			forgot, err := protocol.TransferForget.Call(l.ctx, l.daemon, protocol.ForgetParams{TransferID: id, SessionID: place.SessionID, Key: l.key})
			if err != nil {
				return false, err
			}
			landed = forgot.Landed
		}
	}
	l.tidyArrival(id, landed)
	return true, nil
}
