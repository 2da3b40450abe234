package client

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"sync"

	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// feedBuffer bounds the bytes that a feed holds for its reader. A reader that
// is further behind is served from the daemon's log.
const feedBuffer = 1 << 20

// A Feed delivers a chat's events in order, each once, however slowly it is
// read. One goroutine may read it. A client has at most one feed of a chat.
type Feed struct {
	// AttachResult holds the chat and the page of events that the feed goes on from.
	protocol.AttachResult

	client *Client
	kinds  protocol.Kinds
	stop   func()
	last   int64 // the seq that the reader has seen
	wake   wait.Bell

	mu     sync.Mutex
	heard  [][]byte // events of any chat, not yet decoded
	size   int
	behind bool // events were dropped, here or by the daemon
}

// Follow attaches to a chat. The params choose the first page, which is the
// newest unless AfterSeq is set, and the kinds of event.
func (c *Client) Follow(ctx context.Context, params protocol.EventsParams) (*Feed, error) {
	f := &Feed{client: c, kinds: params.Kinds, wake: wait.NewBell()}
	f.stop = c.Listen(f.hear)
	var err error
	f.AttachResult, err = protocol.Attach.Call(ctx, c, protocol.AttachParams{EventsParams: params, EventStream: true})
	if err != nil {
		f.stop()
		return nil, err
	}
	f.last = f.LastSeq
	if params.AfterSeq != nil && f.HasMore {
		f.last = *params.AfterSeq
		if len(f.Events) > 0 {
			f.last = f.Events[len(f.Events)-1].Seq
		}
		f.setBehind()
	}
	return f, nil
}

func (f *Feed) hear(m jsonrpc.Message) {
	if m.Method != protocol.NotifyEvent && m.Method != protocol.NotifyLagged {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.behind = f.behind || m.Method == protocol.NotifyLagged || f.size > feedBuffer
	if !f.behind {
		f.heard = append(f.heard, bytes.Clone(m.Body))
		f.size += len(m.Body)
	}
	f.wake.Ring()
}

// Next waits for events, and returns one or more.
func (f *Feed) Next(ctx context.Context) ([]protocol.Event, error) {
	for {
		// Read first: what arrived before the connection ended is still delivered.
		ended := f.client.conn.Err()
		events, err := f.take(ctx)
		switch {
		case len(events) > 0:
			f.last = events[len(events)-1].Seq
			return events, nil
		case err != nil:
			return nil, err
		case ended != nil:
			return nil, ended
		}
		select {
		case <-f.wake:
		case <-f.client.conn.Context().Done():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Seq is how far in the log the reader has got.
func (f *Feed) Seq() int64 { return f.last }

// Head returns the seq of the newest event of the feed's kinds, or 0. A reader
// that has reached it has seen all that happened before the call. Any goroutine
// may call it.
func (f *Feed) Head(ctx context.Context) (int64, error) {
	page, err := protocol.Events.Call(ctx, f.client, protocol.EventsParams{
		SessionID: f.Session.SessionID, BeforeSeq: new(int64(math.MaxInt64)), Limit: new(1), Kinds: f.kinds,
	})
	if len(page.Events) == 0 {
		return 0, err
	}
	return page.Events[0].Seq, nil
}

// take returns the next events that are to be had without waiting for the chat.
func (f *Feed) take(ctx context.Context) ([]protocol.Event, error) {
	f.mu.Lock()
	heard, behind := f.heard, f.behind
	f.heard, f.size, f.behind = nil, 0, false
	f.mu.Unlock()

	if behind {
		page, err := protocol.Events.Call(ctx, f.client, protocol.EventsParams{
			SessionID: f.Session.SessionID, AfterSeq: &f.last, MaxBytes: feedBuffer, Kinds: f.kinds,
		})
		if err != nil || page.HasMore {
			f.setBehind()
		}
		return page.Events, err
	}
	events := make([]protocol.Event, 0, len(heard))
	for _, text := range heard {
		var e protocol.Event
		if err := json.Unmarshal(text, &e); err != nil {
			return nil, err
		}
		if e.SessionID == f.Session.SessionID && e.Seq > f.last {
			events = append(events, e)
		}
	}
	return events, nil
}

func (f *Feed) setBehind() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.behind = true
}

// Stop ends the feed. The daemon goes on sending the chat's events until
// [protocol.Detach] is called or the client is closed.
func (f *Feed) Stop() { f.stop() }
