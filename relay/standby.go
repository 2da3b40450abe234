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
func (m *member) refresh(ctx context.Context, p relayproto.RefreshParams) (none relayproto.Refreshed, err error) {
	n := m.node
	roster, err := n.store.Accounts.Roster(ctx, m.at.Account)
	if err != nil {
		return none, err
	}
	order, err := roster.Order(p.Order)
	if err != nil || m.at.Machine != order.Source {
		return none, n.refuse(refusedOrder, "the order is not this machine's to give")
	}
	to := m.peer(order.Target)
	if online, err := n.router.Online(ctx, to); err != nil || !online {
		return relayproto.Refreshed{Offline: true}, err
	}
	ref := relayproto.Ref{Move: order.ID, Order: &p.Order}
	w := newWindow(n.budget, to, relayproto.End{Link: m.link, Ref: ref}, relayproto.End{Link: n.router.Machine(to), Ref: ref})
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
