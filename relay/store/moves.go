package store

import (
	"context"
	"math"
	"time"

	"baton/client/trust"
)

// Moves are the moves that their source has not settled.
type Moves struct {
	table   table[Move]
	mirror  mirror
	passes  *Passes
	history *History
}

func moveKey(m trust.Move) string { return m.Account.String() + "." + m.ID.String() }

// Add stores a move that is not stored yet.
func (s *Moves) Add(ctx context.Context, m Move) error {
	if err := m.check(); err != nil {
		return err
	}
	revision, err := s.table.create(ctx, moveKey(m.Move), m)
	if err == nil {
		s.mirror.set(moveKey(m.Move), &m, revision)
	}
	return err
}

// Get reads a move as it stands now.
func (s *Moves) Get(ctx context.Context, id trust.Move) (Move, error) {
	return s.table.get(ctx, moveKey(id))
}

// Update changes a stored move. It may call change more than once.
func (s *Moves) Update(ctx context.Context, id trust.Move, change func(*Move)) error {
	m, revision, err := s.table.update(ctx, moveKey(id), func(m *Move) error {
		change(m)
		return m.check()
	})
	if err == nil {
		s.mirror.set(moveKey(id), &m, revision)
	}
	return err
}

// Delete deletes a move and what is parked for it.
func (s *Moves) Delete(ctx context.Context, m Move) error {
	if m.Parking != nil {
		if err := s.passes.Of(m.Move).Drop(ctx); err != nil {
			return err
		}
	}
	err := s.table.delete(ctx, moveKey(m.Move))
	if err == nil {
		s.mirror.set(moveKey(m.Move), nil, math.MaxUint64)
	}
	return err
}

// abandon ends a move that its source can no longer settle.
func (s *Moves) abandon(ctx context.Context, m Move) error {
	ended := Ended{Trace: m.Trace, At: time.Now(), State: Abandoned}
	ended.Enter("", ended.At)
	if _, err := s.history.Add(ctx, ended); err != nil {
		return err
	}
	return s.Delete(ctx, m)
}

// deleteAllOf deletes an account's moves, and any pass that has outlived its move.
func (s *Moves) deleteAllOf(ctx context.Context, account trust.Hash) error {
	for _, m := range s.Of(account) {
		if err := s.abandon(ctx, m); err != nil {
			return err
		}
	}
	return s.passes.purge(ctx, parkedSubjects+account.String()+".>")
}
