package jsonrpc

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"regexp"
	"runtime/debug"
	"sync"

	"github.com/sourcegraph/jsonrpc2"

	"baton/daemon/protocol"
)

// A Handler serves one request. Its context ends when the peer hangs up. An
// error with no [*protocol.Error] in its chain is sent as [protocol.CodeInternal].
type Handler func(ctx context.Context, r *Request) (result any, err error)

// A Request is a call being served.
type Request struct {
	Conn   *Conn
	Method string
	ID     json.RawMessage // nil in a notification
	Params json.RawMessage

	page     []byte
	yield    func()
	deferred []func()
	ctx      context.Context // nil unless it can be cancelled
	cancel   context.CancelCauseFunc
}

// embeddedStruct matches the Go names that encoding/json puts in a member's path.
var embeddedStruct = regexp.MustCompile(`\b[A-Z]\w*\.`)

// Decode fills v from the params and the page.
func (r *Request) Decode(v any) error {
	err := decodeBody(r.Params, r.page, v)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return protocol.Errorf(protocol.CodeInvalidParams, "%s: %q cannot be a JSON %s",
			r.Method, embeddedStruct.ReplaceAllString(wrong.Field, ""), wrong.Value)
	} else if err != nil {
		return errors.Join(protocol.Errorf(protocol.CodeInvalidParams, "%s: bad params", r.Method), err)
	}
	return nil
}

// Yield lets the next request of an [Options.Ordered] method start.
func (r *Request) Yield() {
	if r.yield != nil {
		r.yield()
	}
}

// Defer runs f once the reply is in line to be sent.
func (r *Request) Defer(f func()) { r.deferred = append(r.deferred, f) }

// maxLinedUp bounds the bytes of the [Options.Ordered] requests that have not yielded.
const maxLinedUp = 16 << 20

func (c *Conn) dispatch(r *Request, id jsonrpc2.ID) {
	if !c.slots.TryAcquire(1) {
		c.reject(Message{ID: r.ID}, protocol.Errorf(protocol.CodeRefused, "more than %d requests at once: wait for replies", c.options.MaxRequests))
		return
	}
	var before chan struct{}
	if c.options.Ordered != nil && c.options.Ordered(r.Method) {
		// Waiting here stops the reading, and so slows the peer to our pace.
		size := min(int64(len(r.Params)+len(r.page)), maxLinedUp)
		if c.linedUp.Acquire(c.open, size) != nil {
			return // the connection is over
		}
		turn := make(chan struct{})
		before, c.lastOrdered = c.lastOrdered, turn
		r.yield = sync.OnceFunc(func() {
			c.linedUp.Release(size)
			close(turn)
		})
	}
	untrack := c.track(r, id)
	c.handlers.Go(func() {
		defer c.slots.Release(1)
		defer untrack()
		if before != nil {
			<-before
		}
		result, err := c.handle(r)
		r.Yield()
		r.Params, r.page = nil, nil // the reply may have to wait for a slow reader
		if r.ID != nil {
			c.reply(id, result, err)
		}
		for _, f := range r.deferred {
			f()
		}
	})
}

func (c *Conn) handle(r *Request) (result any, err error) {
	defer func() {
		if p := recover(); p != nil {
			slog.Error("handler panicked", "method", r.Method, "panic", p, "stack", string(debug.Stack()))
			err = protocol.Errorf(protocol.CodeInternal, "%s failed on a bug in baton: see its log", r.Method)
		}
	}()
	if r.Cancelled() {
		return nil, errCancelled
	}
	if result, err = c.options.Handle(c.serving, r); errors.Is(err, context.Canceled) && r.Cancelled() {
		err = errCancelled
	}
	return result, err
}

func (c *Conn) reply(id jsonrpc2.ID, result any, err error) {
	response, body := &jsonrpc2.Response{ID: id, Result: &standIn}, Body{}
	if err == nil {
		body, err = EncodeBody(result)
	}
	if err != nil {
		response.Result, body = nil, Body{}
		response.Error = &jsonrpc2.Error{Code: protocol.CodeInternal, Message: err.Error()}
		if e, ok := errors.AsType[*protocol.Error](err); ok {
			response.Error.Code = int64(e.Code)
			if e.Data != nil {
				response.Error.Data = &e.Data
			}
		}
	}
	// This fails only if the connection has ended, and then nobody is listening.
	_ = c.send(c.open, body, func() error { return c.rpc.SendResponse(c.open, response) })
}

// Serve makes f serve the method in mux.
func Serve[P, R any](mux Mux, m protocol.Method[P, R], f func(context.Context, P) (R, error)) {
	ServeRequest(mux, m, func(ctx context.Context, _ *Request, params P) (R, error) { return f(ctx, params) })
}

// ServeRequest is Serve for a function that needs the request itself.
func ServeRequest[P, R any](mux Mux, m protocol.Method[P, R], f func(context.Context, *Request, P) (R, error)) {
	mux[string(m)] = func(ctx context.Context, r *Request) (any, error) {
		var params P
		if err := r.Decode(&params); err != nil {
			return nil, err
		}
		return f(ctx, r, params)
	}
}

// A Mux picks a handler by method name.
type Mux map[string]Handler

// Handle is a [Handler].
func (mux Mux) Handle(ctx context.Context, r *Request) (any, error) {
	if handle, ok := mux[r.Method]; ok {
		return handle(ctx, r)
	}
	return nil, protocol.Errorf(protocol.CodeUnknownMethod, "unknown method %q", r.Method)
}
