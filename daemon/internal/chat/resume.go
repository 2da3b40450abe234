package chat

import (
	"context"
	"errors"
	"regexp"
	"time"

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
	LostMemory = "The agent lost its own memory of this chat: %v. With the next prompt it gets the end of the transcript instead."
	HeldQueue  = "The queue is held. Run it with `baton queue %s resume`."
)

// resume is the [opener] of a chat that exists. It prefers the agent's own memory.
func (rn *Runner) resume(r *run, p agent.SessionParams) (agent.Session, error) {
	w := rn.chat.harnesses.WatchOf(r.harness, memoryOf(p))
	switch {
	case p.SessionID == "":
		return rn.rehydrate(r, p, nil)
	case !r.hello.CanLoad():
		return rn.rehydrate(r, p, errors.New("it cannot load a chat"))
	case rn.loadCrashes >= maxLoadCrashes && (w == nil || isSpoiled(r.ctx, w)):
		return rn.rehydrate(r, p, errors.New("it keeps failing on it"))
	}
	for try := 1; ; try++ {
		session, err := rn.load(r, p)
		switch {
		case err == nil, protocol.Code(err) == 0, agent.SignedOut(err):
			return session, err
		case saysNotFound(r, w, err), try == loadTries && w != nil && isSpoiled(r.ctx, w):
			return rn.rehydrate(r, p, r.agent.Explain(err))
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

// openFrom makes a call during which the agent may replay its history. That goes to
// history, or is dropped if history is nil.
func (rn *Runner) openFrom(
	r *run, m protocol.Method[agent.SessionParams, agent.Session], p agent.SessionParams, history *replay,
) (agent.Session, error) {
	set := func(loading bool, history *replay) {
		rn.chat.mu.Lock()
		defer rn.chat.mu.Unlock()
		r.loading, r.replay = loading, history
	}
	set(true, history)
	defer set(false, nil)
	return startupCall(r, m, p)
}

// load has the agent open its own memory, and logs the turns in it that the log lacks.
func (rn *Runner) load(r *run, p agent.SessionParams) (agent.Session, error) {
	c := rn.chat
	w := c.harnesses.WatchOf(r.harness, memoryOf(p))
	if err := c.Memory.awaitAlone(r.ctx, w); err != nil {
		return agent.Session{}, err
	}
	history, err := rn.expectReplay(w)
	if err != nil {
		return agent.Session{}, err
	}
	store, _ := c.harnesses.StoreOf(r.harness) // without one there is nothing to shelter
	restore, err := agentstore.Shelter(store, memoryOf(p))
	if err != nil {
		return agent.Session{}, err
	}
	session, err := rn.openFrom(r, agent.Load, p, history)
	c.home.Warn("cannot put an agent's side files back", restore())
	session.SessionID = p.SessionID
	var records []protocol.Record
	if err == nil && history != nil {
		records, err = history.end(w)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		if protocol.Code(err) == 0 && r.stopped() == nil {
			rn.loadCrashes++
		}
		return session, err
	}
	if c.Queue.continuing && history != nil && history.found { // those turns may have finished or undone the cut one
		records = append(records, c.Queue.holdInheritedLocked("The cut turn waits after all, because the chat has gone on in the agent's own CLI. ")...)
	}
	rn.loadCrashes = 0
	if err := c.appendLocked(append(records, resumed(protocol.ResumedExact))...); err != nil {
		return session, err
	}
	if history != nil {
		if err := c.log.Flush(); err != nil { // before anything says that the turns were read
			return session, err
		}
	}
	c.Memory.markPresentLocked(w)
	return session, c.changeLocked(func(m *meta) { m.Unread = false })
}

// expectReplay returns nil if the log is known to have every turn.
func (rn *Runner) expectReplay(w *agentstore.Watch) (*replay, error) {
	rn.chat.mu.Lock()
	m, mark, log, empty := rn.chat.meta, rn.chat.Memory.markLocked(), rn.chat.log.View(), rn.chat.log.State.LastPrompt == ""
	rn.chat.mu.Unlock()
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

// rehydrate opens a new session, whose first prompt will come with the end of the
// transcript. lost says why the old session would not do.
func (rn *Runner) rehydrate(r *run, p agent.SessionParams, lost error) (agent.Session, error) {
	c := rn.chat
	p.SessionID = ""
	session, err := startupCall(r, agent.New, p)
	if err == nil && session.SessionID == "" {
		err = errors.New("the agent's answer to session/new has no sessionId")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	state := &c.log.State
	rn.loadCrashes = 0
	if err == nil {
		c.Memory.markPresentLocked(c.harnesses.WatchOf(r.harness, agentstore.Chat{ID: session.SessionID, Cwd: p.Cwd}))
	}
	if err != nil || state.LastPrompt == "" && state.Turns == 0 {
		return session, err
	}
	var records []protocol.Record
	if lost != nil && state.Answered {
		records = append(records, chatlog.Mux(protocol.KindResumeFailed, resumeFailed{lost.Error()}), chatlog.Notice(LostMemory, lost))
		// The queue was written for an agent that remembers, unless its memory never travels.
		if store, _ := c.harnesses.StoreOf(r.harness); store != nil {
			records = append(records, c.Queue.holdInheritedLocked("")...)
		}
	}
	if err := c.changeLocked(func(m *meta) { m.Preamble = true }); err != nil {
		return session, err
	}
	return session, c.commitLocked(append(records, resumed(protocol.ResumedRehydrate))...)
}

func memoryOf(p agent.SessionParams) agentstore.Chat {
	return agentstore.Chat{ID: p.SessionID, Cwd: p.Cwd}
}

// adopt is the [opener] of a chat that was begun in the agent's own CLI.
func (rn *Runner) adopt(r *run, p agent.SessionParams) (agent.Session, error) {
	if err := rn.chat.harnesses.CheckAdoptable(r.ctx, r.harness, memoryOf(p)); err != nil {
		return agent.Session{}, err
	}
	if !r.hello.CanLoad() {
		return agent.Session{}, protocol.Invalidf("harness %q cannot load a chat, so none can be adopted", rn.chat.About().Harness)
	}
	return rn.load(r, p)
}

// fork copies a parent's conversation and, if the agent can, its memory of it.
func (rn *Runner) fork(r *run, p agent.SessionParams, parent *Parent) (agent.Session, error) {
	c := rn.chat
	if err := c.inherit(parent.History, forked{parent.About.ID, parent.History.LastSeq}); err != nil {
		return agent.Session{}, err
	}
	if !r.hello.CanFork() {
		return rn.rehydrate(r, p, nil)
	}
	p.SessionID = parent.About.AgentSessionID
	session, err := rn.openFrom(r, agent.Fork, p, nil)
	if p.SessionID = session.SessionID; err != nil || p.SessionID == "" {
		return rn.rehydrate(r, p, nil)
	}
	c.note(resumed(protocol.ResumedFork))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Memory.markPresentLocked(c.harnesses.WatchOf(r.harness, memoryOf(p)))
	return session, nil
}
