package link

import (
	"context"
	"errors"
	"syscall"

	"github.com/google/uuid"

	"baton/client"
	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// ends is the link as [relayproto.Ends].
type ends struct{ *Link }

func (l ends) Source(ctx context.Context, ref relayproto.Ref) (move.Source, error) {
	d, err := l.departure(ctx, ref)
	if err != nil {
		return nil, err
	}
	return d, nil
}

func (l ends) Target(ctx context.Context, ref relayproto.Ref) (move.Target, error) {
	a, err := l.arrival(ctx, ref)
	if err != nil {
		return nil, err
	}
	return a, nil
}

func (l ends) Failed(id uuid.UUID, err error) error {
	refusal, refused := errors.AsType[*move.Refusal](err)
	if !refused {
		if !errors.Is(err, move.ErrStale) && !errors.Is(err, context.Canceled) {
			l.log.Warn("a step of a move failed, and will be tried again", "move", id, "error", err)
		}
		return err
	}
	e, _ := l.journal.get(id)
	l.mu.Lock()
	if a := l.arrivals[id]; a != nil {
		e.Secret = a.Secret
	}
	l.mu.Unlock()
	if e.Secret == nil {
		l.log.Warn("a move is refused", "move", id, "error", err)
		return refusal
	}
	return &move.Refusal{Reason: refusal.Reason, Sealed: e.Secret.seal(forRefusal, refusal.Text)}
}

// explain returns the words of a refusal that came through the relay.
func (s secret) explain(why *move.Refusal) (text string) {
	if s.open(forRefusal, why.Sealed, &text) == nil {
		return text
	}
	if why.Text != "" {
		return "the relay says: " + why.Text
	}
	return why.Error()
}

// passing reports whether err may go away by itself.
func passing(err error) bool {
	for _, cause := range []error{context.Canceled, protocol.ErrClosed, client.ErrUnavailable, move.ErrStale, trust.ErrBehind} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}

// refuse makes err end the move for the given reason, unless it has one or may pass.
func (l *Link) refuse(reason move.Reason, err error) error {
	err = move.FromDaemon(err)
	// A git that was killed because the link stops looks like any other failure.
	if _, refused := errors.AsType[*move.Refusal](err); err == nil || refused || passing(err) || l.ctx.Err() != nil {
		return err
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		reason = move.ReasonSpace
	}
	return reason.Refuse("%v", err)
}

// openOrder verifies that an order is from within the account and names this
// machine as the given end, and unseals it.
func (l *Link) openOrder(
	ctx context.Context, ref relayproto.Ref, end func(trust.Order) (trust.Key, []byte),
) (o opened, expires int64, err error) {
	if ref.Order == nil {
		return o, 0, move.ErrStale
	}
	order, err := verify(ctx, l, func(a account) (trust.Order, error) {
		if order, err := a.roster.Order(*ref.Order); err == nil || errors.Is(err, trust.ErrBehind) && a.Fork == "" {
			return order, err
		}
		return a.roster.PastOrder(*ref.Order)
	})
	if err != nil {
		return o, 0, l.refuse(move.ReasonUnauthorized, err)
	}
	a := l.account.get()
	key, sealed := end(order)
	if key != a.key || order.ID != ref.Move {
		return o, 0, move.ReasonUnauthorized.Refuse("the order is for another machine or move")
	}
	o = opened{Order: *ref.Order, Move: order.Move}
	if o.Secret, err = a.openSecret(sealed, order.Move); err != nil {
		return o, 0, errUnsealed
	}
	err = o.Secret.open(forTerms, order.Terms, &o.Terms)
	return o, order.Expires, err
}

// stillOrdered refuses a move that the roster no longer allows.
func (l *Link) stillOrdered(o opened) error {
	a := l.account.get()
	_, err := a.active()
	if err == nil {
		_, err = a.roster.Order(o.Order)
	}
	return l.refuse(move.ReasonUnauthorized, err)
}
