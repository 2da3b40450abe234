package relay

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/daemon/protocol"
)

// How a refresh can end.
const (
	refreshOK      = "ok"
	refreshRefused = "refused"
	refreshFailed  = "failed"
)

var refreshOutcomes = []string{refreshOK, refreshRefused, refreshFailed}

// refresh copies a live chat to its standby. That is no move: nothing is stored,
// parked or tried again here.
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
		err = n.metrics.copyStandby(ctx, w)
	}
	if refusal, refused := errors.AsType[*move.Refusal](err); refused || err == nil {
		return relayproto.Refreshed{Refusal: refusal}, nil
	}
	return none, protocol.Errorf(protocol.CodeInternal, "the copy broke off")
}

// copyStandby is [move.Copy], counted.
func (m *metrics) copyStandby(ctx context.Context, w *window) error {
	outcome, err := refreshOK, move.Copy(ctx, w, countedTarget{w, m.standbyBytes})
	if _, refused := errors.AsType[*move.Refusal](err); refused {
		outcome = refreshRefused
	} else if err != nil {
		outcome = refreshFailed
	}
	if ctx.Err() == nil { // else the source has gone to sleep, or wants to move the chat now
		m.refreshes.WithLabelValues(outcome).Inc()
	}
	return err
}

type countedTarget struct {
	move.Target
	bytes prometheus.Counter
}

func (t countedTarget) Write(ctx context.Context, page move.Page) (move.Inventory, error) {
	have, err := t.Target.Write(ctx, page)
	if err == nil {
		t.bytes.Add(float64(len(page.Data)))
	}
	return have, err
}
