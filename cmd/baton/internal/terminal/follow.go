package terminal

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"baton/client"
	"baton/cmd/baton/internal/fleet"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const (
	pageRecords    = 5000
	pageBytes      = 1 << 20
	redialPause    = 200 * time.Millisecond
	maxRedialPause = 3 * time.Second
)

var errReturned = errors.New("the chat came back")

// A change is one thing that a follower has learnt.
type change struct {
	events []protocol.Event
	detail *protocol.Detail
	lost   bool   // the connection has ended
	notice string // about that
	err    error  // the follower has ended

	// Set when the chat has just been attached to.
	daemon fleet.Daemon
	draft  string
	cut    bool  // older events were left out
	head   int64 // if the events do not reach up to detail yet, the seq at which they will
}

// A movedError says where a chat has gone.
type movedError struct{ machine string }

func (e movedError) Error() string { return "the chat moved to " + e.machine }

// A follower keeps up with one chat, across lost connections, restarts of its
// daemon, and moves.
type follower struct {
	chat    string
	fleet   fleet.Fleet
	changes chan change

	after  *int64 // the last seq delivered; nil at first
	leftAt int64  // the last seq that this copy shares with one that moved away
}

func (f *follower) run(ctx context.Context, d fleet.Daemon) {
	defer close(f.changes)
	for {
		err := f.follow(ctx, d)
		moved, left := errors.AsType[movedError](err)
		if left || errors.Is(err, errReturned) {
			// The chat's log is now another copy, numbered on from where it left this one.
			*f.after = min(*f.after, f.leftAt)
		}
		if errors.Is(err, errReturned) {
			continue
		}
		_ = d.Close() // err is the one to report
		if !left && !errors.Is(err, protocol.ErrClosed) || f.after == nil {
			deliver(ctx, f.changes, change{err: err})
			return
		}
		if d, err = f.redial(ctx, cmp.Or(moved.machine, d.Machine)); err != nil {
			return
		}
	}
}

// redial tries until it reaches the machine, or ctx ends. The person is told only if they must wait.
func (f *follower) redial(ctx context.Context, machine string) (fleet.Daemon, error) {
	notice := "Lost the daemon. Waiting for it to come back."
	pause := wait.Backoff{First: redialPause, Last: redialPause}
	if machine != "" {
		notice, pause.Last = "Cannot reach "+OneLine(machine)+". Waiting for it.", maxRedialPause
	}
	deliver(ctx, f.changes, change{lost: true})
	d, err := f.fleet.Redial(ctx, machine)
	if err != nil {
		deliver(ctx, f.changes, change{lost: true, notice: notice})
	}
	for err != nil && pause.Wait(ctx) {
		d, err = f.fleet.Redial(ctx, machine)
	}
	return d, err
}

func (f *follower) follow(ctx context.Context, d fleet.Daemon) error {
	c := d.Client
	// Watching tells of what leaves no record: a move in preparation, a deletion.
	stale := wait.NewBell()
	if _, err := protocol.Watch.Call(ctx, c, protocol.WatchParams{SessionsParams: protocol.SessionsParams{Limit: 1}}); err != nil {
		return err
	}
	feed, err := c.Follow(ctx, protocol.EventsParams{
		SessionID: f.chat, AfterSeq: f.after, Limit: new(pageRecords), MaxBytes: pageBytes, Kinds: shownKinds,
	})
	if err != nil {
		return err
	}
	defer feed.Stop()
	id := feed.Session.SessionID
	defer c.Listen(func(m jsonrpc.Message) {
		if m.Method == protocol.NotifyLagged ||
			m.Method == protocol.NotifySessionChanged && gjson.GetBytes(m.Body, "sessionId").Str == id {
			stale.Ring()
		}
	})()
	stale.Ring()
	draft, err := c.Draft(ctx, id)
	if err != nil {
		return err
	}
	first := change{
		daemon: d, detail: &feed.Session, events: feed.Events, draft: draft, cut: f.after == nil && feed.HasMore,
	}
	if f.after != nil && feed.HasMore {
		if first.head, err = feed.Head(ctx); err != nil {
			return err
		}
	}
	f.chat = id
	if f.after == nil {
		f.after = new(int64)
	}
	f.deliver(ctx, first)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for {
			events, err := feed.Next(ctx)
			if err != nil {
				return err
			}
			f.deliver(ctx, change{events: events})
			if slices.ContainsFunc(events, func(e protocol.Event) bool { return e.Dir == protocol.DirMux }) {
				stale.Ring()
			}
		}
	})
	group.Go(func() error { return f.describe(ctx, c, stale, movedAway(feed.Session.Summary)) })
	return group.Wait()
}

func (f *follower) deliver(ctx context.Context, c change) {
	if !deliver(ctx, f.changes, c) {
		return
	}
	for _, e := range c.events {
		*f.after = e.Seq
		switch {
		case e.Dir != protocol.DirMux:
		case e.Kind == protocol.KindTransferOut:
			f.leftAt = e.Seq
		case e.Kind == protocol.KindTransferAborted, e.Kind == protocol.KindTransferredIn:
			f.leftAt = math.MaxInt64
		}
	}
}

// describe delivers the chat's detail each time that it has gone stale.
func (f *follower) describe(ctx context.Context, c *client.Client, stale <-chan struct{}, away bool) error {
	for {
		select {
		case <-stale:
		case <-ctx.Done():
			return ctx.Err()
		}
		detail, err := c.Chat(ctx, f.chat)
		switch {
		case client.IsNoChat(err):
			return errors.New("the chat was deleted")
		case err != nil:
			return err
		case away && !movedAway(detail.Summary):
			return errReturned
		}
		away = movedAway(detail.Summary)
		deliver(ctx, f.changes, change{detail: &detail})
		if machine := protocol.PlaceOf(detail.MovedTo).Machine; machine != "" {
			return movedError{machine}
		}
	}
}
