package terminal

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"baton/client"
	"baton/daemon/protocol"
)

const (
	pageRecords = 5000
	pageBytes   = 1 << 20
	redialPause = 200 * time.Millisecond
)

var errReturned = errors.New("the chat came back")

// A change is one thing that a follower has learnt.
type change struct {
	events []protocol.Event
	detail *protocol.Detail
	lost   bool  // the daemon went away
	err    error // the follower has ended

	// Set when the chat has just been attached to.
	client *client.Client
	draft  string
	cut    bool  // older events were left out
	head   int64 // if the events do not reach up to detail yet, the seq at which they will
}

// A follower keeps up with one chat, across restarts of its daemon and across
// a move away and back.
type follower struct {
	chat    string
	redial  func(context.Context) (*client.Client, error)
	changes chan change

	after  *int64 // the last seq delivered; nil at first
	leftAt int64  // the last seq that this copy shares with one that moved away
}

func (f *follower) run(ctx context.Context, c *client.Client) {
	for {
		err := f.follow(ctx, c)
		if errors.Is(err, errReturned) {
			// The chat's log is now the one that came back, numbered on from where it left.
			*f.after = min(*f.after, f.leftAt)
			continue
		}
		_ = c.Close() // err is the one to report
		if !errors.Is(err, protocol.ErrClosed) || f.after == nil || f.redial == nil {
			deliver(ctx, f.changes, change{err: err})
			return
		}
		deliver(ctx, f.changes, change{lost: true})
		for c, err = f.redial(ctx); err != nil; c, err = f.redial(ctx) {
			select {
			case <-time.After(redialPause):
			case <-ctx.Done():
				return
			}
		}
	}
}

func (f *follower) follow(ctx context.Context, c *client.Client) error {
	// Watching tells of what leaves no record: a move in preparation, a deletion.
	stale := make(chan struct{}, 1)
	if _, err := protocol.Watch.Call(ctx, c, protocol.WatchParams{SessionsParams: protocol.SessionsParams{Limit: 1}}); err != nil {
		return err
	}
	feed, err := c.Follow(ctx, protocol.EventsParams{SessionID: f.chat, AfterSeq: f.after, Limit: new(pageRecords), MaxBytes: pageBytes, Kinds: shownKinds})
	if err != nil {
		return err
	}
	defer feed.Stop()
	id := feed.Session.SessionID
	refresh := func() {
		select {
		case stale <- struct{}{}:
		default:
		}
	}
	defer c.Listen(func(m protocol.Message) {
		if m.Method == protocol.NotifyLagged || m.Method == protocol.NotifySessionChanged && gjson.GetBytes(m.Body, "sessionId").Str == id {
			refresh()
		}
	})()
	refresh()
	draft, err := c.Draft(ctx, id)
	if err != nil {
		return err
	}
	first := change{client: c, detail: &feed.Session, events: feed.Events, draft: draft, cut: f.after == nil && feed.HasMore}
	if f.after != nil && feed.HasMore {
		if first.head, err = feed.Head(ctx); err != nil {
			return err
		}
	}
	if f.chat = id; f.after == nil {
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
				refresh()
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
		if *f.after = e.Seq; e.Dir == protocol.DirMux && e.Kind == protocol.KindTransferOut {
			f.leftAt = e.Seq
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
	}
}
