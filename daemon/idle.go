package daemon

import (
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/protocol"
)

// idleCheck is the longest wait between two looks at an agent, and so how late
// an edit of the timeout, or the end of a background command, is noticed.
const idleCheck = time.Minute

// lockedIdle is the timeout, while nobody is attached, of an agent that keeps its own CLI out of the chat.
const lockedIdle = time.Second

// schedulingTools are those with which Claude Code sets itself to work later,
// and for how long that may hold. The timer is in its process.
var schedulingTools = map[string]time.Duration{"ScheduleWakeup": time.Hour, "CronCreate": 7 * 24 * time.Hour}

func (r *run) busyUntil(t time.Time) {
	if t.After(r.busyAt) {
		r.busyAt = t
	}
}

// noteWork counts an update as work also outside a turn, as a subagent's in the background is.
func (r *run) noteWork(update protocol.Record) {
	var ahead time.Duration
	if update.Kind == "tool_call" {
		ahead = schedulingTools[gjson.GetBytes(update.Msg, "params.update._meta.claudeCode.toolName").Str]
	}
	r.busyUntil(time.Now().Add(ahead))
}

// awaitEnd returns once the run is to end: it was stopped, its agent died, or it has been idle for too long.
func (c *chat) awaitEnd(r *run) {
	for r.ctx.Err() == nil {
		select {
		case <-time.After(min(c.stopIfIdle(r), idleCheck)):
		case <-r.ctx.Done():
		case <-r.agent.Context().Done():
			return
		}
	}
}

// stopIfIdle returns how long the run will last at least.
func (c *chat) stopIfIdle(r *run) time.Duration {
	cfg, err := c.daemon.config()
	if err != nil || cfg.IdleTimeout == 0 {
		return idleCheck // with a broken configuration the agent could not start again
	}
	c.mu.Lock()
	left := c.idleDelayLocked(r, cfg.IdleTimeout)
	c.mu.Unlock()
	if left > 0 {
		return left
	}
	if len(r.agent.Commands()) > 0 {
		return cfg.IdleTimeout
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if left = c.idleDelayLocked(r, cfg.IdleTimeout); left <= 0 {
		r.stop(nil) // under the lock, so that no turn starts on it
	}
	return left
}

// idleDelayLocked returns the time until the next look at the run, or none once it has been idle for the timeout.
func (c *chat) idleDelayLocked(r *run, timeout time.Duration) time.Duration {
	recheck := timeout
	if w := c.watchLocked(); w != nil && w.Locks() {
		recheck = min(timeout, lockedIdle)
		if len(c.subscribers) == 0 && c.log.State.LastPrompt != "" {
			timeout = recheck
		}
	}
	if c.turn != nil || len(c.questions) > 0 || r.users > 0 || c.driver.checking {
		return recheck
	}
	return min(time.Until(r.busyAt.Add(timeout)), recheck)
}

func (d *Daemon) commands(*call, protocol.Empty) (map[string][]string, error) {
	commands := map[string][]string{}
	for _, c := range d.chats.loaded() {
		c.mu.Lock()
		r, usable := c.run, c.run.usable()
		c.mu.Unlock()
		if usable {
			commands[c.id] = r.agent.Commands()
		}
	}
	return commands, nil
}
