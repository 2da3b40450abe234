package mover

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/uuid"

	"baton/client/workspace"
	"baton/daemon/durable"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const (
	// abandonTime is how long a target may stay untouched before it is given up.
	// It is longer than a relay keeps a parked pass.
	abandonTime = 8 * 24 * time.Hour
	// sweepInterval is how often a running link looks for what has expired.
	sweepInterval = time.Hour
	// archiveDelay lets a move end before the journal is compacted.
	archiveDelay = time.Second
)

// keepTidy expires what nobody can want, until the link stops.
func (m *Mover) keepTidy() {
	due := time.NewTicker(sweepInterval)
	defer due.Stop()
	for {
		select {
		case <-due.C:
			m.expire()
		case <-m.journal.settled:
		case <-m.ctx.Done():
		}
		if !wait.For(m.ctx, archiveDelay) {
			return
		}
		if err := m.journal.compact(); err != nil {
			m.log.Warn("cannot compact the journal", "error", err)
		}
	}
}

// expire clears the folders of moves that are over, and drops the targets that no relay calls any more.
func (m *Mover) expire() {
	m.Sweep(false)
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, t := range m.targets {
		if time.Since(t.used) > abandonTime {
			delete(m.targets, id)
			m.background.Go(t.closeReceiver)
		}
	}
}

// Sweep clears the folders of moves that have ended or were abandoned, and the backups that nothing needs. It lists them all.
func (m *Mover) Sweep(dryRun bool) []protocol.Leftover {
	return slices.Concat(m.sweepFolders(sourcesDir, dryRun, m.sweepSource), m.sweepFolders(targetsDir, dryRun, m.sweepTarget), m.sweepBackups(dryRun))
}

// sweepFolders calls sweep for each move's folder in parent.
func (m *Mover) sweepFolders(
	parent string, dryRun bool, sweep func(move uuid.UUID, dryRun bool) (over bool, err error),
) (found []protocol.Leftover) {
	parent = filepath.Join(m.options.Dir, parent)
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
			m.log.Warn("cannot tidy up after a move", "move", id, "error", err)
		}
		if _, missing := os.Stat(dir); err != nil || over && !dryRun && missing == nil {
			left.Kept = "it could not be cleared: see " + m.options.Home.Link.Log
		} else if !over {
			left.Kept = "its move or standby has not ended"
		}
		found = append(found, left)
	}
	return found
}

func (m *Mover) sweepSource(id uuid.UUID, dryRun bool) (over bool, _ error) {
	e, known := m.journal.get(id)
	if over = !known || e.Step == settled; over && !dryRun {
		m.sourceOf(id).cleanUp()
	}
	return over, nil
}

func (m *Mover) sweepTarget(move uuid.UUID, dryRun bool) (over bool, _ error) {
	id := move.String()
	if place, _ := placementFormat.Load(m.placementFile(id)); place.Revival && !dryRun {
		m.reviveMu.Lock() // so it has ended, or a crash has cut it short
		defer m.reviveMu.Unlock()
		_, err := m.endRevival(id, place.SessionID)
		return true, err
	}
	outcome, err := m.outcome(id)
	if err != nil {
		return false, err
	}
	landed, ended := outcome.State == protocol.OutcomeLanded, outcome.State != protocol.OutcomeNone
	if info, err := os.Stat(m.targetDir(id)); err == nil && !ended && time.Since(info.ModTime()) < abandonTime {
		return false, nil
	} else if err != nil || dryRun {
		return true, nil
	}

	if t := m.findTarget(move); t != nil { // its next check starts afresh
		t.stateMu.Lock()
		defer t.stateMu.Unlock()
		t.closeReceiverLocked()
	}
	if !ended {
		place, err := placementFormat.Load(m.placementFile(id))
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return false, err
		}
		if err == nil && !place.Standby { // a source that wakes may still want its standby, and then copies it again
			if landed, err = m.forget(id, place.SessionID); err != nil {
				return false, err
			}
		}
	}
	m.tidyTarget(id, landed)
	return true, nil
}

// tidyTarget keeps or undoes the restore of a move that has ended. If that
// fails, the next sweep tries again.
func (m *Mover) tidyTarget(id string, landed bool) {
	var err error
	if _, missing := os.Stat(m.restoreDir(id)); missing == nil {
		restore := workspace.Arrival{State: m.restoreDir(id)}
		if restore.Host, err = m.host(); err == nil && landed {
			err = restore.Done(m.ctx)
		} else if err == nil {
			err = restore.Undo(m.ctx)
		}
	}
	if err == nil {
		err = os.RemoveAll(m.targetDir(id))
	}
	if err != nil {
		m.log.Warn("cannot tidy up after a move", "move", id, "error", err)
	}
}
