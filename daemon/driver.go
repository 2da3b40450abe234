package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"baton/daemon/agentstore"
	"baton/daemon/config"
	"baton/daemon/durable"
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

// markFile is not flushed: with an older mark, or none, the agent only loads once more.
const markFile = "mark.json"

var markFormat = durable.Format[agentstore.Mark]{Name: "baton.mark", Version: 1}

func saveMark(dir string, mark agentstore.Mark) {
	if data, err := markFormat.Marshal(mark); err == nil {
		_ = os.WriteFile(filepath.Join(dir, markFile), data, durable.FileMode)
	}
}

// markArrival spares a chat that has just arrived a load to find turns that its log has already.
func (d *Daemon) markArrival(l *landing, dir string) {
	if w := d.watchFor(l.Harness, l.Family, l.Plan.Chat); w != nil {
		now, _ := w.Mark() // what it could not see counts as new
		saveMark(dir, now)
	}
}

func (c *chat) markLocked() *agentstore.Mark {
	if c.driver.mark == nil {
		mark, _ := markFormat.Load(filepath.Join(c.dir, markFile))
		c.driver.mark = &mark
	}
	return c.driver.mark
}

func (c *chat) setMarkLocked(mark agentstore.Mark) {
	c.driver.mark = &mark
	saveMark(c.dir, mark)
}

// markPresentLocked notes that the log and the agent know the whole transcript.
func (c *chat) markPresentLocked(w *agentstore.Watch) {
	if w != nil {
		now, _ := w.Mark() // what it could not see counts as new
		c.setMarkLocked(now)
	}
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

// checkAlone refuses while a process other than this daemon's agents has the
// chat open. A store that cannot be read stops nothing here: the agent reports it.
func (d *Daemon) checkAlone(w *agentstore.Watch) error {
	if w == nil {
		return nil
	}
	err := w.CheckAlone(d.ctx, d.agentMark())
	if errors.Is(err, agentstore.ErrInUse) {
		return err
	}
	d.warn("cannot tell who has a chat open", err)
	return nil
}

// checkAlone refuses to freeze a chat that is open in its agent's own CLI, which
// would go on with a twin of it.
func (c *chat) checkAlone() error {
	c.mu.Lock()
	w, frozen := c.watchLocked(), c.log.State.Frozen != nil
	c.mu.Unlock()
	if frozen {
		return nil
	}
	return busy(c.daemon.checkAlone(w))
}

// busy makes a refusal of what checkAlone found.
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
	c.mu.Lock()
	w, running := c.watchLocked(), c.run != nil
	c.mu.Unlock()
	if w == nil || !w.Locks() || running {
		return ""
	}
	if err := c.daemon.checkAlone(w); errors.Is(err, agentstore.ErrSharedServer) {
		return fmt.Sprintf(waitingNotice, err)
	}
	return ""
}

// awaitAlone is checkAlone, but waits for Codex's shared server and says so.
func (c *chat) awaitAlone(ctx context.Context, w *agentstore.Watch) error {
	ctx, cancel := context.WithTimeout(ctx, serverPatience)
	defer cancel()
	err := c.daemon.checkAlone(w)
	if errors.Is(err, agentstore.ErrSharedServer) {
		c.note(notice(waitingNotice, err))
	}
	for errors.Is(err, agentstore.ErrSharedServer) && wait.For(ctx, serverPoll) {
		err = c.daemon.checkAlone(w)
	}
	return err
}

// admit refuses a prompt that would start a turn while the chat is open
// elsewhere. Nothing is stored, so the person can simply send it again.
func (c *chat) admit(ctx context.Context, promptID string) error {
	c.mu.Lock()
	_, repeated, _ := c.log.Spent(promptID)
	skip := repeated || c.log.State.Queue.Index(promptID) >= 0 || c.turn != nil || c.mutableLocked() != nil
	w, running := c.watchLocked(), c.run != nil
	c.mu.Unlock()
	if skip || w == nil || running && w.Locks() {
		return nil
	}
	if err := c.daemon.checkAlone(w); err != nil && !errors.Is(err, agentstore.ErrSharedServer) {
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
	if err := d.checkAlone(w); err != nil {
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

// stopIfStale reports whether the transcript has turns that the log lacks. If
// so it ends the agent, which would not see them: the next one loads them.
func (c *chat) stopIfStale(ctx context.Context) (stale bool) {
	c.mu.Lock()
	w, mark, idle := c.watchLocked(), c.markLocked(), c.turn == nil && c.mutableLocked() == nil
	c.mu.Unlock()
	if w == nil || !idle {
		return false
	}
	now, others, _ := w.Since(*mark, 0)
	if !others {
		return false
	}
	stale, err := w.Confirm(ctx, *mark)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.driver.mark != mark || c.turn != nil || c.gone || ctx.Err() != nil:
		return false
	case !stale:
		c.daemon.warn("cannot tell whether a chat has new turns", err)
		c.setMarkLocked(now)
	case c.run.usable():
		c.run.stop(nil)
	}
	return stale
}

// killIfStale keeps an agent that is about to end from undoing turns that it has not seen.
func (c *chat) killIfStale(r *run) {
	c.mu.Lock()
	w, mark, idle := c.daemon.watchOf(r.harness, c.meta.AgentSessionID, c.meta.Cwd), c.markLocked(), r.ready && c.turn == nil
	c.mu.Unlock()
	if w == nil || !w.WritesOnExit() || !idle {
		return
	}
	if _, stale, _ := w.Since(*mark, 0); stale {
		r.agent.Kill()
	}
}

// markOwnTurnLocked moves the mark past a turn of the chat's own agent, unless
// another program took one meanwhile.
func (c *chat) markOwnTurnLocked(t *turn) {
	if w := c.watchLocked(); w != nil {
		if now, others, err := w.Since(*c.markLocked(), len(t.prompts)); !others && err == nil {
			c.setMarkLocked(now)
		}
	}
}

// catchUp adds the turns that were taken in the agent's own CLI to the log, by
// having the agent load the chat. It leaves a chat that is open there alone.
func (c *chat) catchUp(ctx context.Context) error {
	if !c.stopIfStale(ctx) {
		return nil
	}
	if err := c.checkAlone(); err != nil {
		return err
	}
	r, _, err := c.readyAgent(ctx)
	if err == nil {
		c.release(r)
	}
	return err
}

// catchUpToShow is catchUp for a reader, who gets what the log has if it fails.
func (c *chat) catchUpToShow(ctx context.Context) {
	if err := c.catchUp(ctx); err != nil {
		c.daemon.log.Info("cannot read a chat's newest turns", "chat", c.id, "error", err)
	}
}

// catchUpToLeave precedes a freeze. If the agent cannot load it here,
// the turns that the log lacks are read on the target.
func (c *chat) catchUpToLeave(ctx context.Context) error {
	c.mu.Lock()
	w, frozen, running := c.watchLocked(), c.log.State.Frozen != nil, c.run.usable()
	c.mu.Unlock()
	if frozen || w == nil || running && w.Locks() {
		return nil
	}
	if err := c.awaitAlone(ctx, w); err != nil {
		return busy(err)
	}
	if err := c.catchUp(ctx); err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changeLocked(func(m *meta) { m.Unread = true })
}
