package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"baton/daemon/config"
	"baton/daemon/internal/agentstore"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// A driver keeps a chat's agent from working beside the agent's own CLI, or on
// a transcript that the CLI has since added to. The chat's mutex guards it.
type driver struct {
	// mark is how far the log, and the agent if one runs, know the transcript.
	// It is replaced and never changed, so a slow check can tell that it is outdated.
	mark     *agentstore.Mark
	checking bool // the next turn waits for a slow check
}

// watchLocked returns nil if the chat's agent has no session yet, or no known store.
func (c *chat) watchLocked() *agentstore.Watch {
	if c.run.usable() {
		return c.daemon.watchOf(c.run.harness, c.meta.AgentSessionID, c.meta.Cwd)
	}
	return c.daemon.watchFor(c.meta.Harness, c.meta.Family, agentstore.Chat{ID: c.meta.AgentSessionID, Cwd: c.meta.Cwd})
}

func (d *Daemon) watchFor(harness, family string, chat agentstore.Chat) *agentstore.Watch {
	h, err := d.harnessOf(harness, family)
	if err != nil {
		return nil // no agent starts either
	}
	return d.watchOf(h, chat.ID, chat.Cwd)
}

func (d *Daemon) watchOf(h config.Harness, agentSessionID, cwd string) *agentstore.Watch {
	w, err := agentstore.OpenWatch(h.Family, h.Argv, d.agentEnv(h), agentstore.Chat{ID: agentSessionID, Cwd: cwd})
	if err != nil {
		return nil
	}
	return w
}

// checkAlone refuses while a process other than this daemon's agents has the chat open.
func (c *chat) checkAlone() error { return busy(c.findRival(c.rivalWatch())) }

// findRival returns an error that names such a process, if there is one.
func (c *chat) findRival(w *agentstore.Watch) error {
	if w == nil {
		return nil
	}
	c.mu.Lock()
	d, mark := c.daemon, c.markLocked()
	c.mu.Unlock()
	if err := d.inUse(w.CheckAlone(d.ctx, d.agentMark())); err != nil {
		return err
	}
	return d.inUse(w.CheckNoWriter(d.ctx, d.agentMark(), *mark))
}

// inUse drops any other error: a store that cannot be read is the agent's to report.
func (d *Daemon) inUse(err error) error {
	if errors.Is(err, agentstore.ErrInUse) {
		return err
	}
	d.warn("cannot tell who has a chat open", err)
	return nil
}

// rivalWatch returns nil if no other process can have the chat open, or none matters any more.
func (c *chat) rivalWatch() *agentstore.Watch {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := c.watchLocked()
	if w == nil || c.mutableLocked() != nil || c.run != nil && w.Locks() {
		return nil
	}
	return w
}

// busy makes a refusal of what findRival found.
func busy(err error) error {
	if !errors.Is(err, agentstore.ErrInUse) {
		return err
	}
	return protocol.RefusedBusy.Errorf("%v, then try again", err)
}

// Codex's shared server lets go of a chat after 60 s.
const (
	serverPatience = 75 * time.Second
	serverPoll     = 500 * time.Millisecond
)

const waitingNotice = "Waiting, because %v."

// delay says what a freeze would have to wait for, other than a turn.
func (c *chat) delay() string {
	if w := c.rivalWatch(); w != nil && w.Locks() {
		if err := c.findRival(w); errors.Is(err, agentstore.ErrSharedServer) {
			return fmt.Sprintf(waitingNotice, err)
		}
	}
	return ""
}

// awaitAlone is findRival, but waits for Codex's shared server and says so.
func (c *chat) awaitAlone(ctx context.Context, w *agentstore.Watch) error {
	ctx, cancel := context.WithTimeout(ctx, serverPatience)
	defer cancel()
	err := c.findRival(w)
	if errors.Is(err, agentstore.ErrSharedServer) {
		c.note(notice(waitingNotice, err))
	}
	for errors.Is(err, agentstore.ErrSharedServer) && wait.For(ctx, serverPoll) {
		err = c.findRival(w)
	}
	return err
}

// admit refuses a prompt that would start a turn while the chat is open
// elsewhere. Nothing is stored, so the person can simply send it again.
func (c *chat) admit(ctx context.Context, promptID string) error {
	c.mu.Lock()
	_, repeated, _ := c.log.Spent(promptID)
	skip := repeated || c.log.State.Queue.Index(promptID) >= 0 || c.turn != nil
	running := c.run.usable()
	c.mu.Unlock()
	if skip {
		return nil
	}
	if err := c.findRival(c.rivalWatch()); err != nil && !errors.Is(err, agentstore.ErrSharedServer) {
		return busy(err)
	}
	if running {
		c.stopIfStale(ctx) // so that the prompt need not queue for the slow check
	}
	return nil
}

// readyForTurnLocked reports whether the agent runs, is alone with the chat, and
// knows all its turns. If that is in doubt it finds out, and the queue goes on then.
func (c *chat) readyForTurnLocked() bool {
	if !c.run.usable() || c.driver.checking {
		return false
	}
	d, w := c.daemon, c.watchLocked()
	if w == nil || w.Locks() {
		return true
	}
	if err := d.inUse(w.CheckAlone(d.ctx, d.agentMark())); err != nil {
		c.failQueueLocked(err)
		return false
	}
	if _, others, _ := w.Since(*c.markLocked(), 0); !others {
		return true
	}
	c.driver.checking = true
	d.tasks.Go(func() {
		c.stopIfStale(d.ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.driver.checking = false
		c.advanceLocked()
	})
	return false
}
