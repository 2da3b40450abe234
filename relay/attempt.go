package relay

import (
	"context"
	"errors"
	"time"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/relay/store"
)

// attempt returns nil when this machine has nothing more to do for the move.
func (d *driver) attempt(ctx context.Context) error {
	described := d.described.Swap(nil)
	m, err := d.node.store.Moves.Get(ctx, d.id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return nil
	case err != nil:
		return err
	case d.member.at.Machine == m.Source:
		return d.send(ctx, m, described)
	case m.Deliverable():
		return d.deliver(ctx, m)
	}
	return nil
}

// end returns one of the move's two machines as its source or target.
func (d *driver) end(m store.Move, machine trust.Key) relayproto.End {
	return relayproto.End{Link: d.member.caller(machine), Ref: relayproto.Ref{Move: m.ID, Order: &m.Order}}
}

// pump runs the move with as much memory as the node can spare for it.
func (d *driver) pump(ctx context.Context, t *tracker, target move.Target) (move.Result, error) {
	defer d.node.moving.begin()()
	w := newWindow(d.node.budget, d.member.peer(d.id.Target), t, target)
	defer w.close()
	return move.Run(ctx, w, w, t.observe)
}

// send does the source's part.
func (d *driver) send(ctx context.Context, m store.Move, described *move.Description) error {
	source := d.end(m, m.Source)
	source.Described = described
	t := newTracker(d.member, m, source)
	result, err := d.runFromSource(ctx, m, t)
	if err != nil {
		t.pause(err)
		return err
	}
	// The source has settled, so its connection no longer matters.
	defer d.node.moving.begin()()
	ctx = d.node.ctx
	t.tell(relayproto.Update{Move: m.ID, Result: &result})
	if err := t.finish(ctx, result); err != nil {
		return err
	}
	if m, err = d.node.store.Moves.Get(ctx, d.id); errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return d.node.store.Moves.Delete(ctx, m)
}

// runFromSource chooses where the chat goes: to its target, into the store, or nowhere yet.
func (d *driver) runFromSource(ctx context.Context, m store.Move, t *tracker) (move.Result, error) {
	if m.Receipt != nil {
		return t.Settle(ctx, m.Receipt)
	}
	online, err := d.node.router.Online(ctx, d.member.peer(m.Target))
	if err != nil {
		return move.Result{}, err
	}
	var target move.Target = newStoreTarget(t, m)
	if online {
		target = d.end(m, m.Target)
		d.node.signal(d.member.peer(m.Target), signal{Probe: true})
	}

	switch {
	case m.Parked():
		t.stopSaving() // the target's driver stores the trace from here on
		if !online && !d.sawPages {
			// Look for lost pages now, while the source is there to send them again.
			if _, err := newStoreSource(d.node, m).Describe(ctx); errors.Is(err, errPagesLost) {
				return move.Result{}, err
			}
			d.sawPages = true
		}
		return giveUpOr(ctx, t, target, errParked)
	case !online && !m.Asleep && time.Now().Before(*d.parkAt.Load()):
		return giveUpOr(ctx, t, target, errStalled)
	case !online && m.Checked:
		d.parkFallback.Store(true)
	case online && m.Parking != nil && !m.Checked:
		target = newStoreTarget(t, m) // the store has more of the chat than the target
	case online:
		t.direct = true
		defer func() {
			if t.reachedTarget() {
				d.waitForTarget(parkGrace)
			}
		}()
	}
	return d.pump(ctx, t, target)
}

// giveUpOr ends a waiting move if its source now refuses it, as after a cancel. If not, it returns otherwise.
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
	t := newTracker(d.member, m, newStoreSource(d.node, m))
	result, err := d.pump(ctx, t, d.end(m, m.Target))
	if err != nil {
		t.pause(errParked)
		return err
	}
	// The source is told last, or its driver would record the end first, with an older trace.
	defer d.node.requestDrive(m.Source, driveRequest{m.Move, driveRetry})
	return t.finish(d.node.ctx, result)
}
