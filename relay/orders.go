package relay

import (
	"context"
	"errors"
	"slices"
	"time"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
	"baton/relay/store"
)

// takeOrder stores a move unless it is known, and has its source's node drive it.
// The same call makes a new move and restores one that the relay has lost (R8).
func (s *session) takeOrder(ctx context.Context, p relayproto.DriveParams) (none protocol.Empty, err error) {
	r := s.relay
	roster, err := r.store.Roster(ctx, s.Account)
	if err != nil {
		return none, err
	}
	order, err := roster.PastOrder(p.Order)
	from, member := roster.Machine(order.Source)
	to, known := roster.Ever(order.Target)
	switch {
	case err != nil, s.Machine != order.Source && s.Machine != p.Order.Signer:
		return none, r.refuse(refusedOrder, "the order is not this machine's to give")
	case !member, !known, order.Source == order.Target:
		return none, r.refuse(refusedOrder, "the order is not between two machines of the account")
	}

	now := time.Now()
	m := store.Move{Order: p.Order, Trace: store.Trace{
		Move: order.Move, From: from.Name, To: to.Name, Started: now, Since: now, Progress: move.Progress{Phase: move.PhaseCheck},
	}}
	if to.Role == trust.Cloud {
		m.Wake = new(store.Wake)
	}
	if err := s.addMove(ctx, m, p.Fresh); err != nil {
		return none, err
	}
	c := cue{order.Move, restart}
	if p.Fresh {
		c.Urge = hurry
	}
	if s.Machine == order.Source {
		s.driveDescribed(c, p.Described())
	} else {
		r.cue(order.Source, c)
	}
	return none, nil
}

func (s *session) addMove(ctx context.Context, m store.Move, fresh bool) error {
	r := s.relay
	s.account.counting.Lock()
	defer s.account.counting.Unlock()
	moves := r.store.AccountMoves(s.Account)
	if slices.ContainsFunc(moves, func(other store.Move) bool { return other.Move == m.Move }) {
		// Only reading needs no room in the store. The mirror alone may be behind a delete.
		if _, err := r.store.Move(ctx, m.Move); !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	// A move that is only reported again may hold a frozen chat, so it gets more room.
	if limit := r.options.Limits.Moves; fresh && len(moves) >= limit || len(moves) >= 2*limit {
		return r.refuse(refusedMoves,
			"the account has %d moves under way, and the relay's limit is %d: wait for some, or see `baton moves`", len(moves), limit)
	}
	switch err := r.store.AddMove(ctx, m); {
	case errors.Is(err, store.ErrTooLarge):
		return r.refuse(refusedOrder, "%v", err)
	case errors.Is(err, store.ErrExists):
		return nil
	default:
		return err
	}
}
