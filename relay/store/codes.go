package store

import (
	"context"
	"errors"
	"maps"
	"time"

	"baton/client/trust"
	"baton/daemon/durable"
)

var (
	codeFormat    = durable.Format[Code]{Name: "baton.relay.code", Version: 1}
	invitesFormat = durable.Format[invites]{Name: "baton.relay.invites", Version: 1}
)

// A Code is what the relay knows of a code. One that its operator made has the
// Secret, and an Account once it is used. One that a machine made has only the
// Account and the Inviter, to which applications are sent.
type Code struct {
	Secret  string     `json:"secret,omitempty"`
	Account trust.Hash `json:"account,omitzero"`
	Inviter trust.Key  `json:"inviter,omitzero"`
	// Opened means that the code has made its account, and must not bring it back once it is removed.
	Opened bool `json:"opened,omitempty"`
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

// Redeem spends an operator's code on opening an account. It may be repeated
// while that account exists, and otherwise returns [ErrExists].
func (s *Codes) Redeem(ctx context.Context, id string, roster trust.Roster) error {
	code, _, err := s.table.update(ctx, id, func(c *Code) error {
		if c.Account != (trust.Hash{}) && c.Account != roster.Account() {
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
	if err := s.accounts.open(ctx, roster); err != nil && !errors.Is(err, ErrExists) {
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
