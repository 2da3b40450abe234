package relay

import (
	"context"
	"errors"
	"time"

	"baton/client/move"
	"baton/client/wire"
	"baton/daemon/protocol"
	"baton/relay/store"
)

// takeOrder stores a move unless it is known, and has its source's node drive it.
// The same call makes a new move and restores one that the relay has lost (R8).
func (s *session) takeOrder(ctx context.Context, p wire.DriveParams) (none protocol.Empty, err error) {
	r := s.relay
	roster, err := r.store.Roster(ctx, s.Account)
	if err != nil {
		return none, err
	}
	order, err := roster.PastOrder(p.Order)
	if err != nil || s.Machine != order.Source && s.Machine != p.Order.Signer {
		r.metrics.refused(refusedOrder)
		return none, protocol.Errorf(protocol.CodeRefused, "the order is not this machine's to give")
	}

	known := false
	moves := r.store.AccountMoves(s.Account)
	for _, m := range moves {
		known = known || m.Move == order.Move
	}
	// A move that is only reported again may hold a frozen chat, so it gets more room.
	if limit := r.options.Limits.Moves; !known && (p.Fresh && len(moves) >= limit || len(moves) >= 2*limit) {
		r.metrics.refused(refusedMoves)
		return none, protocol.Errorf(protocol.CodeRefused, "the account has %d moves under way, and the relay's limit is %d: wait for some, or see `baton moves`", len(moves), limit)
	}

	from, _ := roster.Ever(order.Source)
	to, _ := roster.Ever(order.Target)
	now := time.Now()
	err = r.store.AddMove(ctx, store.Move{Order: p.Order, Trace: store.Trace{
		Move: order.Move, From: from.Name, To: to.Name, Started: now, Since: now, Progress: move.Progress{Phase: move.PhaseCheck},
	}})
	if err != nil && !errors.Is(err, store.ErrExists) {
		return none, err
	}
	if c := (cue{Move: order.Move, Fresh: p.Fresh}); s.Machine == order.Source {
		s.drive(c)
	} else {
		r.signal(s.peer(order.Source), signal{Drive: &c})
	}
	return none, nil
}
