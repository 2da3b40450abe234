package linktest

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"baton/client"
	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/wait"
)

// A Move is an order that the relay has, with the links that it names.
type Move struct {
	Order          trust.Signed[trust.Order]
	Source, Target relayproto.End

	stop context.CancelFunc // ends its driver; guarded by the relay's mutex
}

// Take stores an order, unless it is known, and does not drive it.
func (r *Relay) Take(signed trust.Signed[trust.Order]) (*Move, error) {
	order, err := signed.Open()
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.moves[order.ID] == nil {
		m := r.newMoveLocked(signed, order)
		r.moves[order.ID], r.history = m, append(r.history, m)
	}
	return r.moves[order.ID], nil
}

func (r *Relay) newMoveLocked(signed trust.Signed[trust.Order], order trust.Order) *Move {
	ref := relayproto.Ref{Move: order.ID, Order: &signed}
	return &Move{
		signed, relayproto.End{Link: r.Link(r.keys[order.Source]), Ref: ref},
		relayproto.End{Link: r.Link(r.keys[order.Target]), Ref: ref}, func() {},
	}
}

// refresh copies a chat to its standby, or has the standby forget it.
func (r *Relay) refresh(ctx context.Context, p relayproto.RefreshParams) (done relayproto.Refreshed, err error) {
	order, err := p.Order.Open()
	if err != nil {
		return done, err
	}
	r.mu.Lock()
	m := r.newMoveLocked(p.Order, order)
	r.history = append(r.history, m)
	r.mu.Unlock()
	if p.Drop {
		_, err = m.Target.Forget(ctx, &move.Refusal{Reason: move.ReasonCancelled})
	} else {
		err = move.Copy(ctx, m.Source, m.Target)
	}
	if refusal, refused := errors.AsType[*move.Refusal](err); refused {
		return relayproto.Refreshed{Refusal: refusal}, nil
	}
	return done, err
}

// Move returns the move that a link has reported.
func (r *Relay) Move(report move.Report) *Move {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.moves[uuid.MustParse(report.MoveID)]
}

// Ends returns the source and the target of a move.
func (r *Relay) Ends(m *Move) (source, target *Machine) {
	order, err := m.Order.Open()
	r.w.report(err)
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.keys[order.Source], r.keys[order.Target]
}

// History returns every order that the relay has ever had, those of standbys too.
func (r *Relay) History() []*Move {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.history)
}

// Drive runs a move again and again until it ends, in place of any earlier driver.
func (r *Relay) Drive(m *Move) {
	ctx, stop := context.WithCancel(r.w.ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	m.stop()
	m.stop = stop
	r.w.tasks.Go(func() {
		defer stop()
		for delay := 100 * time.Millisecond; ; delay = min(2*delay, 5*time.Second) {
			result, err := r.attempt(ctx, m)
			if ctx.Err() == nil {
				r.w.Note("relay: move %s: %s %s %v", client.ShortID(m.Source.Move.String()), result.State, result.Reason, err)
			}
			if result.State.Ended() {
				r.tell(m, result)
			}
			if result.State.Ended() || !wait.For(ctx, delay) {
				return
			}
		}
	})
}

// tell gives a move's result to the machine that ordered it, if that is connected.
func (r *Relay) tell(m *Move, result move.Result) {
	r.mu.Lock()
	conn := r.conns[r.keys[m.Order.Signer]]
	r.mu.Unlock()
	if conn != nil {
		_ = conn.Notify(r.w.ctx, relayproto.NotifyUpdate, relayproto.Update{Move: m.Source.Move, Result: &result}) // or it asks again
	}
}

// Run makes one attempt at the move.
func (m *Move) Run(ctx context.Context) (move.Result, error) {
	return move.Run(ctx, m.Source, m.Target, func(move.Progress) {})
}

func (r *Relay) attempt(ctx context.Context, m *Move) (move.Result, error) {
	if r.Parks == nil || !r.Parks() {
		return m.Run(ctx)
	}
	s := &shelf{Source: m.Source, Target: m.Target, pages: map[int]move.Page{}}
	result, err := move.Run(ctx, m.Source, s, func(move.Progress) {})
	if errors.Is(err, errParked) {
		r.mu.Lock()
		r.shelves = append(r.shelves, s)
		r.mu.Unlock()
		return s.deliver(ctx)
	}
	return result, err
}

// deliver tries twice, as a relay goes on with the same pages after a break.
func (s *shelf) deliver(ctx context.Context) (move.Result, error) {
	result, err := move.Run(ctx, s, s.Target, func(move.Progress) {})
	if err != nil && wait.For(ctx, time.Second) {
		return move.Run(ctx, s, s.Target, func(move.Progress) {})
	}
	return result, err
}

// Redeliver offers every chat that was ever parked to its target again, however its move ended.
func (r *Relay) Redeliver(ctx context.Context) {
	r.mu.Lock()
	shelves := slices.Clone(r.shelves)
	r.mu.Unlock()
	for _, s := range shelves {
		result, err := move.Run(ctx, s, s.Target, func(move.Progress) {})
		r.w.Note("relay: redelivered: %s %v", result.State, err)
	}
}

var errParked = errors.New("the move is parked")

// A shelf takes a released chat from a source, before the target has heard of it,
// and then gives it to the target. What ends a move goes to the real ends.
type shelf struct {
	move.Source
	move.Target

	mu          sync.Mutex
	description move.Description
	pages       map[int]move.Page
	release     []byte
}

func (s *shelf) Check(_ context.Context, d move.Description) (move.Inventory, error) {
	s.description = move.Description{Data: d.Data}
	return move.Inventory{OnePass: true}, nil
}

func (s *shelf) Write(_ context.Context, p move.Page) (move.Inventory, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pages[p.Index] = p
	return move.Inventory{}, nil
}

func (s *shelf) Finish(_ context.Context, release []byte) ([]byte, error) {
	s.release = release
	return nil, errParked
}

func (s *shelf) Describe(context.Context) (move.Description, error) { return s.description, nil }
func (s *shelf) Release(context.Context) ([]byte, error)            { return s.release, nil }

func (s *shelf) Open(ctx context.Context, r move.Request) (move.Page, error) {
	if r.Last != nil && r.Last.Pass == s.pages[0].Pass {
		return s.Read(ctx, "", r.Last.Index+1)
	}
	return s.Read(ctx, "", 0)
}

func (s *shelf) Read(_ context.Context, _ string, index int) (move.Page, error) {
	if index >= len(s.pages) {
		return move.Page{Past: true}, nil
	}
	return s.pages[index], nil
}
