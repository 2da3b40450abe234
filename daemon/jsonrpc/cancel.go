package jsonrpc

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/sourcegraph/jsonrpc2"
	"github.com/tidwall/gjson"

	"baton/daemon/protocol"
)

var errCancelled = protocol.Errorf(protocol.CodeCancelled, "the request was cancelled")

// Context ends when the peer hangs up. That of an [Options.Cancellable] request
// also ends when the peer cancels it, and once it is answered.
func (r *Request) Context() context.Context {
	if r.ctx != nil {
		return r.ctx
	}
	return r.Conn.Context()
}

// Cancelled reports whether the peer has cancelled the request. A hang-up is no cancel.
func (r *Request) Cancelled() bool { return errors.Is(context.Cause(r.Context()), errCancelled) }

// track lets the peer cancel a request until done is called.
func (c *Conn) track(r *Request, id jsonrpc2.ID) (done func()) {
	if r.ID == nil || c.options.Cancellable == nil || !c.options.Cancellable(r.Method) {
		return func() {}
	}
	r.ctx, r.cancel = context.WithCancelCause(c.serving)
	c.cancellable.Store(id, r)
	return func() {
		c.cancellable.CompareAndDelete(id, r)
		r.cancel(nil)
	}
}

// cancel ignores an id that it does not know, since the answer may be on its way.
func (c *Conn) cancel(params []byte) {
	if id, ok := (Message{ID: []byte(gjson.GetBytes(params, "requestId").Raw)}).rpcID(); ok {
		if r, ok := c.cancellable.Load(id); ok {
			r.(*Request).cancel(errCancelled)
		}
	}
}

// Ask is [Conn.Start] for a request that may become needless. cancel tells the peer so, which still answers.
func (c *Conn) Ask(ctx context.Context, method string, params any) (wait func(context.Context, any) error, cancel func(), err error) {
	id, wait, err := c.start(ctx, method, params)
	return wait, func() {
		_ = c.Notify(c.open, protocol.NotifyCancelRequest, protocol.CancelRequest{RequestID: id.Num}) // fails only if the peer has gone
	}, err
}

// Forward passes a request on to c with these params, and its cancel after it.
func (c *Conn) Forward(r *Request, params any) (result json.RawMessage, err error) {
	if r.ID == nil {
		return nil, c.Notify(r.Context(), r.Method, params)
	}
	wait, cancel, err := c.Ask(r.Context(), r.Method, params)
	if err != nil {
		return nil, err
	}
	r.Yield()
	defer context.AfterFunc(r.Context(), func() {
		if r.Cancelled() {
			cancel()
		}
	})()
	err = wait(r.Conn.Context(), &result)
	return result, err
}
