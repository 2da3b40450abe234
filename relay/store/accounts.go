package store

import (
	"context"
	"time"

	"baton/client/trust"
	"baton/daemon/durable"
)

var (
	accountFormat = durable.Format[account]{Name: "baton.relay.account", Version: 1}
	codeFormat    = durable.Format[Code]{Name: "baton.relay.code", Version: 1}
)

type account struct {
	Roster trust.Chain `json:"roster"`
	Opened time.Time   `json:"opened"`
}

// OpenAccount stores the roster of a new account.
func (s *Store) OpenAccount(ctx context.Context, roster trust.Roster) error {
	_, err := s.accounts.create(ctx, roster.Account().String(), account{Roster: roster.Chain(), Opened: time.Now()})
	return err
}

// Roster returns an account's roster.
func (s *Store) Roster(ctx context.Context, id trust.Hash) (trust.Roster, error) {
	roster, _, err := s.MergeRoster(ctx, id, nil)
	return roster, err
}

// MergeRoster stores chain if it extends the account's roster, and returns the
// roster as it then stands. On [trust.ErrFork] that is the stored one.
func (s *Store) MergeRoster(ctx context.Context, id trust.Hash, chain trust.Chain) (roster trust.Roster, changed bool, err error) {
	_, _, err = s.accounts.update(ctx, id.String(), func(a *account) (err error) {
		if roster, err = a.Roster.Verify(); err != nil {
			return err
		}
		if roster, err = roster.Merge(chain); err != nil {
			return err
		}
		if changed = roster.Len() > len(a.Roster); !changed {
			return errUnchanged
		}
		a.Roster = roster.Chain()
		return nil
	})
	return roster, changed && err == nil, err
}

// An Account is an account as its operator sees it.
type Account struct {
	Roster trust.Roster
	Opened time.Time
}

// Accounts lists every account.
func (s *Store) Accounts(ctx context.Context) (accounts []Account, err error) {
	err = s.accounts.each(ctx, func(a account) error {
		roster, err := a.Roster.Verify()
		accounts = append(accounts, Account{Roster: roster, Opened: a.Opened})
		return err
	})
	return accounts, err
}

// Empty reports whether no account was ever opened.
func (s *Store) Empty(ctx context.Context) (bool, error) {
	status, err := s.accounts.kv.Status(ctx)
	return err == nil && status.Values() == 0, err
}

// RemoveAccount deletes an account with its moves and parked passes.
func (s *Store) RemoveAccount(ctx context.Context, id trust.Hash) error {
	if err := s.accounts.kv.Purge(ctx, id.String()); err != nil {
		return err
	}
	for _, m := range s.AccountMoves(id) {
		if err := s.DeleteMove(ctx, m); err != nil {
			return err
		}
	}
	return nil
}

// A Code is what the relay knows of a code. Of its own it knows the secret; of a
// machine's, only where to send applications. Its own have an account once used.
type Code struct {
	Secret  string     `json:"secret,omitempty"`
	Account trust.Hash `json:"account,omitzero"`
	Inviter trust.Key  `json:"inviter,omitzero"`
}

// AddCode stores a code for a day.
func (s *Store) AddCode(ctx context.Context, id string, code Code) error {
	_, err := s.codes.create(ctx, id, code)
	return err
}

// Code looks a code up.
func (s *Store) Code(ctx context.Context, id string) (Code, error) {
	code, _, err := s.codes.get(ctx, id)
	return code, err
}

// UseCode spends the relay's code on one account. It may be repeated for that one.
func (s *Store) UseCode(ctx context.Context, id string, account trust.Hash) error {
	_, _, err := s.codes.update(ctx, id, func(c *Code) error {
		switch c.Account {
		case account:
			return errUnchanged
		case trust.Hash{}:
			c.Account = account
			return nil
		}
		return ErrExists
	})
	return err
}
