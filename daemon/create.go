package daemon

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/google/uuid"

	"baton/daemon/durable"
	"baton/daemon/internal/agent"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

func (d *Daemon) newChat(r *call, p protocol.NewParams) (result protocol.SessionResult, err error) {
	top, inner := p.NewOptions, p.Meta.Acpmux
	if preset := cmp.Or(inner.Preset, top.Preset); preset != "" {
		return result, invalid("there is no preset %.80q, since Baton has none: name a harness, a model and a policy instead", preset)
	}
	cfg, err := d.config()
	if err != nil {
		return result, err
	}
	m := meta{Chat: bundle.Chat{
		Name: cmp.Or(inner.Name, top.Name), Harness: cmp.Or(inner.Harness, top.Harness, cfg.DefaultHarness), Cwd: p.Cwd,
		RemoteOrigin: r.client.remote.Load(),
	}}
	if m.Policy, err = cmp.Or(inner.Policy, top.Policy).Canonical(); err != nil {
		return result, err
	}
	if d.widens(m.Policy, m.Harness) {
		if err := r.client.requirePerson("start a chat with a wider policy than the default"); err != nil {
			return result, err
		}
	}
	h := cfg.Harnesses[m.Harness]
	if model := cmp.Or(inner.Model, top.Model, h.Model); model != "" {
		m.set(agent.CategoryModel, mustJSON(model))
	}
	if effort := cmp.Or(inner.Effort, top.Effort, h.Effort); effort != "" {
		m.set(agent.CategoryEffort, mustJSON(effort))
	}
	c, err := d.create(r, m, m.Cwd, (*chat).resume)
	if err != nil {
		return result, err
	}
	return c.sessionResult(), nil
}

func (c *chat) fork(r *call, p protocol.ForkParams) (protocol.SessionResult, error) {
	c.catchUpToShow(r.ctx())
	c.mu.Lock()
	parent, history, err := c.meta, c.log.View(), c.mutableLocked()
	c.mu.Unlock()
	if err != nil {
		return protocol.SessionResult{}, err
	}
	m := meta{Chat: parent.Chat}
	m.Cwd, m.Name = cmp.Or(p.Cwd, parent.Cwd), cmp.Or(p.Meta.Acpmux.Name, p.Name)
	if m.Name == r.sessionKey() && p.SessionID == "" {
		m.Name = "" // it named the parent
	}
	m.ParentID, m.ForkSeq = c.id, &history.LastSeq
	m.AgentSessionID, m.Epoch = "", 0
	if !r.client.isPerson() {
		c.daemon.narrow(&m.Chat)
	}
	m.moveFrom(parent.Cwd)
	child, err := c.daemon.create(r, m, parent.Name+"-fork", func(child *chat, run *run, p agent.SessionParams) (agent.Session, error) {
		if err := child.inherit(history, forked{c.id, history.LastSeq}); err != nil {
			return agent.Session{}, err
		}
		p.SessionID = parent.AgentSessionID
		if run.hello.CanFork() {
			if session, ok := child.forkMemory(run, p); ok {
				return session, nil
			}
		}
		return child.rehydrate(run, p, nil)
	})
	if err != nil {
		return protocol.SessionResult{}, err
	}
	c.mu.Lock()
	if c.mutableLocked() == nil {
		c.daemon.warn("cannot log a fork", c.appendLocked(chatlog.Mux(protocol.KindForkChild, forkChild{child.id})))
	}
	c.mu.Unlock()
	return child.sessionResult(), nil
}

// moveFrom notes that the model knows the chat in another folder, until it is told.
func (m *meta) moveFrom(cwd string) {
	m.MovedFrom = cmp.Or(m.MovedFrom, cwd)
	if m.MovedFrom == m.Cwd {
		m.MovedFrom = ""
	}
}

// inherit copies a parent's conversation.
func (c *chat) inherit(history chatlog.View, from forked) error {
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
	return cmp.Or(c.endOrphanedTurnLocked(), c.appendLocked(chatlog.Mux(protocol.KindForked, from)))
}

func inConversation(e chatlog.Entry) bool {
	return e.Dir == protocol.DirIn && chatlog.Displayable(e.Kind) ||
		e.Is(protocol.KindUserMessage) || e.Is(protocol.KindTurnStarted) || e.Is(protocol.KindTurnResult)
}

// create makes a chat and starts its agent. Nobody sees the chat unless that succeeds.
func (d *Daemon) create(
	r *call, m meta, suggestedName string, open func(*chat, *run, agent.SessionParams) (agent.Session, error),
) (*chat, error) {
	cfg, err := d.config()
	if err != nil {
		return nil, err
	}
	h, err := cfg.Harness(m.Harness)
	if err != nil {
		return nil, invalid("%v", err)
	}
	if !isFolder(m.Cwd) {
		return nil, missingFolder(m.Cwd)
	}
	m.ID, m.Family, m.CreatedAt, m.Cwd = uuid.Must(uuid.NewV7()).String(), h.Family, time.Now().UnixMilli(), filepath.Clean(m.Cwd)
	name, release, err := d.chats.reserve(m.ID, m.Name, suggestedName)
	if err != nil {
		return nil, err
	}
	defer release()
	c := d.chatAt(m.ID)
	c.meta, c.meta.Name = m, name
	if err := c.establish(r, open); err != nil {
		c.retire()
		return nil, errors.Join(err, os.RemoveAll(c.dir))
	}
	d.chats.add(c, name)
	c.introduce(protocol.KindCreated, r.client)
	return c, nil
}

func missingFolder(cwd string) *protocol.Error {
	return invalid("cwd must be the absolute path of an existing folder, and %.300q is not", cwd).
		With(protocol.ErrorData{Reason: protocol.ReasonCwdMissing})
}

// establish starts a new chat's agent. The meta is written last: a folder
// without one is not a chat.
func (c *chat) establish(r *call, open func(*chat, *run, agent.SessionParams) (agent.Session, error)) (err error) {
	if c.log, err = chatlog.Create(c.dir); err != nil {
		return err
	}
	c.note(chatlog.Mux(protocol.KindCreated, created{c.meta.Harness}))
	c.mu.Lock()
	run := c.launchLocked(func(run *run, p agent.SessionParams) (agent.Session, error) { return open(c, run, p) })
	c.mu.Unlock()
	select {
	case <-run.started:
	case <-r.ctx().Done():
		return r.ctx().Err()
	}
	if run.err != nil {
		return run.err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := errors.Join(c.log.Flush(), durable.SyncPath(filepath.Dir(c.dir))); err != nil {
		return err
	}
	c.listed = true
	return metaFormat.Save(filepath.Join(c.dir, metaFile), c.meta)
}

// introduce announces a chat that has just been listed, and subscribes clients to it.
func (c *chat) introduce(recordKind string, clients ...*client) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cl := range clients {
		c.subscribeLocked(cl)
	}
	c.announceLocked(recordKind, c.log.State.LastSeq)
}
