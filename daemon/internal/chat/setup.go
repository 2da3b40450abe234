package chat

import (
	"context"
	"slices"

	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/setup"
	"baton/daemon/protocol"
)

// preparation runs the set-up command that a chat's order brought. The command stays in the
// meta until it has ended, so one that a restart or a move cuts off begins again.
type preparation struct {
	chat *Chat
	// While the command runs.
	end  context.CancelCauseFunc
	gone chan struct{}
}

// advanceLocked starts the command, if there is one and a prompt could start but for it.
func (p *preparation) advanceLocked() {
	c := p.chat
	if c.meta.Setup == nil || p.end != nil || !c.Queue.freeLocked() {
		return
	}
	var ctx context.Context
	ctx, p.end = context.WithCancelCause(c.home.Ctx)
	p.gone = make(chan struct{})
	s, dir := *c.meta.Setup, c.meta.Cwd
	c.home.Warn("cannot log a note", c.appendLocked(chatlog.Notice("Setting up the folder: %s", s.Command)))
	c.Readers.announceLocked("setup", c.log.State.LastSeq)
	c.home.Tasks.Go(func() { p.run(ctx, s, dir) })
}

func (p *preparation) run(ctx context.Context, s protocol.Setup, dir string) {
	c := p.chat
	report := c.host.Setups.Run(ctx, s, dir, func(text string) { c.note(chatlog.Notice("%s", text)) })
	c.mu.Lock()
	defer c.mu.Unlock()
	p.end(nil)
	p.end = nil
	defer close(p.gone)
	if report != nil {
		c.home.Warn("cannot log a note", c.appendLocked(chatlog.Notice("%s", report[0])))
		if err := p.finishLocked(report); err != nil {
			c.stallLocked(err, func() error {
				c.mu.Lock()
				defer c.mu.Unlock()
				return p.finishLocked(report)
			})
		}
	}
	c.Queue.advanceLocked()
}

// finishLocked lets the queue run, and has the model told how the command ended.
func (p *preparation) finishLocked(report []string) error {
	c := p.chat
	defer c.Readers.announceLocked("setup", c.log.State.LastSeq)
	return c.changeLocked(func(m *meta) {
		m.Setup, m.Hops = nil, slices.Clone(m.Hops)
		if len(m.Hops) > 0 {
			m.Hops[len(m.Hops)-1].Setup = report
		}
	})
}

// cancelLocked stops the command at the person's word, and reports whether there was one.
func (p *preparation) cancelLocked() bool {
	if p.end != nil {
		p.end(setup.ErrStopped)
	}
	return p.end != nil
}

// stop returns once the chat no longer waits for the command. Unless the
// caller has stopped the queue, it begins again.
func (p *preparation) stop() {
	p.chat.mu.Lock()
	end, gone := p.end, p.gone
	p.chat.mu.Unlock()
	if end != nil {
		end(nil)
		<-gone
	}
}

// pendingLocked returns the command that the queue waits for, if any.
func (p *preparation) pendingLocked() string {
	if c := p.chat; c.meta.Setup != nil && !c.log.State.Closed() && c.log.State.Left == nil {
		return c.meta.Setup.Command
	}
	return ""
}
