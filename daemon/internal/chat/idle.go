package chat

import (
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/protocol"
)

// idleCheck is the longest wait between two looks at an agent, and so how late
// an edit of the timeout, or the end of a background command, is noticed.
const idleCheck = time.Minute

// lockedIdle is the idle timeout of an agent that locks its own CLI out of the chat, while nobody is attached.
const lockedIdle = time.Second

// schedulingTools are those with which Claude Code sets itself to work later,
// and for how long that may hold. The timer is in its process.
var schedulingTools = map[string]time.Duration{"ScheduleWakeup": time.Hour, "CronCreate": 7 * 24 * time.Hour}

func (r *run) busyUntil(t time.Time) {
	if t.After(r.busyAt) {
		r.busyAt = t
	}
}

// noteWork counts an update as work. It may come outside a turn, from a subagent in the background.
func (r *run) noteWork(update protocol.Record) {
	var ahead time.Duration
	if update.Kind == "tool_call" {
		ahead = schedulingTools[gjson.GetBytes(update.Msg, "params.update._meta.claudeCode.toolName").Str]
	}
	r.busyUntil(time.Now().Add(ahead))
}

// awaitEnd returns once the run is to end: it was stopped, its agent died, or it has been idle for too long.
func (rn *Runner) awaitEnd(r *run) {
	for r.ctx.Err() == nil {
		select {
		case <-time.After(min(rn.stopIfIdle(r), idleCheck)):
		case <-r.ctx.Done():
		case <-r.agent.Context().Done():
			return
		}
	}
}

// stopIfIdle returns how long the run will last at least.
func (rn *Runner) stopIfIdle(r *run) time.Duration {
	cfg, err := rn.chat.harnesses.Config()
	if err != nil || cfg.IdleTimeout == 0 {
		return idleCheck // with a broken configuration the agent could not start again
	}
	rn.chat.mu.Lock()
	left := rn.idleDelayLocked(r, cfg.IdleTimeout)
	rn.chat.mu.Unlock()
	if left > 0 {
		return left
	}
	if len(r.agent.Commands()) > 0 {
		return cfg.IdleTimeout
	}
	rn.chat.mu.Lock()
	defer rn.chat.mu.Unlock()
	if left = rn.idleDelayLocked(r, cfg.IdleTimeout); left <= 0 {
		r.stop(nil) // under the lock, so that no turn starts on it
	}
	return left
}

// idleDelayLocked returns the time until the next look at the run, or none once it has been idle for the timeout.
func (rn *Runner) idleDelayLocked(r *run, timeout time.Duration) time.Duration {
	recheck := timeout
	if w := rn.chat.Memory.watchLocked(); w != nil && w.Locks() {
		recheck = min(timeout, lockedIdle)
		if len(rn.chat.Readers.subscribers) == 0 && rn.chat.log.State.LastPrompt != "" {
			timeout = recheck
		}
	}
	if rn.chat.turns.current != nil || len(rn.chat.Permissions.pending) > 0 || r.users > 0 || rn.chat.Memory.checking {
		return recheck
	}
	return min(time.Until(r.busyAt.Add(timeout)), recheck)
}

// Commands lists the commands that the agent has running, if the agent itself runs.
func (rn *Runner) Commands() (commands []string, running bool) {
	rn.chat.mu.Lock()
	r, usable := rn.run, rn.run.usable()
	rn.chat.mu.Unlock()
	if !usable {
		return nil, false
	}
	return r.agent.Commands(), true
}

// commandTime is how long after its agent's last work a background command needs the machine. A server never ends.
const commandTime = time.Hour

// NeededAt is when the chat last needed its machine. That is now while it has work or a reader,
// or its agent has set itself work for later, or may be waiting for a command in the background.
func (rn *Runner) NeededAt() (at time.Time) {
	rn.chat.mu.Lock()
	s := rn.chat.summaryLocked()
	if s.LastTurn != nil {
		at = time.UnixMilli(s.LastTurn.EndedAt)
	}
	if rn.run.usable() && rn.run.busyAt.After(at) {
		at = rn.run.busyAt
	}
	rn.chat.mu.Unlock()
	// A frozen chat's work is another machine's to do.
	now := time.Now()
	if s.HasWork() && !s.Moving || s.Attached > 0 || at.After(now) {
		return now
	}
	if now.Sub(at) < commandTime {
		if commands, _ := rn.Commands(); len(commands) > 0 {
			return now
		}
	}
	return at
}
