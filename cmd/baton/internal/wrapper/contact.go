package wrapper

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"baton/client"
	"baton/client/link"
	"baton/client/move"
	"baton/cmd/baton/internal/fleet"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const (
	redialEvery = time.Second
	// stallTime is how long the person's command waits for a move that cannot go on.
	stallTime = 15 * time.Second
)

// A contact is the wrapper's line to the daemon.
type contact struct {
	fleet   fleet.Fleet
	daemon  *client.Client // nil between connections
	asked   chan protocol.UIEnd
	leaving atomic.Bool // the person's own order is under way
}

// keep has the daemon follow the UI until ctx ends. It starts the daemon
// only once, since the person may stop it on purpose.
func (c *contact) keep(ctx context.Context, ui protocol.UIStartedParams) {
	if c.daemon == nil {
		c.daemon, _ = c.fleet.Home.Open(ctx, c.fleet.Options) // the hook tells the person, if that matters
	}
	if link.Joined(c.fleet.Home) { // so that other machines see the chat
		go func() {
			if l, err := c.fleet.Link(ctx); err == nil {
				l.Close()
			}
		}()
	}
	for {
		if c.daemon != nil {
			c.serve(ctx, ui)
			c.hangUp()
		}
		if !wait.For(ctx, redialEvery) {
			return
		}
		c.daemon, _ = client.Dial(ctx, c.fleet.Home.Daemon.Socket, c.fleet.Options)
	}
}

func (c *contact) hangUp() {
	if c.daemon != nil {
		c.daemon.Close()
		c.daemon = nil
	}
}

// serve does what the daemon asks, for as long as the connection lasts.
func (c *contact) serve(ctx context.Context, ui protocol.UIStartedParams) {
	leaves := make(chan protocol.UILeave, 1)
	defer c.daemon.Listen(func(m jsonrpc.Message) {
		switch m.Method {
		case protocol.NotifyUIEnd:
			offer(c.asked, m.Body)
		case protocol.NotifyUILeave:
			offer(leaves, m.Body)
		}
	})()
	if _, err := protocol.UIStarted.Call(ctx, c.daemon, ui); err != nil {
		return
	}
	for {
		select {
		case leave := <-leaves:
			c.leaving.Store(true)
			err := c.leave(ctx, leave)
			if ctx.Err() != nil {
				return
			}
			c.leaving.Store(false)
			_, _ = protocol.UIStay.Call(ctx, c.daemon, protocol.UIVerdict{Block: stays(err)}) // without a daemon, the hook has failed too
		case <-c.daemon.Conn().Done():
			return
		case <-ctx.Done():
			return
		}
	}
}

// offer passes a notification on, unless one is waiting.
func offer[T any](to chan<- T, params json.RawMessage) {
	var v T
	if json.Unmarshal(params, &v) == nil {
		select {
		case to <- v:
		default:
		}
	}
}

// leave orders the move, and returns why it failed. One that goes well ends the UI, and with it ctx.
func (c *contact) leave(ctx context.Context, leave protocol.UILeave) error {
	l, err := c.fleet.Link(ctx)
	if err != nil {
		return err
	}
	defer l.Close()
	l.Progress = nil // the UI has the terminal
	r, err := l.Order(ctx, link.OrderParams{Chat: leave.SessionID, To: leave.To})
	for err == nil && r.State != move.GivenBack {
		if r.State != move.Moving {
			return errors.New("it has left already")
		}
		r, err = watch(ctx, l, r)
	}
	if err != nil {
		return err
	}
	return errors.New(r.Error)
}

// watch returns the next report of a move, and cancels one that has stalled.
func watch(ctx context.Context, l *link.Client, r move.Report) (move.Report, error) {
	patience, cancel := context.WithTimeout(ctx, stallTime)
	defer cancel()
	next, err := l.Watch(patience, r)
	switch {
	case !errors.Is(err, context.DeadlineExceeded):
		return next, err
	case r.Waiting == "":
		return r, nil
	}
	next, err = l.Cancel(ctx, link.CancelParams{Move: r.MoveID, IfUnreleased: true})
	next.Error = "gave up waiting for " + r.Waiting
	return next, err
}
