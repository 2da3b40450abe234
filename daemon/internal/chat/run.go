package chat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"baton/daemon/config"
	"baton/daemon/internal/agent"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/chatlog"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// A Runner starts and ends a chat's agent, and keeps its settings.
type Runner struct {
	chat        *Chat
	run         *run
	died        bool // the last run ended by itself
	loadCrashes int  // runs in a row that died loading the agent's memory; only a starting run uses it
}

// errStopped means that the daemon ended an agent on purpose.
var errStopped = errors.New("the agent was stopped")

// A run is one life of a chat's agent. A chat has at most one.
type run struct {
	ctx     context.Context // ends when the agent is to stop
	stop    context.CancelCauseFunc
	started chan struct{} // closed once it is ready, or gone
	gone    chan struct{} // closed once its processes are gone and its turn has ended

	startTimeout time.Duration

	// Set before started is closed.
	agent   *agent.Agent
	harness config.Harness
	hello   agent.Hello
	err     error

	// Guarded by the chat's mutex.
	ready   bool
	offers  bool      // its agent has the offer tool
	worked  bool      // a turn has started on it
	loading bool      // its updates are a replay of the history
	replay  *replay   // takes them, if the log may lack any
	users   int       // calls that rely on it outside a turn
	busyAt  time.Time // when it last worked, or will again by itself
}

// An opener gives a new run its session.
type opener func(*run, agent.SessionParams) (agent.Session, error)

// usable reports whether a turn may start. It is false for no run.
func (r *run) usable() bool {
	return r != nil && r.ready && r.ctx.Err() == nil && r.agent.Err() == nil
}

// stopped returns why the daemon is ending the run, if it is.
func (r *run) stopped() error {
	if cause := context.Cause(r.ctx); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return errStopped
}

func (rn *Runner) launchLocked(open opener) *run {
	r := &run{started: make(chan struct{}), gone: make(chan struct{}), startTimeout: rn.chat.harnesses.StartTimeout}
	r.ctx, r.stop = context.WithCancelCause(rn.chat.home.Ctx)
	rn.run, rn.died = r, false
	rn.chat.log.KeepOpen()
	rn.chat.home.Tasks.Go(func() { rn.supervise(r, open) })
	return r
}

// supervise sees a run through: its start, its life, and what its end means for the queue.
func (rn *Runner) supervise(r *run, open opener) {
	c := rn.chat
	defer r.stop(nil)
	r.err = rn.start(r, open)
	if r.err == nil {
		c.mu.Lock()
		r.ready, r.busyAt = true, time.Now()
		c.Queue.advanceLocked()
		c.mu.Unlock()
		close(r.started)
		rn.awaitEnd(r)
	} else {
		defer close(r.started)
	}
	died := !errors.Is(r.stopped(), errStopped)
	var cut []string
	if r.agent != nil {
		cut = r.agent.Commands()
		if r.err != nil && died {
			r.err = r.agent.Explain(r.err)
		}
		c.Memory.killIfStale(r)
		r.agent.Stop()
	}
	failure := r.err
	if failure == nil && died {
		failure = cmp.Or(r.stopped(), r.agent.Explain(protocol.ErrClosed))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.turns.current; t != nil {
		c.mu.Unlock()
		<-t.done
		c.mu.Lock()
	}
	rn.run, rn.died = nil, died
	if r.worked && len(cut) > 0 && c.mutableLocked() == nil {
		rn.noteCutLocked(cut)
	}
	// An agent that died before its first turn would die again at each start.
	if died && !r.worked && c.mutableLocked() == nil {
		c.Queue.failLocked(failure)
	}
	c.Queue.advanceLocked()
	if rn.run == nil {
		c.home.Warn("cannot flush a chat's log", c.log.Rest())
	}
	close(r.gone)
}

// stop returns once the chat's agent and its set-up command are gone. Unless
// the caller has stopped the queue, another may start.
func (rn *Runner) stop() {
	rn.chat.preparation.stop()
	rn.chat.mu.Lock()
	r := rn.run
	rn.chat.mu.Unlock()
	if r != nil {
		r.stop(nil)
		<-r.gone
	}
}

// acquire returns the chat's agent and its session id, and starts it if need be.
// After a success the caller must call [Runner.release].
func (rn *Runner) acquire(ctx context.Context) (*run, string, error) {
	for {
		rn.chat.mu.Lock()
		err := cmp.Or(rn.chat.mutableLocked(), rn.chat.home.Ctx.Err())
		if err == nil && rn.chat.loan != nil && rn.chat.turns.current == nil {
			err = lentError(rn.chat.meta.Name)
		}
		if err == nil && rn.run == nil {
			rn.launchLocked(rn.resume)
		}
		r, usable, id := rn.run, rn.run.usable(), rn.chat.meta.AgentSessionID
		if err == nil && usable {
			r.users++
		}
		if err != nil || usable {
			rn.chat.mu.Unlock()
			return r, id, err
		}
		next := r.started
		if r.ready {
			next = r.gone
		}
		rn.chat.mu.Unlock()
		select {
		case <-next:
		case <-ctx.Done():
			return nil, "", ctx.Err()
		}
		if r.err != nil {
			return nil, "", r.err
		}
	}
}

func (rn *Runner) release(r *run) {
	rn.chat.mu.Lock()
	defer rn.chat.mu.Unlock()
	r.users--
	r.busyUntil(time.Now())
}

func (rn *Runner) start(r *run, open opener) error {
	c := rn.chat
	c.home.Warn("cannot tell where an agent works", c.Memory.followAgent())
	m := c.About()
	cfg, err := c.harnesses.Config()
	if err != nil {
		return err
	}
	if r.harness, err = cfg.Harness(m.Harness); err != nil {
		return err
	}
	cwd, err := filepath.EvalSymlinks(m.Cwd)
	if err != nil {
		return fmt.Errorf("the chat's folder is gone: %w", err)
	}
	store, _ := c.harnesses.StoreOf(r.harness) // without one there is nothing to refresh
	c.home.Warn("cannot refresh an agent's memory", agentstore.Refresh(store, agentstore.Chat{ID: m.AgentSessionID, Cwd: cwd}))
	traffic, questions := &recorder{chat: c, run: r}, jsonrpc.Mux{}
	jsonrpc.ServeRequest(questions, agent.RequestPermission, c.Permissions.ask)
	jsonrpc.ServeRequest(questions, agent.Elicit, c.Permissions.elicit)
	r.agent, err = c.harnesses.StartFor(r.ctx, c.id, r.harness, cwd, agent.Hooks{
		Received: traffic.received, Drained: traffic.flush, Sent: traffic.sent, Handle: questions.Handle,
	})
	if err != nil {
		return err
	}
	greeting, err := startupCall(r, agent.Initialize, c.harnesses.Greeting())
	if err := cmp.Or(err, greeting.Check()); err != nil {
		return err
	}
	r.hello = greeting.Hello
	session, err := open(r, agent.SessionParams{SessionID: m.AgentSessionID, Cwd: cwd, MCPServers: c.toolServers(cfg, r)})
	if err != nil {
		return err
	}
	return rn.restoreSettings(r, session)
}

// startupCall calls a starting agent, which has a limited time to answer.
func startupCall[P, R any](r *run, m protocol.Method[P, R], params P) (R, error) {
	ctx, cancel := context.WithTimeout(r.ctx, r.startTimeout)
	defer cancel()
	return m.Call(ctx, r.agent, params)
}

// noteCutLocked tells the person, and later the model, which commands ended with the agent.
func (rn *Runner) noteCutLocked(commands []string) {
	c := rn.chat
	err := c.changeLocked(func(m *meta) { m.CutCommands = slices.Concat(m.CutCommands, commands) })
	c.home.Warn("cannot note the commands that were cut", errors.Join(err,
		c.appendLocked(chatlog.Notice("The agent was ended while these commands of its own ran: %s.", strings.Join(commands, ", ")))))
}
