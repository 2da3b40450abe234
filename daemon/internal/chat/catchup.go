package chat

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

func (mem *Memory) markLocked() *agentstore.Mark {
	if mem.mark == nil {
		mark, _ := markFormat.Load(filepath.Join(mem.chat.dir, markFile))
		mem.mark = &mark
	}
	return mem.mark
}

func (mem *Memory) setMarkLocked(mark agentstore.Mark) {
	mem.mark = &mark
	saveMark(mem.chat.dir, mark)
}

// markPresentLocked notes that the log and the agent know the whole transcript.
func (mem *Memory) markPresentLocked(w *agentstore.Watch) {
	if w != nil {
		now, _ := w.Mark() // what it could not see counts as new
		mem.setMarkLocked(now)
	}
}

// stopIfStale reports whether the transcript has turns that the log lacks. If
// so it ends the agent, which would not see them: the next one loads them.
func (mem *Memory) stopIfStale(ctx context.Context) (stale bool) {
	c := mem.chat
	c.mu.Lock()
	w, mark, idle := mem.watchLocked(), mem.markLocked(), c.turns.current == nil && c.loan == nil && c.mutableLocked() == nil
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
	case mem.mark != mark || c.turns.current != nil || c.gone || ctx.Err() != nil:
		return false
	case !stale:
		c.home.Warn("cannot tell whether a chat has new turns", err)
		mem.setMarkLocked(now)
	case c.Runner.run.usable():
		c.Runner.run.stop(nil)
	}
	return stale
}

// killIfStale keeps an agent that is about to end from undoing turns that it has not seen.
func (mem *Memory) killIfStale(r *run) {
	c := mem.chat
	c.mu.Lock()
	w, mark, idle := c.harnesses.WatchOf(r.harness, c.meta.Memory()), mem.markLocked(), r.ready && c.turns.current == nil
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
func (mem *Memory) markOwnTurnLocked(t *turn) {
	if w := mem.watchLocked(); w != nil {
		if now, others, err := w.Since(*mem.markLocked(), len(t.prompts)); !others && err == nil {
			mem.setMarkLocked(now)
		}
	}
}

// catchUp adds the turns that were taken in the agent's own CLI to the log, by
// having the agent load the chat. It leaves a chat that is open there alone.
func (mem *Memory) catchUp(ctx context.Context) error {
	if !mem.stopIfStale(ctx) {
		return nil
	}
	if err := mem.checkAlone(); err != nil {
		return err
	}
	r, _, err := mem.chat.Runner.acquire(ctx)
	if err == nil {
		mem.chat.Runner.release(r)
	}
	return err
}

// catchUpToShow is catchUp for a reader, who gets what the log has if it fails.
func (mem *Memory) catchUpToShow(ctx context.Context) {
	mem.chat.home.Warn("cannot read a chat's newest turns", mem.catchUp(ctx))
}

// CatchUp adds the turns from the agent's own CLI to the log before a freeze. If the
// agent cannot load the chat here, they are read on the target.
func (cm *Claim) CatchUp(ctx context.Context) error {
	mem := &cm.chat.Memory
	if err := mem.awaitAlone(ctx, mem.rivalWatch()); err != nil {
		return busy(err)
	}
	if err := mem.catchUp(ctx); err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	mem.chat.mu.Lock()
	defer mem.chat.mu.Unlock()
	return mem.chat.changeLocked(func(m *meta) { m.Unread = true })
}
