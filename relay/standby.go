package relay

import (
	"context"
	"errors"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/daemon/protocol"
)

// refresh copies a live chat to its standby. That is no move: nothing is stored,
// parked, counted or tried again here.
func (s *session) refresh(ctx context.Context, p relayproto.RefreshParams) (none relayproto.Refreshed, err error) {
	r := s.relay
	roster, err := r.store.Roster(ctx, s.Account)
	if err != nil {
		return none, err
	}
	order, err := roster.Order(p.Order)
	if err != nil || s.Machine != order.Source {
		return none, r.refuse(refusedOrder, "the order is not this machine's to give")
	}
	to := s.peer(order.Target)
	if online, err := r.isOnline(ctx, to); err != nil || !online {
		return relayproto.Refreshed{Offline: true}, err
	}
	ref := relayproto.Ref{Move: order.ID, Order: &p.Order}
	w := newWindow(r.lender, to, relayproto.End{Link: s, Ref: ref}, relayproto.End{Link: r.store.Machine(to), Ref: ref})
	defer w.close()
	if p.Drop {
		_, err = w.Forget(ctx, &move.Refusal{Reason: move.ReasonCancelled})
	} else {
		err = move.Copy(ctx, w, w)
	}
	if refusal, refused := errors.AsType[*move.Refusal](err); refused || err == nil {
		return relayproto.Refreshed{Refusal: refusal}, nil
	}
	return none, protocol.Errorf(protocol.CodeInternal, "the copy broke off")
}
