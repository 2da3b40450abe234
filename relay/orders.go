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
// The same call makes a new move and restores one that the relay has lost.
func (m *member) takeOrder(ctx context.Context, p relayproto.DriveParams) (none protocol.Empty, err error) {
	n := m.node
	roster, err := n.store.Accounts.Roster(ctx, m.at.Account)
	if err != nil {
		return none, err
	}
	order, err := roster.PastOrder(p.Order)
	from, isMember := roster.Machine(order.Source)
	to, known := roster.Ever(order.Target)
	known = known || order.Uses > 0 // the roster may have forgotten a machine that was replaced, and the move must still end
	switch {
	case err != nil, m.at.Machine != order.Source && m.at.Machine != p.Order.Signer:
		return none, n.refuse(refusedOrder, "the order is not this machine's to give")
	case !isMember, !known, order.Source == order.Target:
		return none, n.refuse(refusedOrder, "the order is not between two machines of the account")
	}
	if p.Fresh { // one that is reported again may hold a frozen chat, and must be able to end
		if err := m.refuseBarred(ctx, from, to); err != nil {
			return none, err
		}
	}

	now := time.Now()
	record := store.Move{Order: p.Order, Trace: store.Trace{
		Move: order.Move, From: from.Name, To: to.Name, Started: now, Since: now, Progress: move.Progress{Phase: move.PhaseCheck},
	}}
	if to.Role == trust.Cloud {
		record.Wake = new(store.Wake)
	}
	if err := m.addMove(ctx, record, p.Fresh); err != nil {
		return none, err
	}
	request := driveRequest{order.Move, driveRestart}
	if p.Fresh {
		request.Mode = driveUrgent
	}
	if m.at.Machine == order.Source {
		m.drive(request, p.Described())
	} else {
		n.requestDrive(order.Source, request)
	}
	return none, nil
}

// refuseBarred keeps a chat from freezing for a move that can never go on.
func (m *member) refuseBarred(ctx context.Context, ends ...trust.Machine) error {
	for _, end := range ends {
		if end.Key == m.at.Machine {
			continue
		}
		if _, err := m.node.store.Accounts.RosterFor(ctx, m.at.Account, end.Key); errors.Is(err, store.ErrBarred) {
			return m.node.refuse(refusedOrder, "the relay's operator has barred %s: ask why, and then run `baton machines remove %[1]s`", end.Name)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (m *member) addMove(ctx context.Context, record store.Move, fresh bool) error {
	n := m.node
	m.account.quotaMu.Lock()
	defer m.account.quotaMu.Unlock()
	moves := n.store.Moves.Of(m.at.Account)
	if slices.ContainsFunc(moves, func(other store.Move) bool { return other.Move == record.Move }) {
		// A known move is only read, which works on a full disk too. The mirror may not have heard of its deletion yet.
		if _, err := n.store.Moves.Get(ctx, record.Move); !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	// A move that is reported again may hold a frozen chat, so it gets twice the limit.
	if limit := n.options.Limits.Moves; fresh && len(moves) >= limit || len(moves) >= 2*limit {
		return n.refuse(refusedMoves,
			"the account has %d moves under way, and the relay's limit is %d: wait for some, or see `baton moves`", len(moves), limit)
	}
	switch err := n.store.Moves.Add(ctx, record); {
	case errors.Is(err, store.ErrTooLarge):
		return n.refuse(refusedOrder, "%v", err)
	case errors.Is(err, store.ErrExists):
		return nil
	default:
		return err
	}
}

// resumeArrivals takes up the moves that have waited for this machine as their target.
// The link itself reports those that leave from it, and the sweep finds any that it does not.
func (m *member) resumeArrivals() {
	for _, waiting := range m.node.store.Moves.Of(m.at.Account) {
		if waiting.Target == m.at.Machine {
			m.drive(driveRequest{waiting.Move, driveEnsure}, nil)
			m.node.requestDrive(waiting.Source, driveRequest{waiting.Move, driveRetry})
		}
	}
}
