// Package editor lets an editor use the daemon as its ACP agent.
//
// The daemon speaks ACP already, so requests pass through as they are. What it
// never does is call its client; this package turns a chat's permission
// requests and forms into the calls that an editor expects.
package editor

import (
	"context"
	"encoding/json"
	"io"
	"sync"
	"sync/atomic"

	"github.com/tidwall/gjson"

	"baton/client"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// A bridge joins one editor to one daemon.
type bridge struct {
	ctx      context.Context // ends with Serve
	fail     context.CancelCauseFunc
	daemon   *client.Client
	defaults protocol.NewOptions
	tasks    sync.WaitGroup
	forms    atomic.Bool // the editor can show them

	mu    sync.Mutex
	chats map[string]*chat // by id
}

// Serve is an ACP agent on stream until the editor hangs up or the daemon does.
// Chats that the editor starts take defaults, and run on afterwards.
func Serve(ctx context.Context, daemon *client.Client, stream io.ReadWriteCloser, defaults protocol.NewOptions) error {
	b := &bridge{daemon: daemon, defaults: defaults, chats: map[string]*chat{}}
	b.ctx, b.fail = context.WithCancelCause(ctx)
	defer b.fail(nil)
	all := func(string) bool { return true }
	editor := jsonrpc.NewConn(jsonrpc.Lines(stream), jsonrpc.Options{Handle: b.handle, Ordered: all, Cancellable: all})
	defer editor.Close()

	// History comes this way, before the reply to a load. Live updates come from each chat's feed.
	defer daemon.Listen(func(m jsonrpc.Message) {
		if m.Method == protocol.NotifyUpdate && gjson.GetBytes(m.Body, "_meta.acpmux.replay").Bool() {
			_ = editor.Notify(b.ctx, m.Method, json.RawMessage(m.Body)) // fails only once Serve is ending
		}
	})()

	select {
	case <-editor.Done():
		b.fail(nil)
		b.tasks.Wait()
		return nil
	case <-daemon.Conn().Context().Done():
		return daemon.Conn().Err()
	case <-b.ctx.Done():
		return context.Cause(b.ctx)
	}
}

func (b *bridge) handle(ctx context.Context, r *jsonrpc.Request) (any, error) {
	switch r.Method {
	case string(protocol.Initialize):
		b.forms.Store(gjson.GetBytes(r.Params, "clientCapabilities.elicitation.form").IsObject())
		greeting := b.daemon.Greeting()
		greeting.AgentInfo = protocol.Program{Name: "baton", Title: "Baton", Version: b.daemon.Version()}
		return greeting, nil
	case string(protocol.SessionNew):
		defaults, _ := json.Marshal(b.defaults) // strings always encode
		r.Params = merge(defaults, r.Params)
		return b.open(ctx, r)
	case string(protocol.SessionLoad), string(protocol.SessionResume), string(protocol.SessionFork):
		return b.open(ctx, r)
	case string(protocol.SessionPrompt):
		return b.prompt(ctx, r)
	}
	return b.forward(r)
}

// forward passes a request on, in the order in which the editor sent it.
func (b *bridge) forward(r *jsonrpc.Request) (json.RawMessage, error) {
	return b.daemon.Conn().Forward(r, r.Params)
}

// open forwards a request that makes or loads a chat, and follows that chat.
func (b *bridge) open(ctx context.Context, r *jsonrpc.Request) (json.RawMessage, error) {
	result, err := b.forward(r)
	if err != nil {
		return nil, err
	}
	summary := gjson.GetBytes(result, "_meta.acpmux")
	after := summary.Get("lastSeq").Int()
	if r.Method == string(protocol.SessionNew) {
		after = 0 // an agent names its commands as it starts
	}
	c, err := b.follow(ctx, r.Conn, summary.Get("sessionId").Str, &after)
	if err != nil {
		return nil, err
	}
	r.Defer(c.start) // an editor drops updates for a chat that it has not heard of
	return result, nil
}

// prompt forwards a prompt, and answers after the turn's last update.
func (b *bridge) prompt(ctx context.Context, r *jsonrpc.Request) (json.RawMessage, error) {
	c, err := b.follow(ctx, r.Conn, gjson.GetBytes(r.Params, "sessionId").Str, nil)
	if err != nil {
		return nil, err
	}
	c.start()
	c.prompts.Add(1)
	defer c.prompts.Add(-1)
	result, err := b.forward(r)
	c.catchUp(ctx)
	return result, err
}

// follow returns the chat with that id, followed from the seq after, or else from now.
func (b *bridge) follow(ctx context.Context, editor *jsonrpc.Conn, id string, after *int64) (*chat, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c, ok := b.chats[id]; ok && after == nil {
		return c, nil
	} else if ok {
		c.stop() // loading it again has ended its feed in the daemon
	}
	feed, err := b.daemon.Follow(ctx, protocol.EventsParams{
		SessionID: id, AfterSeq: after, Limit: new(1), Kinds: protocol.Kinds{protocol.KindsAll},
	})
	if err != nil {
		return nil, err
	}
	if after == nil {
		feed.Events = nil
	}
	b.chats[id] = newChat(b, editor, id, feed)
	return b.chats[id], nil
}

// merge returns the JSON object base with the members of over in place of its own.
func merge(base, over json.RawMessage) json.RawMessage {
	var members map[string]json.RawMessage
	if json.Unmarshal(base, &members) != nil || json.Unmarshal(over, &members) != nil {
		return over // whoever reads it will say what is wrong
	}
	merged, _ := json.Marshal(members) // they were decoded from JSON
	return merged
}
