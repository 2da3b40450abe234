package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"baton/client/trust"
	"baton/daemon/durable"
)

var (
	// ErrRemoved means that the operator has removed the account. It is an [ErrNotFound].
	ErrRemoved = fmt.Errorf("the account was removed: %w", ErrNotFound)
	// ErrBarred means that the operator has barred the machine.
	ErrBarred = errors.New("the machine is barred")
)

var accountFormat = durable.Format[account]{Name: "baton.relay.account", Version: 2}

// An account's record is never deleted. A removal leaves all of it but the roster.
type account struct {
	Roster  trust.Chain `json:"roster"`
	Opened  time.Time   `json:"opened"`
	Label   string      `json:"label,omitempty"`
	Barred  []trust.Key `json:"barred,omitempty"`
	Removed time.Time   `json:"removed,omitzero"`
}

func (a *account) bar(machine trust.Key) {
	if !slices.Contains(a.Barred, machine) {
		a.Barred = append(a.Barred, machine)
	}
}

// Accounts are the rosters of the accounts that the relay serves, and what its operator has said of them.
type Accounts struct {
	table     table[account]
	rosters   rosterCache
	directory directory
	moves     *Moves
	sightings *Sightings
}

// open stores the roster of a new account. One that exists only takes the label, if there is one.
func (s *Accounts) open(ctx context.Context, roster trust.Roster, label string) error {
	_, err := s.table.create(ctx, roster.Account().String(), account{Roster: roster.Chain(), Opened: time.Now(), Label: label})
	if !errors.Is(err, ErrExists) {
		return err
	} else if label == "" {
		return nil
	}
	return s.SetLabel(ctx, roster.Account(), label)
}

func (s *Accounts) read(ctx context.Context, id trust.Hash) (verified, error) {
	entry, err := s.table.entry(ctx, id.String())
	if err != nil {
		return verified{}, err
	}
	a, err := s.rosters.read(id, entry)
	if !a.Removed.IsZero() {
		return verified{}, ErrRemoved
	}
	return a, err
}

// Roster returns an account's roster.
func (s *Accounts) Roster(ctx context.Context, id trust.Hash) (trust.Roster, error) {
	a, err := s.read(ctx, id)
	return a.roster, err
}

// RosterFor is Roster for one machine, and returns [ErrBarred] if the relay must not serve that.
func (s *Accounts) RosterFor(ctx context.Context, id trust.Hash, machine trust.Key) (trust.Roster, error) {
	a, err := s.read(ctx, id)
	if slices.Contains(a.Barred, machine) {
		return trust.Roster{}, ErrBarred
	}
	return a.roster, err
}

// MergeRoster stores a machine's chain if it extends the account's roster and allow agrees,
// and returns the roster as it then stands. On [trust.ErrFork] that is the stored one.
func (s *Accounts) MergeRoster(
	ctx context.Context, id trust.Hash, from trust.Key, chain trust.Chain, allow func(before, after trust.Roster) error,
) (trust.Roster, error) {
	before, err := s.RosterFor(ctx, id, from)
	if err != nil {
		return before, err
	}
	after, err := before.Merge(chain)
	if err != nil || after.Tip() == before.Tip() {
		return before, err
	}
	err = s.change(ctx, id, func(a *account) (err error) {
		if before, err = a.Roster.Verify(); err != nil {
			return err
		}
		if after, err = before.Merge(chain); err != nil {
			return err
		}
		a.Roster = after.Chain()
		// A barred machine must not come back under a key that it adds. A personal one could add that key itself.
		if by, _ := before.Machine(from); by.Role != trust.Personal && slices.ContainsFunc(a.Roster, func(e trust.Signed[trust.Entry]) bool {
			return slices.Contains(a.Barred, e.Signer) && !slices.ContainsFunc(before.Chain(), e.Equal)
		}) {
			return ErrBarred
		}
		return allow(before, after)
	})
	if err != nil {
		return before, err
	}
	// What a removed machine says counts for nothing, so its moves can never be settled.
	for _, m := range s.moves.Of(id) {
		if _, member := after.Machine(m.Source); !member {
			if err := s.moves.abandon(ctx, m); err != nil {
				s.table.backend.log.Warn("a removed machine's move stays until it expires", s.Attr(id), "move", m.ID, "error", err)
			}
		}
	}
	return after, nil
}

// change updates an account that has not been removed.
func (s *Accounts) change(ctx context.Context, id trust.Hash, change func(*account) error) error {
	_, _, err := s.table.update(ctx, id.String(), func(a *account) error {
		if !a.Removed.IsZero() {
			return ErrRemoved
		}
		return change(a)
	})
	return err
}

// SetLabel says whose an account is.
func (s *Accounts) SetLabel(ctx context.Context, id trust.Hash, label string) error {
	return s.change(ctx, id, func(a *account) error {
		a.Label = label
		return nil
	})
}

// Bar keeps one of an account's machines from the relay for good, and the reusable code that added it,
// with which it would join anew. Only the account's own machines can take either out of the roster.
func (s *Accounts) Bar(ctx context.Context, id trust.Hash, machine trust.Key) error {
	return s.change(ctx, id, func(a *account) error {
		roster, err := a.Roster.Verify()
		if code, has := reusableCodes(roster)[machine]; has {
			a.bar(code.Key)
		}
		a.bar(machine)
		return err
	})
}

// reusableCodes returns, by machine, the codes that have added one and still work.
func reusableCodes(roster trust.Roster) map[trust.Key]trust.Grant {
	codes := map[trust.Key]trust.Grant{}
	for _, code := range roster.Codes() {
		for _, m := range roster.AddedBy(code.Key) {
			codes[m.Key] = code.Grant
		}
	}
	return codes
}

// Remove closes an account for good, and deletes its roster, moves and parked passes.
// The account is closed after the rest, so that a removal that broke off can be repeated.
func (s *Accounts) Remove(ctx context.Context, id trust.Hash) error {
	if err := errors.Join(s.moves.deleteAllOf(ctx, id), s.sightings.table.delete(ctx, id.String())); err != nil {
		return err
	}
	err := s.change(ctx, id, func(a *account) error {
		a.Roster, a.Barred, a.Removed = nil, nil, time.Now()
		return nil
	})
	if err != nil && !errors.Is(err, ErrRemoved) {
		return err
	}
	return s.moves.deleteAllOf(ctx, id) // those that its machines made meanwhile
}
