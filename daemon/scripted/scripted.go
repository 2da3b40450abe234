package scripted

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"baton/daemon/internal/agent"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// Run serves ACP until stdin ends, ctx ends, or a directive makes it exit. It
// closes stdin if that can be closed.
func Run(ctx context.Context, stdin io.Reader, stdout io.Writer, env []string) error {
	if agent.Getenv(env, "SCRIPTED_START") == "exit" {
		return errors.New("scripted agent: told to exit at start-up")
	}
	s := &server{env: env, stdio: &stdio{Reader: stdin, w: stdout}, chats: map[string]*chat{}, exit: make(chan error, 1)}
	conn := jsonrpc.NewConn(jsonrpc.Lines(s.stdio), jsonrpc.Options{
		Handle:   s.methods().Handle,
		Received: s.received,
		Notified: func(jsonrpc.Message) {},
		Ordered:  func(method string) bool { return method == string(agent.Prompt) },
	})
	var err error
	select {
	case <-conn.Done():
	case <-ctx.Done():
	case err = <-s.exit:
	}
	_ = conn.Close() // never fails
	s.busy.Lock()    // no turn writes to its memory after Run has returned
	defer s.busy.Unlock()
	return err
}

// stdio keeps junk from landing inside a message.
type stdio struct {
	io.Reader
	mu sync.Mutex
	w  io.Writer
}

func (s *stdio) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.w.Write(b)
}

func (s *stdio) Close() error {
	if c, ok := s.Reader.(io.Closer); ok {
		return c.Close()
	}
	return nil
}

type server struct {
	env   []string
	stdio *stdio
	exit  chan error
	busy  sync.RWMutex // read-locked by each turn

	refusedLoad atomic.Bool

	mu    sync.Mutex
	chats map[string]*chat
}

type chat struct {
	id, cwd string
	memory  memory
	servers []agent.MCPServer

	// Guarded by server.mu.
	mode, model, effort string
	cancelled           context.Context // ends when the latest turn is cancelled
	cancel              context.CancelFunc
}

// received runs in the read loop, so a cancel takes effect after the prompt before
// it, and before the answer to a permission request that follows it.
func (s *server) received(m jsonrpc.Message) {
	change := func(f func(*chat)) {
		_, _ = s.change(gjson.GetBytes(m.Body, "sessionId").Str, f) // prompt reports an unknown chat
	}
	switch {
	case m.Method == string(protocol.SessionCancel):
		change(func(c *chat) { c.cancel() })
	case m.Method == string(agent.Prompt) && !gjson.GetBytes(m.Body, "_meta.steer").Bool():
		change((*chat).beginTurn)
	}
}

func (c *chat) beginTurn() { c.cancelled, c.cancel = context.WithCancel(context.Background()) }

func (s *server) methods() jsonrpc.Mux {
	mux := jsonrpc.Mux{"_scripted/echo": func(_ context.Context, r *jsonrpc.Request) (any, error) { return r.Params, nil }}
	jsonrpc.Serve(mux, agent.Initialize, s.initialize)
	jsonrpc.Serve(mux, agent.New, func(_ context.Context, p agent.SessionParams) (agent.Session, error) {
		id := uuid.NewString()
		return s.open(id, p, newMemory(agent.Getenv(s.env, "HOME"), p.Cwd, id))
	})
	jsonrpc.ServeRequest(mux, agent.Load, s.load)
	jsonrpc.ServeRequest(mux, agent.Prompt, s.prompt)
	if outcome := agent.Getenv(s.env, "SCRIPTED_STEER"); outcome != "1" {
		jsonrpc.Serve(mux, agent.Steer, func(context.Context, agent.SteerParams) (agent.SteerResult, error) {
			return agent.SteerResult{Outcome: outcome}, nil
		})
	}
	jsonrpc.Serve(mux, protocol.SessionSetMode, func(_ context.Context, p protocol.ModeParams) (json.RawMessage, error) {
		if p.ModeID != "default" && p.ModeID != "bypass" {
			return nil, protocol.Errorf(protocol.CodeInvalidParams, "no mode %q", p.ModeID)
		}
		_, err := s.change(p.SessionID, func(c *chat) { c.mode = p.ModeID })
		return json.RawMessage("{}"), err
	})
	jsonrpc.Serve(mux, protocol.SessionSetModel, func(_ context.Context, p protocol.ModelParams) (json.RawMessage, error) {
		if p.ModelID != "small" && p.ModelID != "large" {
			return nil, protocol.Errorf(protocol.CodeInvalidParams, "no model %q", p.ModelID)
		}
		_, err := s.change(p.SessionID, func(c *chat) { c.model = p.ModelID })
		return json.RawMessage("{}"), err
	})
	jsonrpc.Serve(mux, protocol.SessionSetOption, func(_ context.Context, p protocol.OptionParams) (json.RawMessage, error) {
		var effort string
		if p.ConfigID != "effort" || json.Unmarshal(p.Value, &effort) != nil {
			return nil, protocol.Errorf(protocol.CodeInvalidParams, "no option %q with the value %s", p.ConfigID, p.Value)
		}
		c, err := s.change(p.SessionID, func(c *chat) { c.effort = effort })
		return fmt.Appendf(nil, `{"configOptions":%s}`, c.controls().ConfigOptions), err
	})
	return mux
}

func (s *server) initialize(ctx context.Context, _ protocol.InitializeParams) (agent.Greeting, error) {
	if agent.Getenv(s.env, "SCRIPTED_START") == "hang" {
		fmt.Fprintln(s.stdio, "Press Enter to accept the terms")
		<-ctx.Done()
		return agent.Greeting{}, ctx.Err()
	}
	return agent.Greeting{ProtocolVersion: agent.Version, Hello: agent.Hello{
		AgentInfo:    json.RawMessage(`{"name":"scripted","title":"Baton's scripted agent","version":"1"}`),
		Capabilities: fmt.Appendf(nil, `{"loadSession":%t,"promptCapabilities":{"image":true}}`, agent.Getenv(s.env, "SCRIPTED_LOAD") != "unsupported"),
		Meta:         fmt.Appendf(nil, `{"steering":{"supported":%t}}`, agent.Getenv(s.env, "SCRIPTED_STEER") != ""),
	}}, nil
}

func (s *server) open(id string, p agent.SessionParams, m memory) (agent.Session, error) {
	if agent.Getenv(s.env, "SCRIPTED_START") == "signed-out" {
		return agent.Session{}, protocol.Errorf(protocol.CodeRefused, "Authentication required")
	}
	mode := cmp.Or(agent.Getenv(s.env, "SCRIPTED_MODE"), "default")
	c := &chat{id: id, cwd: p.Cwd, memory: m, servers: p.MCPServers, mode: mode, model: "small", effort: "low"}
	c.beginTurn()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.chats[id] = c
	return agent.Session{SessionID: id, Controls: c.controls()}, nil
}

func (s *server) load(ctx context.Context, r *jsonrpc.Request, p agent.SessionParams) (agent.Session, error) {
	m, found := findMemory(agent.Getenv(s.env, "HOME"), p.Cwd, p.SessionID)
	switch how := agent.Getenv(s.env, "SCRIPTED_LOAD"); {
	case how == "exit":
		return agent.Session{}, s.die(ctx, r.Conn, "told to exit on load")
	case how == "error" || how == "error-once" && !s.refusedLoad.Swap(true):
		return agent.Session{}, protocol.Errorf(protocol.CodeInternal, "The database is locked")
	case how == "fail" || how == "unsupported" || !found:
		return agent.Session{}, protocol.Errorf(protocol.CodeNotFound, "Resource not found: %s", p.SessionID)
	}
	session, err := s.open(p.SessionID, p, m)
	if err != nil {
		return session, err
	}
	return session, m.each(func(m message) error {
		if m.Role == "user" {
			return sendUpdate(ctx, r.Conn, p.SessionID, chunk("user_message_chunk", m.Content))
		}
		return sendUpdate(ctx, r.Conn, p.SessionID, chunk("agent_message_chunk", m.Content))
	})
}

// die ends Run with an error, and leaves the current request unanswered.
func (s *server) die(ctx context.Context, conn *jsonrpc.Conn, why string) error {
	_ = conn.Flush(ctx) // exits either way
	select {
	case s.exit <- errors.New("scripted agent: " + why):
	default:
	}
	<-conn.Context().Done()
	return conn.Err()
}

// change runs f on a chat, and returns a copy of the result.
func (s *server) change(id string, f func(*chat)) (chat, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c, ok := s.chats[id]
	if !ok {
		return chat{}, protocol.Errorf(protocol.CodeNotFound, "Session not found: %s", id)
	}
	f(c)
	return *c, nil
}

func (c *chat) controls() agent.Controls {
	return agent.Controls{
		Modes: fmt.Appendf(nil,
			`{"currentModeId":%q,"availableModes":[{"id":"default","name":"Default"},{"id":"bypass","name":"Bypass"}]}`, c.mode),
		Models: fmt.Appendf(nil,
			`{"currentModelId":%q,"availableModels":[{"modelId":"small","name":"Small"},{"modelId":"large","name":"Large"}]}`, c.model),
		ConfigOptions: fmt.Appendf(nil, `[{"id":"effort","name":"Effort","category":"thought_level","type":"select","currentValue":%q,`+
			`"options":[{"value":"low","name":"Low"},{"value":"high","name":"High"}]}]`, c.effort),
	}
}
