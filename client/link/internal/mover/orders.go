package mover

import (
	"errors"
	"time"

	"github.com/google/uuid"

	"baton/client/link/internal/account"
	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// orderTime is how long an order can start a move. It allows for clocks that disagree.
const orderTime = time.Hour

// Order starts a move, which takes up a standby unless up is zero.
func (m *Mover) Order(source, target trust.Machine, t Terms, up TakeUp) (move.Report, error) {
	a := m.account()
	var err error
	if t.Homeward, err = signHomeward(a, source, target, t, up); err != nil {
		return move.Report{}, err
	}
	o, err := signOrder(a, source, target, t, up)
	if err != nil {
		return move.Report{}, err
	}
	if source.Key == a.Key {
		err = m.push(o)
	} else {
		err = m.pull(o)
	}
	return m.report(o.Move.ID), err
}

func signOrder(a account.Account, source, target trust.Machine, t Terms, up TakeUp) (o opened, err error) {
	if up.Secret == nil {
		up = TakeUp{uuid.New(), newSecret()}
	}
	o = opened{Secret: up.Secret, Terms: t, Move: trust.Move{Account: a.Roster.Account(), ID: up.Move, Source: source.Key, Target: target.Key}}
	order := trust.Order{Scope: a.Roster.Scope(o.Move), Expires: time.Now().Add(orderTime).Unix(), Terms: o.Secret.seal(forTerms, t)}
	if order.ForSource, err = o.Secret.sealFor(source, o.Move); err != nil {
		return o, err
	}
	if order.ForTarget, err = o.Secret.sealFor(target, o.Move); err != nil {
		return o, err
	}
	o.Order = trust.Sign(a.Signing, order)
	return o, nil
}

func (m *Mover) newEntry(o opened, at step) Entry {
	a := m.account()
	return Entry{opened: o, Step: at, Leaving: o.Move.Source == a.Key, Report: move.Report{
		MoveID: o.Move.ID.String(), State: move.Moving, SessionID: o.Terms.SessionID, Name: o.Terms.Chat,
		From: a.Name(o.Move.Source), To: a.Name(o.Move.Target), StartedAt: time.Now().UnixMilli(),
		Progress: move.Progress{Phase: move.PhaseCheck}, LeftBehind: []string{},
		Include: o.Terms.Include, Setup: o.Terms.Setup, Away: o.Terms.Away,
	}}
}

// push journals an order for a chat on this machine and hands it to the relay.
// If that fails, the chat is given back, and the report says why.
func (m *Mover) push(o opened) error {
	s := m.sourceOf(o.Move.ID)
	e := m.newEntry(o, accepted)
	if isNew, err := s.accept(e); err != nil {
		return err
	} else if !isNew {
		return move.ReasonBusy.Refuse("%s is on its way to %s already: see `baton moves`", e.Terms.Chat, e.Report.To)
	}
	// From here on no queued prompt starts, however long the relay takes.
	chat, err := s.Describe(m.ctx)
	if o.Terms.SendDraft { // even after a failure, when it runs here
		err = errors.Join(err, m.sendDraft(o.Terms.SessionID))
	}
	if err == nil {
		_, err = relayproto.Drive.Call(m.ctx, m.options.Relay, relayproto.DriveParams{
			Order: o.Order, Fresh: true, Page: protocol.Page{Data: chat.Data}, Bytes: chat.Bytes,
		})
	}
	if err == nil {
		return nil
	}
	reason, text := move.ReasonFailed, err.Error()
	if why, refused := errors.AsType[*move.Refusal](err); refused {
		reason = why.Reason
	}
	_, _ = s.insist(reason, text, false)
	return nil
}

func (m *Mover) sendDraft(chat string) error {
	c, err := m.options.Dial(m.ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	draft, err := c.Draft(m.ctx, chat)
	if err != nil {
		return err
	}
	if _, err = c.Send(m.ctx, chat, draft); err != nil {
		return err
	}
	return c.SetDraft(m.ctx, chat, "")
}

// Hurry has a move from this machine cut the running turn, and not wait for it.
func (m *Mover) Hurry(id uuid.UUID) (_ move.Report, err error) {
	if e, _ := m.journal.get(id); e.Leaving {
		err = m.sourceOf(id).changeAt(accepted, func(e *Entry) { e.Terms.Interrupt = true })
	}
	return m.report(id), err
}

// Cancel gives a chat of this machine back, at once if it is not released. Otherwise
// it asks for the target's receipt, or goes without by force, or lets the move go on (R9).
func (m *Mover) Cancel(e Entry, force, ifUnreleased bool) (move.Report, error) {
	s := m.sourceOf(e.Move.ID)
	result, err := s.insist(errCancelled.Reason, errCancelled.Text, force)
	switch {
	case err != nil:
	case !result.State.Ended() && ifUnreleased:
		return m.report(s.id), nil
	case !result.State.Ended():
		// The move refuses its next step, so the relay asks the target to forget it.
		err = s.changeAt(released, func(e *Entry) { e.Cancel = true })
	}
	if err == nil { // the relay hears of it now, or else when the link next connects
		m.background.Go(func() { _, _ = relayproto.Drive.Call(m.ctx, m.options.Relay, relayproto.DriveParams{Order: e.Order}) })
	}
	return m.report(s.id), err
}

// insist withdraws a move, and after a failure tries again until the link stops.
// That needs only the disk and the daemon, and no relay may be driving the move.
func (s *source) insist(reason move.Reason, text string, force bool) (move.Result, error) {
	result, err := s.withdraw(reason, text, force)
	if err != nil {
		s.mover.background.Go(func() {
			backoff := wait.Backoff{First: 200 * time.Millisecond, Last: 20 * time.Second}
			for failed := err; failed != nil && backoff.Wait(s.mover.ctx); {
				_, failed = s.withdraw(reason, text, false)
			}
		})
	}
	return result, err
}
