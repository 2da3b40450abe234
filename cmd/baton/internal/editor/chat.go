package editor

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"baton/client"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// The calls to an editor.
const (
	requestPermission = "session/request_permission"
	elicit            = "elicitation/create"
)

// cancelGrace lets an editor's cancel of the turn overtake its dismissal of the
// turn's question. An agent that heard only the second would take it for a no, and work on.
const cancelGrace = time.Second

// A reply is an editor's answer to either call.
type reply struct {
	Outcome protocol.PermissionOutcome `json:"outcome"`
	Action  string                     `json:"action"`
	Content json.RawMessage            `json:"content"`
}

func (r reply) dismissed() bool { return r.Outcome.Outcome == "cancelled" || r.Action == "cancel" }

func (r reply) answer() protocol.PermissionAnswer {
	switch {
	case r.Action == "decline":
		return protocol.PermissionAnswer{OptionID: protocol.OptionSkip}
	case r.Action != "accept":
		return protocol.PermissionAnswer{OptionID: r.Outcome.OptionID}
	case gjson.ParseBytes(r.Content).IsObject():
		return protocol.PermissionAnswer{Answers: r.Content}
	}
	return protocol.PermissionAnswer{Answers: json.RawMessage("{}")}
}

// A chat tells the editor what happens in one of the daemon's chats.
type chat struct {
	bridge      *bridge
	editor      *jsonrpc.Conn
	ref         json.RawMessage // names the chat as the editor does
	feed        *client.Feed
	ctx         context.Context // ends with stop
	start, stop func()

	prompts atomic.Int32 // the editor's own, under way
	// questions withdraws each open request from the editor. Only run uses it.
	questions map[string]context.CancelFunc

	mu       sync.Mutex
	told     int64          // the last seq that the editor was sent
	advanced wait.Broadcast // when told changes
}

func newChat(b *bridge, editor *jsonrpc.Conn, id string, feed *client.Feed) *chat {
	c := &chat{bridge: b, editor: editor, feed: feed, questions: map[string]context.CancelFunc{}}
	c.ref, _ = json.Marshal(protocol.SessionRef{SessionID: id}) // a string always encodes
	c.ctx, c.stop = context.WithCancel(b.ctx)
	context.AfterFunc(c.ctx, feed.Stop)
	c.start = sync.OnceFunc(func() { b.tasks.Go(c.run) })
	return c
}

func (c *chat) run() {
	ctx := c.ctx
	for _, request := range c.feed.Session.Pending {
		c.ask(ctx, request)
	}
	for events := c.feed.Events; ; {
		for _, e := range events {
			c.tell(ctx, e)
		}
		c.advance(c.feed.Seq())
		var err error
		if events, err = c.feed.Next(ctx); err != nil {
			if ctx.Err() == nil {
				c.bridge.fail(err)
			}
			return
		}
	}
}

func (c *chat) tell(ctx context.Context, e protocol.Event) {
	if e.Dir == protocol.DirIn && gjson.GetBytes(e.Msg, "method").Str == protocol.NotifyUpdate &&
		!strings.HasSuffix(e.Kind, ".replay") {
		c.update(ctx, json.RawMessage(gjson.GetBytes(e.Msg, "params").Raw))
	}
	if e.Dir != protocol.DirMux {
		return
	}
	switch text := gjson.GetBytes(e.Msg, "text").Str; e.Kind {
	case protocol.KindUserMessage:
		if c.prompts.Load() == 0 { // typed elsewhere
			c.say(ctx, "user_message_chunk", text)
		}
	case protocol.KindNotice:
		c.notice(ctx, text)
	case protocol.KindTransferred:
		c.notice(ctx, "this chat has moved to another machine.")
	case protocol.KindPermissionRequest:
		var request protocol.PermissionRequest
		if json.Unmarshal(e.Msg, &request) == nil {
			c.ask(ctx, request)
		}
	case protocol.KindPermissionDecision:
		id := gjson.GetBytes(e.Msg, "permissionId").Str
		if withdraw, ok := c.questions[id]; ok {
			withdraw()
			delete(c.questions, id)
		}
	}
}

func (c *chat) update(ctx context.Context, params json.RawMessage) {
	_ = c.editor.Notify(ctx, protocol.NotifyUpdate, merge(params, c.ref)) // fails only once Serve is ending
}

// notice speaks in the agent's place, since ACP gives nobody else a voice.
func (c *chat) notice(ctx context.Context, text string) {
	c.say(ctx, "agent_message_chunk", "\n\nBaton: "+text+"\n\n")
}

func (c *chat) say(ctx context.Context, kind, text string) {
	params := gjson.AppendJSONString([]byte(`{"update":{"sessionUpdate":"`+kind+`","content":{"type":"text","text":`), text)
	c.update(ctx, append(params, "}}}"...))
}

// ask puts a permission request or a form to the editor. If that brings no answer, the
// request stays open for any other client.
func (c *chat) ask(ctx context.Context, request protocol.PermissionRequest) {
	if _, asked := c.questions[request.PermissionID]; asked {
		return
	}
	ctx, c.questions[request.PermissionID] = context.WithCancel(ctx)
	method, params, elsewhere := requestPermission, request.Request, "Answer in `baton attach "+c.feed.Session.Name+"`."
	if request.Elicitation != nil && c.bridge.forms.Load() {
		method, params = elicit, request.Elicitation
	} else if request.Elicitation != nil {
		c.notice(ctx, "this editor can only skip the agent's questions. "+elsewhere)
	}
	answer, withdraw, err := c.editor.Ask(ctx, method, merge(params, c.ref))
	if err != nil {
		return
	}
	c.bridge.tasks.Go(func() {
		var reply reply
		err := answer(ctx, &reply)
		if errors.Is(err, context.Canceled) { // it was settled elsewhere
			withdraw()
		}
		if err == nil && reply.dismissed() && !wait.For(ctx, cancelGrace) {
			return // the turn was cancelled, which settled the request
		}
		if err == nil {
			given := reply.answer()
			given.SessionID, given.PermissionID = c.feed.Session.SessionID, request.PermissionID
			_, err = protocol.PermissionRespond.Call(ctx, c.bridge.daemon, given)
		}
		// Cancelling a turn cancels its request in the daemon too, so that answer may come late.
		if err != nil && ctx.Err() == nil && !reply.dismissed() {
			c.notice(ctx, err.Error()+". "+elsewhere)
		}
	})
}

func (c *chat) advance(seq int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.told = seq
	c.advanced.Signal()
}

// catchUp waits until the editor has been sent all that has happened so far.
func (c *chat) catchUp(ctx context.Context) {
	head, _ := c.feed.Head(ctx) // without it there is no more to wait for
	for {
		c.mu.Lock()
		told, advanced := c.told, c.advanced.Next()
		c.mu.Unlock()
		if told >= head {
			return
		}
		select {
		case <-advanced:
		case <-c.ctx.Done():
			return
		}
	}
}
