package relay

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/google/uuid"

	"baton/client/move"
	"baton/client/trust"
	"baton/client/wire"
	"baton/relay/store"
)

const (
	// parkGrace is how long a target that drops out is waited for. It is often
	// back at once, and has most of the chat.
	parkGrace  = 20 * time.Second
	firstRetry = 100 * time.Millisecond
	lastRetry  = 30 * time.Second
)

// Why a driver waits, with nothing wrong.
var (
	errParked  = errors.New("the move is parked")
	errStalled = errors.New("the target is offline")
)

// A driver does one machine's part of one move, for as long as its session lasts.
// The source's driver runs the move, or parks it. The target's only delivers what
// is parked. So the two never pump at once, on however many nodes.
type driver struct {
	*session
	id     trust.Move
	parkAt time.Time
	// restart ends the current attempt or wait. It is guarded by session.mu, and
	// nil once it has been called.
	restart context.CancelFunc
}

// A cue is why a move needs driving.
type cue struct {
	Move trust.Move `json:"move"`
	// Fresh parks at once if the target is offline.
	Fresh bool `json:"fresh,omitempty"`
	// Reminder brings no news, so it leaves a driver that runs alone.
	Reminder bool `json:"reminder,omitempty"`
}

// drive starts a driver for the move, or makes the one that runs start over.
func (s *session) drive(c cue) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d := s.drivers[c.Move.ID]; d != nil {
		if d.restart != nil && !c.Reminder {
			d.restart()
			d.restart = nil
		}
		return
	}
	if s.ended {
		return
	}
	d := &driver{session: s, id: c.Move, parkAt: time.Now()}
	if !c.Fresh {
		d.parkAt = d.parkAt.Add(parkGrace)
	}
	if s.drivers == nil {
		s.drivers = map[uuid.UUID]*driver{}
	}
	s.drivers[c.Move.ID] = d
	s.driving.Go(d.run)
}

func (d *driver) run() {
	for retry := firstRetry; d.conn.Err() == nil; retry = min(2*retry, lastRetry) {
		ctx, cancel := context.WithCancel(d.conn.Context())
		d.mu.Lock()
		d.restart = cancel
		d.mu.Unlock()

		err := d.attempt(ctx)
		if err == nil && d.retire() {
			cancel()
			return
		}
		wait := retry/2 + rand.N(retry/2)
		switch {
		case errors.Is(err, errParked):
			wait = lastRetry
		case errors.Is(err, errStalled):
			wait = time.Until(d.parkAt)
		case err != nil && ctx.Err() == nil:
			d.relay.log.Info("move broke off", "move", d.id.ID, "machine", d.machine.Name, "error", err)
		}
		select {
		case <-ctx.Done():
			retry = firstRetry
		case <-time.After(wait):
		}
		cancel()
	}
}

// retire removes the driver, unless it was asked to look again meanwhile.
func (d *driver) retire() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.restart != nil {
		delete(d.drivers, d.id.ID)
	}
	return d.restart != nil
}

// attempt returns nil when this machine has nothing more to do for the move.
func (d *driver) attempt(ctx context.Context) error {
	m, err := d.relay.store.Move(ctx, d.id)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if d.Machine == m.Source {
		return d.send(ctx, m)
	}
	if m.Receipt == nil && (m.Parked() || m.Cancel != nil) {
		return d.deliver(ctx, m)
	}
	return nil
}

func (d *driver) end(m store.Move, machine trust.Key) wire.End {
	return wire.End{Link: d.relay.store.Machine(d.peer(machine)), Ref: wire.Ref{Move: m.ID, Order: &m.Order}}
}

// send does the source's part.
func (d *driver) send(ctx context.Context, m store.Move) error {
	t := d.track(m)
	result, err := d.runFromSource(ctx, m, t)
	if err != nil {
		t.pause(err)
		return err
	}
	// The source has settled, so nothing that follows should be cut short.
	ctx = context.WithoutCancel(ctx)
	t.tell(wire.Update{Move: m.ID, Result: &result})
	if err := t.finish(ctx, result); err != nil {
		return err
	}
	if m, err = d.relay.store.Move(ctx, d.id); err != nil {
		return err
	}
	return d.relay.store.DeleteMove(ctx, m)
}

func (d *driver) runFromSource(ctx context.Context, m store.Move, t *tracker) (move.Result, error) {
	source := t.measure(d.end(m, m.Source))
	if m.Receipt != nil {
		return source.Settle(ctx, m.Receipt)
	}
	var target move.Target = d.end(m, m.Target)
	online := d.relay.isOnline(ctx, d.peer(m.Target))
	if !online {
		target = d.parking(m)
	}

	if m.Parked() || !online && time.Now().Before(d.parkAt) {
		// There is nothing to pump, but the person may have cancelled.
		_, err := source.Describe(ctx)
		switch refusal, refused := errors.AsType[*move.Refusal](err); {
		case refused:
			return move.GiveUp(ctx, source, target, refusal)
		case err != nil:
			return move.Result{}, err
		case !m.Parked():
			return move.Result{}, errStalled
		}
		d.relay.signal(d.peer(m.Target), signal{Drive: &cue{Move: m.Move, Reminder: true}})
		return move.Result{}, errParked
	}

	if online && m.Parking != nil && !m.Checked {
		target = d.parking(m) // the store has more of the chat than the target
	} else if online {
		t.checked()
		defer func() { d.parkAt = time.Now().Add(parkGrace) }()
	}
	return move.Run(ctx, source, target, t.observe)
}

// deliver does the target's part, for a source that may be asleep.
func (d *driver) deliver(ctx context.Context, m store.Move) error {
	t := d.track(m)
	result, err := move.Run(ctx, d.parked(m), d.end(m, m.Target), t.observe)
	if err != nil {
		t.pause(errParked)
		return err
	}
	d.relay.signal(d.peer(m.Source), signal{Drive: &cue{Move: m.Move}})
	return t.finish(context.WithoutCancel(ctx), result)
}
