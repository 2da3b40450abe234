package mover

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"syscall"
	"time"

	"baton/client/link/internal/standby"

	"github.com/google/uuid"

	"baton/client"
	"baton/client/link/internal/account"
	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// Source implements [relayproto.Ends]. It journals a move that is new.
func (m *Mover) Source(ctx context.Context, ref relayproto.Ref) (move.Source, error) {
	if e, known := m.journal.get(ref.Move); known && e.Leaving && (!e.standsBy() || ref.Order == nil) {
		if m.overtaken(ctx, ref, e) {
			return nil, move.ErrStale
		}
		return m.sourceOf(ref.Move), nil
	} else if known && !e.Leaving {
		return nil, move.ReasonUnauthorized.Refuse("this machine is not the source of that move")
	}
	o, expires, err := m.openOrder(ctx, ref, asSource)
	if err != nil {
		return nil, err
	}
	if _, known := m.journal.get(ref.Move); o.Terms.Standby && !known { // the relay cannot start one
		return nil, errStandbyOff
	} else if o.Terms.Standby {
		return m.sourceOf(ref.Move), nil
	}
	e := m.newEntry(o, accepted)
	if late := time.Since(time.Unix(expires, 0)); late > 0 { // R6
		e.Step, e.Report.Reason = withdrawn, move.ReasonExpired
		e.Report.Error = "by the clock of " + e.Report.From + ", the order expired " + late.Round(time.Second).String() +
			" ago: check both machines' clocks, and move again"
	}
	s := m.sourceOf(ref.Move)
	isNew, err := s.accept(e)
	if isNew && err == nil && o.Terms.SendDraft {
		_, _ = s.Describe(m.ctx) // holds the queue back; the relay's own call hears of a failure
		err = m.sendDraft(o.Terms.SessionID)
	}
	return s, err
}

// overtaken reports whether a call belongs to a refresh that was under way when a move
// took its standby up. That pass would change the copy behind the back of the move's.
func (m *Mover) overtaken(ctx context.Context, ref relayproto.Ref, e Entry) bool {
	if !e.StoodBy || e.Step == settled || ref.Order == nil || ref.Order.Body == e.Order.Body {
		return false
	}
	o, _, err := m.openOrder(ctx, ref, asSource)
	return err == nil && o.Terms.Standby
}

// sourceOf returns the one source of a move that is in the journal, or about to be.
func (m *Mover) sourceOf(id uuid.UUID) *source {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sources[id]
	if s == nil {
		s = &source{mover: m, id: id, keeper: standby.New(m.options.Dial, m.journal.changed)}
		// A settled move only answers from the journal, which needs no lock.
		if s.entry().Step != settled {
			m.sources[id] = s
		}
	}
	return s
}

// Target implements [relayproto.Ends].
func (m *Mover) Target(ctx context.Context, ref relayproto.Ref) (move.Target, error) {
	t := m.findTarget(ref.Move)
	if t != nil && (!t.Terms.Standby || ref.Order == nil) {
		return t, nil
	}
	o, _, err := m.openOrder(ctx, ref, asTarget)
	if err != nil {
		return nil, err
	} else if t != nil {
		return t.takeUp(o)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.targets[ref.Move] == nil {
		m.targets[ref.Move] = &target{mover: m, opened: o, began: time.Now(), used: time.Now()}
	}
	return m.targets[ref.Move], nil
}

// findTarget returns the target of a move, if there is one, and keeps it from expiring.
func (m *Mover) findTarget(id uuid.UUID) *target {
	m.mu.Lock()
	defer m.mu.Unlock()
	t := m.targets[id]
	if t != nil {
		t.used = time.Now()
	}
	return t
}

// Failed implements [relayproto.Ends]. It seals the words of a refusal.
func (m *Mover) Failed(id uuid.UUID, err error) error {
	refusal, refused := errors.AsType[*move.Refusal](err)
	if !refused {
		if !errors.Is(err, move.ErrStale) && !errors.Is(err, context.Canceled) {
			m.log.Warn("a step of a move failed, and will be tried again", "move", id, "error", err)
		}
		return err
	}
	e, _ := m.journal.get(id)
	if t := m.findTarget(id); t != nil {
		e.Secret = t.Secret
	}
	if e.Secret == nil {
		m.log.Warn("a move is refused", "move", id, "error", err)
		return refusal
	}
	return &move.Refusal{Reason: refusal.Reason, Sealed: e.Secret.seal(forRefusal, refusal.Text)}
}

// transient are the errors that may go away by themselves.
var transient = []error{context.Canceled, protocol.ErrClosed, client.ErrUnavailable, move.ErrStale, trust.ErrBehind}

// refuse makes err end the move for the given reason, unless it has a reason already or is transient.
func (m *Mover) refuse(reason move.Reason, err error) error {
	err = move.FromDaemon(err)
	passing := slices.ContainsFunc(transient, func(cause error) bool { return errors.Is(err, cause) })
	// A git that was killed because the link stops looks like any other failure.
	if _, refused := errors.AsType[*move.Refusal](err); err == nil || refused || passing || m.ctx.Err() != nil {
		return err
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		reason = move.ReasonSpace
	}
	return reason.Refuse("%v", err)
}

func asSource(o trust.Order) (trust.Key, []byte) { return o.Source, o.ForSource }
func asTarget(o trust.Order) (trust.Key, []byte) { return o.Target, o.ForTarget }

// openOrder verifies that an order is from within the account and names this
// machine as the given end, and unseals it.
func (m *Mover) openOrder(
	ctx context.Context, ref relayproto.Ref, end func(trust.Order) (trust.Key, []byte),
) (o opened, expires int64, err error) {
	if ref.Order == nil {
		return o, 0, move.ErrStale
	}
	var order trust.Order
	err = m.verify(ctx, func(a account.Account) (err error) {
		if order, err = a.Roster.Order(*ref.Order); err != nil && (!errors.Is(err, trust.ErrBehind) || a.Fork != "") {
			order, err = a.Roster.PastOrder(*ref.Order)
		}
		return err
	})
	if err != nil {
		return o, 0, m.refuse(move.ReasonUnauthorized, err)
	}
	a := m.account()
	key, sealed := end(order)
	if key != a.Key || order.ID != ref.Move {
		return o, 0, move.ReasonUnauthorized.Refuse("the order is for another machine or move")
	}
	o = opened{Order: *ref.Order, Move: order.Move}
	if o.Secret, err = openSecret(a.Sealing, sealed, order.Move); err != nil {
		return o, 0, errUnsealed
	}
	err = o.Secret.open(forTerms, order.Terms, &o.Terms)
	return o, order.Expires, err
}

// verify runs check on the account, and again on a fresh roster if a statement's signer had a newer one.
func (m *Mover) verify(ctx context.Context, check func(account.Account) error) error {
	a := m.account()
	err := check(a)
	if errors.Is(err, trust.ErrBehind) && m.options.SyncRoster(ctx, a.Roster) == nil {
		return check(m.account())
	}
	return err
}

// verifyStatement returns what the given machine has signed about a move.
func verifyStatement[T trust.AboutMove](ctx context.Context, m *Mover, by trust.Key, about trust.Move, data []byte) (statement T, err error) {
	var signed trust.Signed[T]
	if json.Unmarshal(data, &signed) != nil {
		err = errors.New("the relay sent something other than " + statement.Context())
	} else {
		err = m.verify(ctx, func(a account.Account) (err error) {
			statement, err = trust.Said(a.Roster, by, about, signed)
			return err
		})
	}
	return statement, m.refuse(move.ReasonUnauthorized, err)
}

// stillOrdered refuses a move that the roster no longer allows.
func (m *Mover) stillOrdered(o opened) error {
	a := m.account()
	_, err := a.Active()
	if err == nil {
		_, err = a.Roster.Order(o.Order)
	}
	return m.refuse(move.ReasonUnauthorized, err)
}
