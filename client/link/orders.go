package link

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"

	"baton/client/move"
	"baton/client/trust"
	"baton/client/wire"
	"baton/daemon/protocol"
)

// orderTime is how long an order can start a move. It allows for clocks that disagree.
const orderTime = time.Hour

// order starts a move. Until it is in the journal, a failure changes nothing.
func (l *Link) order(ctx context.Context, p OrderParams) (move.Report, error) {
	if _, err := l.account.get().personal("order a move"); err != nil {
		return move.Report{}, err
	}
	chat, err := protocol.Info.Call(ctx, l.daemon, protocol.SessionRef{SessionID: p.Chat})
	if err != nil {
		return move.Report{}, err
	}
	// The roster is current once the link is connected.
	if _, err := l.uplink.connection(ctx); err != nil {
		return move.Report{}, err
	}
	a := l.account.get()
	source, err := a.personal("order a move")
	if err != nil {
		return move.Report{}, err
	}
	target := source
	if !strings.EqualFold(p.To, trust.Here) {
		if target, err = a.machine(p.To); err != nil {
			return move.Report{}, err
		}
	}
	if target.Key == source.Key {
		return move.Report{}, fmt.Errorf("%s is on %s already: see `baton machines` for the others", chat.Name, source.Name)
	}
	o, err := a.order(source, target, terms{
		SessionID: chat.SessionID, Chat: chat.Name, Name: p.Name, Cwd: p.Cwd, Interrupt: p.Interrupt, NoWorkspace: p.NoWorkspace,
	})
	if err != nil {
		return move.Report{}, err
	}
	if err := l.journal.put(l.newEntry(o, accepted)); err != nil {
		return move.Report{}, err
	}
	l.launch(o)
	return l.report(o.Move.ID), nil
}

// launch hands a journalled order to the relay, and withdraws it if that fails.
func (l *Link) launch(o opened) {
	d := l.departureOf(o.Move.ID)
	// From here on no queued prompt starts, however long the relay takes.
	_, err := d.Describe(l.ctx)
	if err == nil {
		_, err = wire.Drive.Call(l.ctx, &l.uplink, wire.DriveParams{Order: o.Order, Fresh: true})
	}
	if err == nil {
		return
	}
	reason := move.ReasonFailed
	if why, refused := errors.AsType[*move.Refusal](err); refused {
		reason = why.Reason
	}
	if _, err := d.withdraw(reason, err.Error(), false); err != nil {
		l.background.Go(l.thawAll)
	}
}

// order seals and signs an order.
func (a account) order(source, target trust.Machine, t terms) (o opened, err error) {
	o = opened{Secret: newSecret(), Terms: t, Move: trust.Move{Account: a.roster.Account(), ID: uuid.New(), Source: source.Key, Target: target.Key}}
	order := trust.Order{Scope: a.roster.Scope(o.Move), Expires: time.Now().Add(orderTime).Unix(), Terms: o.Secret.seal(forTerms, t)}
	if order.ForSource, err = o.Secret.sealFor(source, o.Move); err != nil {
		return o, err
	}
	if order.ForTarget, err = o.Secret.sealFor(target, o.Move); err != nil {
		return o, err
	}
	o.Order = trust.Sign(a.signing, order)
	return o, nil
}

// cancel gives a chat back at once if it is not released, and otherwise asks for
// the target's word, or goes without it by force (R9).
func (l *Link) cancel(_ context.Context, p CancelParams) (move.Report, error) {
	e, err := l.findMove(p.Move)
	switch {
	case err != nil:
		return move.Report{}, err
	case e.Stage == settled:
		return e.Report, nil
	case !e.Leaving:
		return move.Report{}, fmt.Errorf("only %s, which holds the chat, can cancel this move: run `baton cancel %s` there", e.Report.From, p.Move)
	}
	d := l.departureOf(e.Move.ID)
	result, err := d.withdraw(errCancelled.Reason, errCancelled.Text, p.Force)
	if err != nil {
		l.background.Go(l.thawAll)
		return move.Report{}, err
	}
	if !result.State.Ended() {
		if p.IfUnreleased {
			return l.report(e.Move.ID), nil
		}
		if err := d.askToCancel(); err != nil {
			return move.Report{}, err
		}
	}
	// The relay hears of it now, or else when the link next connects.
	l.background.Go(func() { _, _ = wire.Drive.Call(l.ctx, &l.uplink, wire.DriveParams{Order: e.Order}) })
	return l.report(e.Move.ID), nil
}

func (d *departure) askToCancel() error {
	d.deciding.Lock()
	defer d.deciding.Unlock()
	e := d.entry()
	if e.Stage != released {
		return nil
	}
	e.Cancel = true
	return d.journal.put(e)
}

// findMove finds a move by a prefix of its id, or else the unsettled move of the chat so called.
func (l *Link) findMove(key string) (entry, error) {
	var found []entry
	for _, e := range l.journal.all() {
		if key != "" && strings.HasPrefix(e.Report.MoveID, strings.ToLower(key)) || e.Stage != settled && (key == e.Terms.Chat || key == e.Terms.SessionID) {
			found = append(found, e)
		}
	}
	switch len(found) {
	case 0:
		return entry{}, notFound("no move matches %q: see `baton moves`", key)
	case 1:
		return found[0], nil
	}
	return entry{}, protocol.Errorf(protocol.CodeInvalidParams, "%d moves match %q: give more of the id from `baton moves`", len(found), key)
}
