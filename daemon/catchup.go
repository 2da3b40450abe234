package daemon

import (
	"context"
	"os"
	"path/filepath"

	"baton/daemon/durable"
	"baton/daemon/internal/agentstore"
)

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
	if err := c.awaitAlone(ctx, c.rivalWatch()); err != nil {
		return busy(err)
	}
	if err := c.catchUp(ctx); err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changeLocked(func(m *meta) { m.Unread = true })
}
