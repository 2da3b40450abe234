package daemon

import (
	"context"
	"errors"
	"regexp"
	"time"

	"baton/daemon/config"
	"baton/daemon/internal/agent"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const (
	// maxLoadCrashes is how often an agent may die or hang on a damaged memory
	// before the chat goes on without it.
	maxLoadCrashes = 2
	// A load that the agent refuses is tried this often before the queue is held.
	loadTries = 3
	loadPause = 200 * time.Millisecond
)

// What the person is told.
const (
	lostMemory = "The agent lost its own memory of this chat: %v. With the next prompt it gets the end of the transcript instead."
	heldQueue  = "The queue is held. Run it with `baton queue %s resume`."
)

// resume is the [opener] of a chat that exists. It prefers the agent's own memory.
func (c *chat) resume(r *run, p agent.SessionParams) (agent.Session, error) {
	c.mu.Lock()
	crashes := c.loadCrashes
	c.mu.Unlock()
	w := c.daemon.watchOf(r.harness, p.SessionID, p.Cwd)
	switch {
	case p.SessionID == "":
		return c.rehydrate(r, p, nil)
	case !r.hello.CanLoad():
		return c.rehydrate(r, p, errors.New("it cannot load a chat"))
	case crashes >= maxLoadCrashes && (w == nil || isSpoiled(r.ctx, w)):
		return c.rehydrate(r, p, errors.New("it keeps failing on it"))
	}
	for try := 1; ; try++ {
		session, err := c.load(r, p)
		switch {
		case err == nil, protocol.Code(err) == 0, agent.SignedOut(err):
			return session, err
		case saysNotFound(r, w, err), try == loadTries && w != nil && isSpoiled(r.ctx, w):
			return c.rehydrate(r, p, r.agent.Explain(err))
		case try == loadTries, !wait.For(r.ctx, time.Duration(try)*loadPause):
			return session, err
		}
	}
}

// notFound matches the words of agents that do not use ACP's code for it.
var notFound = regexp.MustCompile(`(?i)(session|thread)( \S+)? not found|no rollout found|invalid session identifier|no previous sessions`)

// saysNotFound takes the agent's word that it has no such chat, unless the store
// cannot be read: agents report that in the same way.
func saysNotFound(r *run, w *agentstore.Watch, err error) bool {
	if protocol.Code(err) != protocol.CodeNotFound && !notFound.MatchString(r.agent.Explain(err).Error()) {
		return false
	} else if w == nil {
		return true
	}
	_, unreadable := w.Condition(r.ctx)
	return unreadable == nil
}

// isSpoiled reports whether the transcript is missing or damaged.
func isSpoiled(ctx context.Context, w *agentstore.Watch) bool {
	condition, err := w.Condition(ctx)
	return err == nil && condition != ""
}

// openFrom makes a call during which the agent may replay a history. With no
// replay to take it, it is dropped.
func (c *chat) openFrom(
	r *run, m protocol.Method[agent.SessionParams, agent.Session], p agent.SessionParams, history *replay,
) (agent.Session, error) {
	set := func(loading bool, history *replay) {
		c.mu.Lock()
		defer c.mu.Unlock()
		r.loading, r.replay = loading, history
	}
	set(true, history)
	defer set(false, nil)
	return startupCall(c, r, m, p)
}

// load has the agent open its own memory, and logs the turns in it that the log lacks.
func (c *chat) load(r *run, p agent.SessionParams) (agent.Session, error) {
	w := c.daemon.watchOf(r.harness, p.SessionID, p.Cwd)
	if err := c.awaitAlone(r.ctx, w); err != nil {
		return agent.Session{}, err
	}
	history, err := c.expectReplay(w)
	if err != nil {
		return agent.Session{}, err
	}
	store, _ := c.daemon.storeOf(r.harness) // without one there is nothing to shelter
	restore, err := agentstore.Shelter(store, agentstore.Chat{ID: p.SessionID, Cwd: p.Cwd})
	if err != nil {
		return agent.Session{}, err
	}
	session, err := c.openFrom(r, agent.Load, p, history)
	c.daemon.warn("cannot put an agent's side files back", restore())
	session.SessionID = p.SessionID
	var records []protocol.Record
	if err == nil && history != nil {
		records, err = history.end(w)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		if protocol.Code(err) == 0 && r.stopped() == nil {
			c.loadCrashes++
		}
		return session, err
	}
	if c.continuing && history != nil && history.found {
		records = append(records, c.holdOvertakenLocked()...)
	}
	c.loadCrashes = 0
	if err := c.appendLocked(append(records, resumed(protocol.ResumedExact))...); err != nil {
		return session, err
	}
	if history != nil {
		if err := c.log.Flush(); err != nil { // before anything says that the turns were read
			return session, err
		}
	}
	c.markPresentLocked(w)
	return session, c.changeLocked(func(m *meta) { m.Unread = false })
}

// forkMemory has the agent copy its memory of the chat's parent.
func (c *chat) forkMemory(r *run, p agent.SessionParams) (session agent.Session, ok bool) {
	session, err := c.openFrom(r, agent.Fork, p, nil)
	if err != nil || session.SessionID == "" {
		return session, false
	}
	c.note(resumed(protocol.ResumedFork))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.markPresentLocked(c.daemon.watchOf(r.harness, session.SessionID, p.Cwd))
	return session, true
}

// expectReplay returns nil if the log is known to have every turn.
func (c *chat) expectReplay(w *agentstore.Watch) (*replay, error) {
	c.mu.Lock()
	m, mark, log, empty := c.meta, c.markLocked(), c.log.View(), c.log.State.LastPrompt == ""
	c.mu.Unlock()
	unread := empty || m.Unread
	if !unread && w != nil {
		_, others, err := w.Since(*mark, 0)
		unread = others || err != nil
	}
	if !unread {
		return nil, nil
	}
	return newReplay(log, m.Family)
}

// rehydrate opens a new session, which is owed the transcript if there is one.
// lost says why the old one would not do.
func (c *chat) rehydrate(r *run, p agent.SessionParams, lost error) (agent.Session, error) {
	p.SessionID = ""
	session, err := startupCall(c, r, agent.New, p)
	if err == nil && session.SessionID == "" {
		err = errors.New("the agent's answer to session/new has no sessionId")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	state := &c.log.State
	c.loadCrashes = 0
	if err == nil {
		c.markPresentLocked(c.daemon.watchOf(r.harness, session.SessionID, p.Cwd))
	}
	if err != nil || state.LastPrompt == "" && state.Turns == 0 {
		return session, err
	}
	var records []protocol.Record
	if lost != nil && state.Answered {
		records = append(records, chatlog.Mux(protocol.KindResumeFailed, resumeFailed{lost.Error()}), notice(lostMemory, lost))
		records = append(records, c.holdInheritedLocked(r.harness)...)
	}
	if err := c.changeLocked(func(m *meta) { m.Preamble = true }); err != nil {
		return session, err
	}
	return session, c.commitLocked(append(records, resumed(protocol.ResumedRehydrate))...)
}

// holdInheritedLocked returns the records that hold what was queued for an agent
// that still remembered. A prompt whose sender is here to read the notice runs,
// and so does the queue of an agent whose memory never travels.
func (c *chat) holdInheritedLocked(h config.Harness) []protocol.Record {
	held := c.inheritedLocked()
	if store, _ := c.daemon.storeOf(h); store == nil || len(held) == 0 {
		return nil
	}
	return []protocol.Record{holdRecord("", held), heldNotice(c.meta.Name)}
}

// inheritedLocked returns the queued prompts for which no sender waits.
func (c *chat) inheritedLocked() (ids []string) {
	for _, p := range c.log.State.Queue {
		if c.promises[p.PromptID] == nil {
			ids = append(ids, p.PromptID)
		}
	}
	return ids
}

func heldNotice(name string) protocol.Record { return notice(heldQueue, name) }

// storeOf returns where a harness's agent keeps its memory, or nil if that is unknown.
func (d *Daemon) storeOf(h config.Harness) (agentstore.Store, error) {
	store, err := agentstore.Open(h.Family, h.Argv, d.agentEnv(h))
	if errors.Is(err, agentstore.ErrNoStore) {
		return nil, nil
	}
	return store, err
}

// storeFor is storeOf for a chat.
func (d *Daemon) storeFor(harness, family string) (agentstore.Store, error) {
	h, err := d.harnessOf(harness, family)
	if err != nil {
		return nil, err
	}
	return d.storeOf(h)
}

// harnessOf returns a chat's harness, which may have left the configuration.
func (d *Daemon) harnessOf(name, family string) (config.Harness, error) {
	cfg, err := d.config()
	if err != nil {
		return config.Harness{}, err
	}
	h := cfg.Harnesses[name]
	h.Family = family
	return h, nil
}
