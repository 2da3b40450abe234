package chat

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"baton/daemon/durable"
	"baton/daemon/internal/agent"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

// Create makes a chat and starts its agent. With a parent it is a fork, and with an
// agent's session it adopts that. Nothing of it stays unless it succeeds.
func Create(call *Call, host *Host, about bundle.Chat, parent *Parent) (*Chat, error) {
	c := newChat(host, about.ID)
	c.meta.Chat = about
	if err := c.servers.take(call); err != nil {
		return nil, err
	}
	open := c.Runner.resume
	if parent != nil {
		open = func(r *run, p agent.SessionParams) (agent.Session, error) { return c.Runner.fork(r, p, parent) }
	} else if about.AgentSessionID != "" {
		open = c.Runner.adopt
	}
	if _, err := c.create(call.Context(), open); err != nil {
		return nil, err
	}
	c.servers.noteIgnored(call)
	return c, nil
}

// CreateForUI makes a chat of a session that the agent's own UI has open. It starts no agent.
func CreateForUI(ctx context.Context, host *Host, about bundle.Chat) (*Chat, error) {
	c := newChat(host, about.ID)
	c.meta.Chat = about
	return c.create(ctx, nil)
}

func (c *Chat) create(ctx context.Context, open opener) (*Chat, error) {
	if err := c.establish(ctx, open); err != nil {
		c.Retire()
		return nil, errors.Join(err, os.RemoveAll(c.dir))
	}
	return c, nil
}

// establish starts a new chat's agent, unless open is nil. The meta is written
// last: a folder without one is not a chat.
func (c *Chat) establish(ctx context.Context, open opener) (err error) {
	if c.log, err = chatlog.Create(c.dir); err != nil {
		return err
	}
	c.note(chatlog.Mux(protocol.KindCreated, created{c.meta.Harness}))
	if open != nil {
		if err := c.launch(ctx, open); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := errors.Join(c.log.Flush(), durable.SyncPath(filepath.Dir(c.dir))); err != nil {
		return err
	}
	c.listed = true
	return metaFormat.Save(filepath.Join(c.dir, metaFile), c.meta)
}

func (c *Chat) launch(ctx context.Context, open opener) error {
	c.mu.Lock()
	run := c.Runner.launchLocked(open)
	c.mu.Unlock()
	select {
	case <-run.started:
		return run.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// MissingFolder says that cwd cannot be a chat's folder.
func MissingFolder(cwd string) *protocol.Error {
	return protocol.Invalidf("cwd must be the absolute path of an existing folder, and %.300q is not", cwd).
		With(protocol.ErrorData{Reason: protocol.ReasonCwdMissing})
}

// A Parent is a chat at the moment of a fork.
type Parent struct {
	About   bundle.Chat
	History chatlog.View
}

// AsParent returns the chat as it is now.
func (c *Chat) AsParent(ctx context.Context) (*Parent, error) {
	c.Memory.catchUpToShow(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	return &Parent{c.meta.Chat, c.log.View()}, c.mutableLocked()
}

// NoteFork logs that the chat has a new child.
func (c *Chat) NoteFork(childID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.mutableLocked() == nil {
		c.home.Warn("cannot log a fork", c.appendLocked(chatlog.Mux(protocol.KindForkChild, forkChild{childID})))
	}
}

// inherit copies a parent's conversation.
func (c *Chat) inherit(history chatlog.View, from forked) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for e, err := range history.After(0) {
		if err == nil && inConversation(e) {
			err = c.appendLocked(protocol.Record{At: e.At, Dir: e.Dir, Kind: e.Kind, Msg: []byte(e.Msg("").Raw)})
		}
		if err != nil {
			return err
		}
	}
	c.meta.ArrivedAt = c.log.State.LastSeq // so a turn that is running stays the parent's
	if err := c.turns.endOrphanedLocked(); err != nil {
		return err
	}
	return c.appendLocked(chatlog.Mux(protocol.KindForked, from))
}

func inConversation(e chatlog.Entry) bool {
	return e.Dir == protocol.DirIn && chatlog.Displayable(e.Kind) ||
		e.Is(protocol.KindUserMessage) || e.Is(protocol.KindTurnStarted) || e.Is(protocol.KindTurnResult)
}
