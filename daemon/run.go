package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"baton/daemon/config"
	"baton/daemon/internal/agent"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/chatlog"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// errStopped means that the daemon ended an agent on purpose.
var errStopped = errors.New("the agent was stopped")

// A run is one life of a chat's agent. A chat has at most one.
type run struct {
	ctx     context.Context // ends when the agent is to stop
	stop    context.CancelCauseFunc
	started chan struct{} // closed once it is ready, or gone
	gone    chan struct{} // closed once its processes are gone and its turn has ended

	// Set before started is closed.
	agent   *agent.Agent
	harness config.Harness
	hello   agent.Hello
	err     error

	// Guarded by the chat's mutex.
	ready   bool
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

func (c *chat) launchLocked(open opener) *run {
	r := &run{started: make(chan struct{}), gone: make(chan struct{})}
	r.ctx, r.stop = context.WithCancelCause(c.daemon.ctx)
	c.run, c.died = r, false
	c.log.KeepOpen()
	c.daemon.tasks.Go(func() { c.supervise(r, open) })
	return r
}

// supervise sees a run through: its start, its life, and what its end means for the queue.
func (c *chat) supervise(r *run, open opener) {
	defer r.stop(nil)
	r.err = c.start(r, open)
	if r.err == nil {
		c.mu.Lock()
		r.ready, r.busyAt = true, time.Now()
		c.advanceLocked()
		c.mu.Unlock()
		close(r.started)
		c.awaitEnd(r)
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
		c.killIfStale(r)
		r.agent.Stop()
	}
	failure := r.err
	if failure == nil && died {
		failure = cmp.Or(r.stopped(), r.agent.Explain(protocol.ErrClosed))
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.turn; t != nil {
		c.mu.Unlock()
		<-t.done
		c.mu.Lock()
	}
	c.run, c.died = nil, died
	if r.worked && len(cut) > 0 && c.mutableLocked() == nil {
		c.noteCutLocked(cut)
	}
	// Another start would end the same way, and so on for ever.
	if died && !r.worked && c.mutableLocked() == nil {
		c.failQueueLocked(failure)
	}
	c.advanceLocked()
	if c.run == nil {
		c.daemon.warn("cannot flush a chat's log", c.log.Rest())
	}
	close(r.gone)
}

// stopAgent returns once the chat's agent is gone. Unless the caller has
// stopped the queue, another may start.
func (c *chat) stopAgent() {
	c.mu.Lock()
	r := c.run
	c.mu.Unlock()
	if r != nil {
		r.stop(nil)
		<-r.gone
	}
}

// readyAgent returns the chat's agent and its session id, and starts it if need be.
// After a success the caller must call [chat.release].
func (c *chat) readyAgent(ctx context.Context) (*run, string, error) {
	for {
		c.mu.Lock()
		err := cmp.Or(c.mutableLocked(), c.daemon.ctx.Err())
		if err == nil && c.run == nil {
			c.launchLocked(c.resume)
		}
		r, usable, id := c.run, c.run.usable(), c.meta.AgentSessionID
		if err == nil && usable {
			r.users++
		}
		if err != nil || usable {
			c.mu.Unlock()
			return r, id, err
		}
		next := r.started
		if r.ready {
			next = r.gone
		}
		c.mu.Unlock()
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

func (c *chat) release(r *run) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r.users--
	r.busyUntil(time.Now())
}

// noteUpdateLocked follows what an agent sends once it is ready.
func (c *chat) noteUpdateLocked(r *run, record protocol.Record) {
	if chatlog.Displayable(record.Kind) {
		r.noteWork(record)
		c.noteAnsweringLocked()
	}
	c.noteSettingsLocked(record)
}

func (c *chat) start(r *run, open opener) error {
	c.daemon.warn("cannot tell where an agent works", c.followAgent())
	d, m := c.daemon, c.about()
	cfg, err := d.config()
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
	store, _ := d.storeOf(r.harness) // without one there is nothing to refresh
	d.warn("cannot refresh an agent's memory", agentstore.Refresh(store, agentstore.Chat{ID: m.AgentSessionID, Cwd: cwd}))
	traffic, questions := &recorder{chat: c, run: r}, jsonrpc.Mux{}
	jsonrpc.ServeRequest(questions, agent.RequestPermission, c.ask)
	governed, err := d.governed(r.ctx, r.harness, cwd)
	if err != nil {
		return err
	}
	r.agent, err = d.startAgent(governed, cwd, agent.Hooks{
		Received: traffic.received, Drained: traffic.flush, Sent: traffic.sent, Handle: questions.Handle,
	})
	if err != nil {
		return err
	}
	greeting, err := startupCall(c, r, agent.Initialize, d.greeting())
	if err := cmp.Or(err, greeting.Check()); err != nil {
		return err
	}
	r.hello = greeting.Hello
	session, err := open(r, agent.SessionParams{SessionID: m.AgentSessionID, Cwd: cwd, MCPServers: c.toolServers(r.harness, m)})
	if err != nil {
		return err
	}
	return c.restoreSettings(r, session)
}

func (d *Daemon) startAgent(h config.Harness, cwd string, hooks agent.Hooks) (*agent.Agent, error) {
	launch := d.options.Launch
	if launch == nil {
		launch = agent.Exec
	}
	env := append(d.agentEnv(h), "PWD="+cwd, d.agentMark())
	return agent.Start(launch, agent.Command{Argv: h.Argv, Env: env, Dir: cwd, Lock: d.agentsLock}, hooks)
}

func (d *Daemon) greeting() protocol.InitializeParams {
	return protocol.InitializeParams{
		ProtocolVersion: agent.Version, ClientCapabilities: []byte("{}"),
		ClientInfo: protocol.Program{Name: "baton", Version: cmp.Or(d.options.Version, "dev")},
	}
}

func (d *Daemon) agentEnv(h config.Harness) []string {
	return h.Environ(agentstore.CleanEnv(d.options.Env))
}

// startupCall calls a starting agent, which has a limited time to answer.
func startupCall[P, R any](c *chat, r *run, m protocol.Method[P, R], params P) (R, error) {
	ctx, cancel := context.WithTimeout(r.ctx, c.daemon.options.Timeouts.AgentStart)
	defer cancel()
	return m.Call(ctx, r.agent, params)
}

// toolServers returns the MCP server through which the agent offers chats.
func (c *chat) toolServers(h config.Harness, m meta) []agent.MCPServer {
	o := c.daemon.options
	if agent.Getenv(o.Env, "ACPMUX_OFFER_TOOLS") != "1" || agent.Getenv(c.daemon.agentEnv(h), "ACPMUX_AGENT_TOOLS") == "0" ||
		o.Executable == "" || m.RemoteOrigin || slices.Contains(h.Argv, "--strict-mcp-config") {
		return []agent.MCPServer{}
	}
	return []agent.MCPServer{{
		Name: "cmux-sessions", Command: o.Executable, Args: []string{"offer-mcp"},
		Env: []agent.EnvVar{{Name: "ACPMUX_OFFER_SESSION", Value: c.id}, {Name: "ACPMUX_SOCKET", Value: o.Socket}},
	}}
}
