package trust

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/google/uuid"
)

// A Move identifies one move: no statement about it counts for another.
type Move struct {
	Account Hash      `json:"account"`
	ID      uuid.UUID `json:"id"`
	Source  Key       `json:"source"`
	Target  Key       `json:"target"`
}

// A Scope opens every statement about a move.
type Scope struct {
	Move
	Head Hash `json:"head"`           // of the signer's roster
	Uses int  `json:"uses,omitempty"` // of reusable codes, since that head
}

func (s Scope) scope() Scope { return s }

// An Order is a personal machine's word: move this chat from Source to Target.
type Order struct {
	Scope
	Expires int64 `json:"expires"` // Unix seconds; only the source checks it (R6)

	// The move's secret is sealed to each end, and the chat and options under it.
	ForSource []byte `json:"forSource"`
	ForTarget []byte `json:"forTarget"`
	Terms     []byte `json:"terms"`
}

// Context implements [Statement].
func (Order) Context() string { return "baton.order.v1" }

// A Release is the source's word: this digest is the whole frozen chat, and I
// will not take it back on my own.
type Release struct {
	Scope
	Digest Hash `json:"digest"` // salted with the move's secret
}

// Context implements [Statement].
func (Release) Context() string { return "baton.release.v1" }

// A Receipt is the target's final word on whether the chat landed.
type Receipt struct {
	Scope
	Landed bool   `json:"landed"`
	Reason string `json:"reason,omitempty"` // a fixed code, if it did not
	Detail []byte `json:"detail,omitempty"` // sealed
}

// Context implements [Statement].
func (Receipt) Context() string { return "baton.receipt.v1" }

// A Login answers a relay's challenge. It names the address that was dialled,
// so that one relay cannot use it at another.
type Login struct {
	Account   Hash   `json:"account"`
	Challenge string `json:"challenge"`
	Address   string `json:"address"`
}

// Context implements [Statement].
func (Login) Context() string { return "baton.login.v1" }

// ErrBehind means that a statement names a roster head that is not in ours. Its
// signer may know of a removal, so the statement waits until we know it too.
var ErrBehind = errors.New("the signer has a newer or different roster")

// Scope returns the scope of a statement about m, signed on this roster.
func (r Roster) Scope(m Move) Scope { return Scope{Move: m, Head: r.Head(), Uses: r.uses()} }

// Order verifies that a personal machine of the account ordered a move between
// two of its members.
func (r Roster) Order(signed Signed[Order]) (Order, error) {
	order, err := signed.Open()
	if err != nil {
		return order, err
	}
	if err := cmp.Or(r.knows(order.Scope), r.has(signed.Signer), r.has(order.Source), r.has(order.Target)); err != nil {
		return order, err
	}
	if signer, _ := r.Machine(signed.Signer); signer.Role != Personal {
		return order, fmt.Errorf("%s is a cloud machine and cannot order a move", signer.Name)
	}
	if order.Source == order.Target {
		return order, errors.New("the source and the target are the same machine")
	}
	return order, nil
}

// PastOrder verifies that an order came from within the account, even if a
// machine that it involves has been removed since. Such a move can only be ended.
func (r Roster) PastOrder(signed Signed[Order]) (Order, error) {
	order, err := signed.Open()
	if err != nil {
		return order, err
	}
	if signer, _ := r.Ever(signed.Signer); signer.Role != Personal || order.Account != r.Account() {
		return order, errors.New("the order is not from a personal machine of this account")
	}
	return order, nil
}

// AboutMove is a statement that embeds a [Scope].
type AboutMove interface {
	Statement
	scope() Scope
}

// Said verifies that the member by made a statement about the move m.
func Said[T AboutMove](r Roster, by Key, m Move, signed Signed[T]) (T, error) {
	statement, err := signed.Open()
	switch {
	case err != nil:
		return statement, err
	case signed.Signer != by:
		return statement, fmt.Errorf("the wrong machine signed %s", statement.Context())
	case statement.scope().Move != m:
		return statement, fmt.Errorf("%s is about another move", statement.Context())
	}
	return statement, cmp.Or(r.knows(statement.scope()), r.has(by))
}

func (r Roster) knows(s Scope) error {
	switch {
	case s.Account != r.Account():
		return errors.New("the statement is from another account")
	case !r.Knows(s.Head), s.Head == r.Head() && s.Uses > r.uses():
		return ErrBehind
	}
	return nil
}

func (r Roster) has(key Key) error {
	if _, ok := r.Machine(key); ok {
		return nil
	}
	if m, ok := r.Ever(key); ok {
		return fmt.Errorf("%s was removed from the account", m.Name)
	}
	return errors.New("the statement involves a machine that is not in the account")
}
