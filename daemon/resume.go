package daemon

import (
	"errors"

	"baton/daemon/agent"
	"baton/daemon/agentstore"
	"baton/daemon/chatlog"
	"baton/daemon/config"
	"baton/daemon/protocol"
)

// maxLoadCrashes is how often an agent may die or hang on its own memory of a
// chat before the chat goes on without it.
const maxLoadCrashes = 2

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
	var lost error
	switch {
	case p.SessionID == "":
	case !r.hello.CanLoad():
		lost = errors.New("it cannot load a chat")
	case crashes >= maxLoadCrashes:
		lost = errors.New("it keeps failing on it")
	default:
		session, err := c.load(r, p, dropReplay)
		if err == nil || protocol.Code(err) == 0 || agent.SignedOut(err) {
			return session, err
		}
		lost = r.agent.Explain(err)
	}
	return c.rehydrate(r, p, lost)
}

// openFrom makes a call during which the agent may replay a history.
func (c *chat) openFrom(
	r *run, m protocol.Method[agent.SessionParams, agent.Session], p agent.SessionParams, replay replayMode,
) (agent.Session, error) {
	set := func(replay replayMode) {
		c.mu.Lock()
		defer c.mu.Unlock()
		r.replay = replay
	}
	set(replay)
	defer set(notLoading)
	return startupCall(c, r, m, p)
}

func (c *chat) load(r *run, p agent.SessionParams, replay replayMode) (agent.Session, error) {
	session, err := c.openFrom(r, agent.Load, p, replay)
	session.SessionID = p.SessionID
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		c.loadCrashes = 0
		return session, c.appendLocked(resumed(protocol.ResumedExact))
	}
	if protocol.Code(err) == 0 && r.stopped() == nil {
		c.loadCrashes++
	}
	return session, err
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
	var held []string
	for _, p := range c.log.State.Queue {
		if c.promises[p.PromptID] == nil {
			held = append(held, p.PromptID)
		}
	}
	if store, _ := c.daemon.storeOf(h); store == nil || len(held) == 0 {
		return nil
	}
	return []protocol.Record{holdRecord("", held), heldNotice(c.meta.Name)}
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

// storeFor is storeOf for a chat, whose harness may have left the configuration.
func (d *Daemon) storeFor(harness, family string) (agentstore.Store, error) {
	cfg, err := d.config()
	if err != nil {
		return nil, err
	}
	h := cfg.Harnesses[harness]
	h.Family = family
	return d.storeOf(h)
}
