package store

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"baton/client/trust"
	"baton/daemon/durable"
)

var accountFormat = durable.Format[account]{Name: "baton.relay.account", Version: 1}

type account struct {
	Roster trust.Chain `json:"roster"`
	Opened time.Time   `json:"opened"`
}

// An Account is an account as its operator sees it.
type Account struct {
	Roster trust.Roster
	Opened time.Time
}

func decodeAccount(data []byte) (Account, error) {
	a, err := accountFormat.Unmarshal(data)
	if err != nil {
		return Account{}, err
	}
	roster, err := a.Roster.Verify()
	return Account{Roster: roster, Opened: a.Opened}, err
}

// Accounts are the rosters of the accounts that the relay serves.
type Accounts struct {
	table   table[account]
	rosters rosterCache
	moves   *Moves
}

// open stores the roster of a new account.
func (s *Accounts) open(ctx context.Context, roster trust.Roster) error {
	_, err := s.table.create(ctx, roster.Account().String(), account{Roster: roster.Chain(), Opened: time.Now()})
	return err
}

// Roster returns an account's roster.
func (s *Accounts) Roster(ctx context.Context, id trust.Hash) (trust.Roster, error) {
	entry, err := s.table.entry(ctx, id.String())
	if err != nil {
		return trust.Roster{}, err
	}
	return s.rosters.read(id, entry)
}

// MergeRoster stores chain if it extends the account's roster and allow agrees,
// and returns the roster as it then stands. On [trust.ErrFork] that is the stored one.
func (s *Accounts) MergeRoster(
	ctx context.Context, id trust.Hash, chain trust.Chain, allow func(before, after trust.Roster) error,
) (trust.Roster, error) {
	before, err := s.Roster(ctx, id)
	if err != nil {
		return before, err
	}
	after, err := before.Merge(chain)
	if err != nil || after.Len() == before.Len() {
		return before, err
	}
	_, _, err = s.table.update(ctx, id.String(), func(a *account) (err error) {
		if before, err = a.Roster.Verify(); err != nil {
			return err
		}
		if after, err = before.Merge(chain); err != nil {
			return err
		}
		a.Roster = after.Chain()
		return allow(before, after)
	})
	if err != nil {
		return before, err
	}
	// What a removed machine says counts for nothing, so its moves can never be settled.
	for _, m := range s.moves.Of(id) {
		if _, member := after.Machine(m.Source); !member {
			if err := s.moves.Delete(ctx, m); err != nil {
				s.table.backend.log.Warn("a removed machine's move stays until it expires", "move", m.ID, "error", err)
			}
		}
	}
	return after, nil
}

// All lists every account.
func (s *Accounts) All(ctx context.Context) (accounts []Account, err error) {
	entries, err := s.table.entries(ctx, jetstream.IgnoreDeletes())
	for _, entry := range entries {
		a, err := decodeAccount(entry.Value())
		if err != nil {
			return nil, err
		}
		accounts = append(accounts, a)
	}
	return accounts, err
}

// Empty reports whether the store has no account.
func (s *Accounts) Empty(ctx context.Context) (bool, error) {
	entries, err := s.table.entries(ctx, jetstream.IgnoreDeletes(), jetstream.MetaOnly())
	return len(entries) == 0 && err == nil, err
}

// Remove deletes an account with its moves and parked passes. The account goes
// after them, so that a removal that broke off can be repeated.
func (s *Accounts) Remove(ctx context.Context, id trust.Hash) error {
	if err := s.moves.deleteAllOf(ctx, id); err != nil {
		return err
	}
	if err := s.table.delete(ctx, id.String()); err != nil {
		return err
	}
	return s.moves.deleteAllOf(ctx, id) // those that its machines made meanwhile
}
