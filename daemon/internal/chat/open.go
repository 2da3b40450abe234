package chat

import (
	"cmp"
	"path/filepath"
	"time"

	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// Exists reports whether dir is a chat's folder, and not what a creation that failed has left.
func Exists(dir string) bool { return home.Exists(filepath.Join(dir, metaFile)) }

// Open reads a chat and repairs what a crash left. It does not start its queue.
func Open(host *Host, id string) *Chat {
	c := newChat(host, id)
	var metaErr, logErr error
	c.meta, metaErr = metaFormat.Load(filepath.Join(c.dir, metaFile))
	c.meta.ID, c.meta.Name = id, cmp.Or(c.meta.Name, id)
	c.log, logErr = chatlog.Open(c.dir)
	err := cmp.Or(metaErr, logErr)
	readable := err == nil
	if readable {
		err = c.repair()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listed = true
	if err != nil && readable {
		c.home.Log.Error("cannot repair a chat", "chat", id, "error", err)
		c.stallLocked(err, c.repair)
	} else if err != nil {
		c.home.Log.Error("cannot open a chat", "chat", id, "error", err)
		c.fault = protocol.Errorf(protocol.CodeInternal,
			"chat %s stays frozen because its files cannot be read: %v: mend that and restart the daemon", c.meta.Name, err)
	}
	return c
}

// repair finishes the arrival, turn, relocation or move that a crash cut short. It may be repeated.
func (c *Chat) repair() (err error) {
	c.mu.Lock()
	written := c.log.State.LastSeq - c.meta.ArrivedAt // of the opening records
	if written >= 0 && written < int64(len(c.meta.Opening)) {
		err = c.commitLocked(c.meta.Opening[written:]...)
	}
	if err == nil {
		err = c.turns.endOrphanedLocked()
	}
	if err == nil {
		// A killed daemon's last records may be unflushed, and a repeated prompt is acknowledged from them.
		err = c.log.Flush()
	}
	c.mu.Unlock()
	if err != nil {
		return err
	}
	if err := c.Memory.completeRelocation(nil); err != nil {
		return err
	}
	c.mu.Lock()
	frozen := c.log.State.Frozen
	if frozen != nil && c.claim == nil { // else this is a retry
		c.claim = c.newClaim(frozen.TransferID, protocol.PlaceOf(frozen.To))
	}
	c.mu.Unlock()
	if frozen == nil {
		return nil
	}
	return c.host.ResumeMove(c)
}

// Rest closes the log, and reports whether the next daemon may leave the chat unopened.
func (c *Chat) Rest() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fault != nil || c.gone {
		return false
	}
	err := c.log.Rest()
	c.home.Warn("cannot flush a chat's log", err)
	_, waiting := c.log.State.Queue.Next()
	return err == nil && !waiting && c.preparation.pendingLocked() == "" && c.log.State.Turn == nil && c.log.State.Frozen == nil
}

// stallRetry is how often a stalled chat tries its disk again.
const stallRetry = 2 * time.Second

// stallLocked stops the chat after a write that it cannot go on without, until
// retry succeeds. So making room on a full disk is all that the person has to do.
func (c *Chat) stallLocked(cause error, retry func() error) {
	if c.fault != nil {
		return // it is being retried already, and a second retry could run beside the next turn
	}
	c.fault = protocol.Errorf(protocol.CodeInternal, "chat %s has stopped: %v: mend that, and it goes on by itself", c.meta.Name, cause)
	c.Readers.announceLocked(protocol.KindStatus, c.log.State.LastSeq)
	c.home.Tasks.Go(func() {
		for over := false; !over && wait.For(c.home.Ctx, stallRetry); {
			over = c.tryAgain(retry)
		}
	})
}

func (c *Chat) tryAgain(retry func() error) (over bool) {
	defer c.home.LockChat(c.id)()
	c.mu.Lock()
	gone := c.gone
	c.mu.Unlock()
	if gone || retry() != nil {
		return gone
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fault = nil
	c.Queue.advanceLocked()
	return true
}
