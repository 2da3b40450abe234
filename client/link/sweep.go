package link

import (
	"context"
	"errors"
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
	if _, err := l.sweep(l.ctx, sweepParams{}); err != nil {
		l.log.Warn("cannot tidy up after a move", "error", err)
	}
	l.forgetOldLogs()
}

func (l *Link) sweep(_ context.Context, p sweepParams) (found []protocol.Leftover, err error) {
	for _, side := range []struct {
		dir   string
		sweep func(id uuid.UUID, dryRun bool) (cleared bool, err error)
	}{{filepath.Join(l.dir, "departures"), l.sweepDeparture}, {l.arrivalDir(""), l.sweepArrival}} {
		folders, _ := os.ReadDir(side.dir) // missing until the first move
		for _, folder := range folders {
			id, foreign := uuid.Parse(folder.Name())
			if foreign != nil {
				continue
			}
			dir := filepath.Join(side.dir, folder.Name())
			left := protocol.Leftover{Kind: protocol.LeftoverMove, Name: dir, Bytes: durable.TreeSize(dir)}
			cleared, failed := side.sweep(id, p.DryRun)
			if !cleared {
				left.Kept = "its move or standby has not ended"
			} else if _, err := os.Stat(dir); err == nil && !p.DryRun {
				left.Kept = "it could not be cleared: see " + l.options.Home.Link.Log
			}
			found, err = append(found, left), errors.Join(err, failed)
		}
	}
	return found, err
}

func (l *Link) sweepDeparture(id uuid.UUID, dryRun bool) (cleared bool, _ error) {
	if e, known := l.journal.get(id); known && e.Stage != settled {
		return false, nil
	}
	if !dryRun {
		l.departureOf(id).cleanUp()
	}
	return true, nil
}

func (l *Link) sweepArrival(move uuid.UUID, dryRun bool) (cleared bool, _ error) {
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
		if err != nil {
			return false, err
		}
		if !place.Standby { // a source that wakes may still want its standby, and then copies it again
			forgot, err := protocol.TransferForget.Call(l.ctx, l.daemon, protocol.ForgetParams{TransferID: id, SessionID: place.SessionID})
			if err != nil {
				return false, err
			}
			landed = forgot.Landed
		}
	}
	l.tidyArrival(id, landed)
	return true, nil
}
