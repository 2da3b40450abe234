package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"baton/client/trust"
	"baton/daemon/durable"
)

var (
	codeFormat    = durable.Format[Code]{Name: "baton.relay.code", Version: 2}
	invitesFormat = durable.Format[invites]{Name: "baton.relay.invites", Version: 1}
)

// A Code is what the relay knows of a code. One that its operator made has the
// Secret, and an Account once it is used. One that a machine made has only the
// Account and the Inviter, to which applications are sent.
type Code struct {
	Secret  string     `json:"secret,omitempty"`
	Account trust.Hash `json:"account,omitzero"`
	Inviter trust.Key  `json:"inviter,omitzero"`
	// Opened means that the code has made its account, and must not make it again in a store that has lost it.
	Opened bool `json:"opened,omitempty"`
	// Label is for the account that the code opens.
	Label string `json:"label,omitempty"`
}

// Codes are the codes of the last day.
type Codes struct {
	table    table[Code]
	invites  table[invites]
	accounts *Accounts
}

// Add stores a code for a day. It may be repeated.
func (s *Codes) Add(ctx context.Context, id string, code Code) error {
	_, err := s.table.create(ctx, id, code)
	return err
}

// Get looks a code up.
func (s *Codes) Get(ctx context.Context, id string) (Code, error) { return s.table.get(ctx, id) }

// New makes a code that opens one account, within a day.
func (s *Codes) New(ctx context.Context, label string) (trust.Code, error) {
	for {
		code := trust.NewCode()
		if err := s.Add(ctx, code.ID, Code{Secret: code.Secret, Label: label}); !errors.Is(err, ErrExists) {
			return code, err
		}
	}
}

// An UnusedCode is an operator's code that can still open an account.
type UnusedCode struct {
	ID, Label string
	Expires   time.Time
}

// Unused lists the operator's codes that can still open an account, oldest first.
func (s *Codes) Unused(ctx context.Context) (codes []UnusedCode, err error) {
	entries, err := s.table.entries(ctx, jetstream.IgnoreDeletes())
	for _, entry := range entries {
		if c, err := s.table.format.Unmarshal(entry.Value()); err == nil && c.Secret != "" && c.Account == (trust.Hash{}) {
			codes = append(codes, UnusedCode{entry.Key(), c.Label, entry.Created().Add(codeTime)})
		}
	}
	slices.SortFunc(codes, func(a, b UnusedCode) int { return a.Expires.Compare(b.Expires) })
	return codes, err
}

// Revoke voids an operator's code, and returns it as it was. One that has been used gives [ErrExists].
func (s *Codes) Revoke(ctx context.Context, id string) (was Code, err error) {
	_, _, err = s.table.update(ctx, id, func(c *Code) error {
		switch was = *c; {
		case c.Secret == "":
			return ErrNotFound
		case c.Account != trust.Hash{}:
			return ErrExists
		}
		*c = Code{} // a delete could undo a join that came in between
		return nil
	})
	return was, err
}

// Redeem spends an operator's code on opening an account for a machine. It may be repeated while that
// account exists, and otherwise returns [ErrExists]. [ErrRemoved] and [ErrBarred] leave the code unspent.
func (s *Codes) Redeem(ctx context.Context, id string, machine trust.Key, roster trust.Roster) error {
	if _, err := s.accounts.RosterFor(ctx, roster.Account(), machine); errors.Is(err, ErrRemoved) || errors.Is(err, ErrBarred) {
		return err
	}
	code, _, err := s.table.update(ctx, id, func(c *Code) error {
		if c.Secret == "" {
			return ErrNotFound
		} else if c.Account != (trust.Hash{}) && c.Account != roster.Account() {
			return ErrExists
		}
		c.Account = roster.Account()
		return nil
	})
	if err != nil {
		return err
	}
	if code.Opened {
		if _, err = s.accounts.Roster(ctx, code.Account); errors.Is(err, ErrNotFound) {
			return ErrExists
		}
		return err
	}
	if err := s.accounts.open(ctx, roster, code.Label); err != nil {
		return err
	}
	_, _, err = s.table.update(ctx, id, func(c *Code) error {
		c.Opened = true
		return nil
	})
	return err
}

// invites are the codes that an account's machines have asked for, and when.
type invites map[string]time.Time

// CountInvite notes that an account wants a code stored, unless it has reached
// its limit for the last day.
func (s *Codes) CountInvite(ctx context.Context, account trust.Hash, id string, limit int) (allowed bool, err error) {
	err = s.invites.upsert(ctx, "by."+account.String(), invites{}, func(made *invites) error {
		maps.DeleteFunc(*made, func(_ string, at time.Time) bool { return time.Since(at) > codeTime })
		_, allowed = (*made)[id]
		if !allowed && len(*made) < limit {
			(*made)[id], allowed = time.Now(), true
		}
		return nil
	})
	return allowed && err == nil, err
}
