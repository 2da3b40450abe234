package relay

import (
	"context"
	"errors"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/relay/store"
)

// attempt returns nil when this machine has nothing more to do for the move.
func (d *driver) attempt(ctx context.Context) error {
	m, err := d.relay.store.Move(ctx, d.id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil
	case err != nil:
		return err
	case d.Machine == m.Source:
		return d.send(ctx, m)
	case m.Deliverable():
		return d.deliver(ctx, m)
	}
	return nil
}

func (d *driver) end(m store.Move, machine trust.Key) relayproto.End {
	end := relayproto.End{Link: d.session, Ref: relayproto.Ref{Move: m.ID, Order: &m.Order}}
	if machine != d.Machine {
		end.Link = d.relay.store.Machine(d.peer(machine))
	}
	return end
}

// pump runs the move with as much memory as the node can spare for it.
func (d *driver) pump(ctx context.Context, source move.Source, target move.Target, t *tracker) (move.Result, error) {
	defer d.relay.moving.begin()()
	w := newWindow(d.relay.lender, d.peer(d.id.Target), source, target)
	defer w.close()
	return move.Run(ctx, w, w, t.observe)
}

// send does the source's part.
func (d *driver) send(ctx context.Context, m store.Move) error {
	t := d.track(m)
	result, err := d.runFromSource(ctx, m, t)
	if err != nil {
		t.pause(err)
		return err
	}
	// The source has settled, so its connection no longer matters.
	defer d.relay.moving.begin()()
	ctx = d.relay.ctx
	t.tell(relayproto.Update{Move: m.ID, Result: &result})
	if err := t.finish(ctx, result); err != nil {
		return err
	}
	if m, err = d.relay.store.Move(ctx, d.id); errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return d.relay.store.DeleteMove(ctx, m)
}

func (d *driver) runFromSource(ctx context.Context, m store.Move, t *tracker) (move.Result, error) {
	end := d.end(m, m.Source)
	end.Described = d.takeDescription()
	source := t.measure(end)
	if m.Receipt != nil {
		return source.Settle(ctx, m.Receipt)
	}
	online, err := d.relay.isOnline(ctx, d.peer(m.Target))
	if err != nil {
		return move.Result{}, err
	}
	var target move.Target = d.parking(m)
	if online {
		target = d.end(m, m.Target)
		d.relay.signal(d.peer(m.Target), signal{Probe: true})
	}

	switch {
	case m.Parked():
		t.onlyTell() // the target's driver has the trace
		if !online && !d.sawPages {
			// The source may be asleep by the time that the target would notice a loss.
			if _, err := d.parked(m).Describe(ctx); errors.Is(err, errPagesLost) {
				return move.Result{}, err
			}
			d.sawPages = true
		}
		return giveUpOr(ctx, source, target, errParked)
	case !online && !m.Asleep && d.waitsForTarget():
		return giveUpOr(ctx, source, target, errStalled)
	case !online && m.Checked:
		d.takeDetour()
	case online && m.Parking != nil && !m.Checked:
		target = d.parking(m) // the store has more of the chat than the target
	case online:
		t.direct = true
		defer func() {
			if t.reachedTarget() {
				d.giveTargetTime()
			}
		}()
	}
	return d.pump(ctx, source, target, t)
}

// giveUpOr is for a move with nothing to pump, which the person may have cancelled.
func giveUpOr(ctx context.Context, source move.Source, target move.Target, otherwise error) (move.Result, error) {
	_, err := source.Describe(ctx)
	if refusal, refused := errors.AsType[*move.Refusal](err); refused {
		return move.GiveUp(ctx, source, target, refusal)
	} else if err != nil {
		return move.Result{}, err
	}
	return move.Result{}, otherwise
}

// deliver does the target's part, for a source that may be asleep.
func (d *driver) deliver(ctx context.Context, m store.Move) error {
	t := d.track(m)
	result, err := d.pump(ctx, d.parked(m), d.end(m, m.Target), t)
	if err != nil {
		t.pause(errParked)
		return err
	}
	// The source's driver counts the move if this does not, but with a poorer trace.
	defer d.relay.cue(m.Source, cue{m.Move, nudge})
	return t.finish(d.relay.ctx, result)
}
