package jsonrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"sync"
	"time"

	"github.com/sourcegraph/jsonrpc2"
	"golang.org/x/sync/semaphore"

	"baton/daemon/protocol"
)

// A Frame is one message as a [Transport] carries it.
type Frame struct {
	Text []byte // a JSON-RPC object
	Page []byte // nil unless the params or result embed [protocol.Page]
}

func (f Frame) size() int { return len(f.Text) + len(f.Page) }

// A Transport carries frames. One Read and one Write may run at a time, and
// Close ends both.
type Transport interface {
	// Read returns the next frame, whose Text is valid until the next Read.
	// An [*protocol.Error] is sent to the peer, and reading goes on.
	Read() (Frame, error)
	Write([]Frame) error
	Close() error
}

// Options says what a [Conn] does with incoming messages. All are optional.
// Every callback but Handle runs in the read loop and must not wait for the peer.
type Options struct {
	// Handle serves requests, each on a goroutine of its own.
	Handle Handler
	// Ordered names the methods whose requests start in the order of arrival:
	// each when the one before has returned or called [Request.Yield]. Until
	// then it must not wait for the peer, which is not read while many are in line.
	Ordered func(method string) bool
	// Cancellable names the methods whose requests the peer may cancel: see [Request.Context].
	Cancellable func(method string) bool
	// MaxRequests bounds the requests being served; more are refused. Default 4,096.
	MaxRequests int
	// Notified hears notifications in order. Without it they go to Handle.
	Notified func(Message)
	// Received and Sent see every message before anything else does.
	Received, Sent func(Message)
	// Junk gets what is not JSON-RPC. Without it the peer is sent an error.
	Junk func(text []byte)
}

// A Conn is one JSON-RPC connection, on which both ends may call and serve.
// Its methods are safe for concurrent use.
type Conn struct {
	transport Transport
	options   Options
	rpc       *jsonrpc2.Conn
	out       outbox

	// serving ends when the peer hangs up. open ends later, after the last replies.
	serving, open  context.Context
	hangUp, shut   context.CancelCauseFunc
	done           chan struct{}
	handlers       sync.WaitGroup
	slots, linedUp *semaphore.Weighted // for the requests being served, and the bytes of those in line
	lastOrdered    chan struct{}       // owned by the read loop
	cancellable    sync.Map            // a *Request being served, by its id

	sending sync.Mutex // ties body to the message that jsonrpc2 is writing
	body    Body

	mu      sync.Mutex
	lastID  uint64
	replies map[jsonrpc2.ID]*reply
}

// A reply is what the read loop keeps from jsonrpc2 and hands to the caller.
type reply struct {
	wantsPage  bool
	body, page []byte
	err        *protocol.Error
}

// lingerTime is how long a peer that hung up has to read its last replies.
const lingerTime = 2 * time.Second

// NewConn starts a connection. It owns t from here on.
func NewConn(t Transport, options Options) *Conn {
	options.MaxRequests = cmp.Or(options.MaxRequests, 4096)
	if options.Handle == nil {
		options.Handle = Mux(nil).Handle
	}
	c := &Conn{transport: t, options: options, done: make(chan struct{}), replies: map[jsonrpc2.ID]*reply{}}
	c.open, c.shut = context.WithCancelCause(context.Background())
	c.serving, c.hangUp = context.WithCancelCause(c.open)
	c.slots, c.linedUp = semaphore.NewWeighted(int64(options.MaxRequests)), semaphore.NewWeighted(maxLinedUp)
	c.out.write, c.out.failed = t.Write, c.fail
	c.sending.Lock() // holds back the first reply until rpc is set
	defer c.sending.Unlock()
	c.rpc = jsonrpc2.NewConn(context.Background(), stream{c}, nil, jsonrpc2.SetLogger(log.New(io.Discard, "", 0)))
	return c
}

// Call sends a request and decodes the reply into result, which may be nil.
// Unless the error is an [*protocol.Error], the call may or may not have run.
func (c *Conn) Call(ctx context.Context, method string, params, result any) error {
	wait, err := c.Start(ctx, method, params)
	if err != nil {
		return err
	}
	return wait(ctx, result)
}

// Start sends a request, ahead of whatever is sent after Start returns. The
// caller must call wait once, which does the rest of [Conn.Call].
func (c *Conn) Start(ctx context.Context, method string, params any) (wait func(ctx context.Context, result any) error, err error) {
	_, wait, err = c.start(ctx, method, params)
	return wait, err
}

func (c *Conn) start(ctx context.Context, method string, params any) (jsonrpc2.ID, func(context.Context, any) error, error) {
	r := &reply{wantsPage: method == string(protocol.TransferRead)}
	c.mu.Lock()
	c.lastID++
	id := jsonrpc2.ID{Num: c.lastID}
	c.replies[id] = r
	c.mu.Unlock()

	var call jsonrpc2.Waiter
	body, err := EncodeBody(params)
	if err == nil {
		err = c.send(ctx, body, func() (err error) {
			if params != nil {
				params = standIn
			}
			call, err = c.rpc.DispatchCall(ctx, method, params, jsonrpc2.PickID(id))
			return err
		})
	}
	if err != nil {
		c.takeReply(id)
		return id, nil, err
	}
	return id, func(ctx context.Context, result any) error {
		switch err := call.Wait(ctx, nil); {
		case err != nil:
			c.takeReply(id)
			return c.explain(err)
		case r.err != nil:
			return r.err
		case result == nil:
			return nil
		}
		if err := decodeBody(r.body, r.page, result); err != nil {
			return fmt.Errorf("unexpected reply to %s: %w", method, err)
		}
		return nil
	}, nil
}

func (c *Conn) takeReply(id jsonrpc2.ID) *reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.replies[id]
	delete(c.replies, id)
	return r
}

// Notify sends a notification. It waits while the peer is far behind.
func (c *Conn) Notify(ctx context.Context, method string, params any) error {
	body, err := encodeBody(params)
	if err != nil {
		return err
	}
	return c.send(ctx, Body{}, func() error {
		c.push(Frame{Text: Notification(method, body)})
		return nil
	})
}

// TryNotify sends the text of a [Notification], unless the peer is far behind.
// It never waits, and text must not change afterwards.
func (c *Conn) TryNotify(text []byte) bool {
	if c.out.full() {
		return false
	}
	c.push(Frame{Text: text})
	return true
}

// Flush waits until everything sent so far has been written to the transport.
func (c *Conn) Flush(ctx context.Context) error {
	return c.out.waitBelow(ctx, 1)
}

// send waits for room, then lets write put a message with this body in the outbox.
func (c *Conn) send(ctx context.Context, body Body, write func() error) error {
	if err := c.out.waitBelow(ctx, outboxLimit); err != nil {
		return err
	}
	if c.open.Err() != nil {
		return c.Err()
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	c.body = body
	return c.explain(write())
}

func (c *Conn) push(f Frame) {
	if c.options.Sent != nil {
		m, _ := parseMessage(f.Text) // we wrote it
		c.options.Sent(m)
	}
	c.out.push(f)
}

func (c *Conn) explain(err error) error {
	if errors.Is(err, jsonrpc2.ErrClosed) {
		return c.Err()
	}
	return err
}

// Context ends when the peer hangs up or the connection is closed.
func (c *Conn) Context() context.Context { return c.serving }

// Done is closed once the connection has ended and its handlers have returned.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err says why the connection ended, and is nil before. It wraps [protocol.ErrClosed].
func (c *Conn) Err() error { return context.Cause(c.serving) }

// Close ends the connection at once and drops what is unsent. It does not wait
// for handlers, so they may call it.
func (c *Conn) Close() error {
	c.fail(io.EOF)
	return nil
}

func (c *Conn) fail(cause error) {
	c.shut(closedBy(cause))
	_ = c.transport.Close() // may be the second time; the cause is already kept
}

func closedBy(cause error) error {
	if errors.Is(cause, io.EOF) {
		return protocol.ErrClosed
	}
	// Not %w: an *protocol.Error in the chain would read as the answer to a call.
	return fmt.Errorf("%w: %s", protocol.ErrClosed, cause.Error())
}

// finish runs when reading ends. A peer that only closed its writing side
// still gets the replies that are ready in time.
func (c *Conn) finish(cause error) {
	c.hangUp(closedBy(cause))
	linger := time.AfterFunc(lingerTime, func() { c.fail(cause) })
	go func() {
		c.handlers.Wait()
		_ = c.Flush(c.open) // ends early only if the connection failed
		linger.Stop()
		c.fail(cause)
		close(c.done)
	}()
	<-c.open.Done()
}
