package store

import (
	"context"
	"errors"
	"time"

	"baton/client/move"
	"baton/client/trust"
	"baton/daemon/durable"
)

var (
	moveFormat  = durable.Format[Move]{Name: "baton.relay.move", Version: 1}
	endedFormat = durable.Format[Ended]{Name: "baton.relay.ended-move", Version: 1}
)

// A Move is a move that its source has not settled. Losing one loses no chat:
// the source reports it again.
type Move struct {
	Trace
	Order trust.Signed[trust.Order] `json:"order"`

	// Checked means that the target has been online for this move, and may have much of it.
	Checked bool `json:"checked,omitempty"`
	// Parking is set while the store holds a pass, or part of one.
	Parking *Parking `json:"parking,omitempty"`
	// Cancel asks the target, when it wakes, to forget the move.
	Cancel *move.Refusal `json:"cancel,omitempty"`
	// Receipt waits for the source to wake.
	Receipt []byte `json:"receipt,omitempty"`
}

// A Trace is what an operator sees of a move.
type Trace struct {
	trust.Move
	From    string    `json:"from"`
	To      string    `json:"to"`
	Started time.Time `json:"started"`
	Frozen  time.Time `json:"frozen,omitzero"`
	Bytes   int64     `json:"bytes"` // of the chat

	// Progress counts the wire bytes of every run, and was in its phase from Since on.
	Progress move.Progress `json:"progress"`
	Since    time.Time     `json:"since"`
	// Spent is the time in each earlier phase.
	Spent map[move.Phase]time.Duration `json:"spent,omitempty"`
}

// Enter moves the trace on to a phase.
func (t *Trace) Enter(phase move.Phase, now time.Time) {
	if phase == t.Progress.Phase {
		return
	}
	// A copy, because other holders of this trace share the map.
	spent := map[move.Phase]time.Duration{t.Progress.Phase: now.Sub(t.Since)}
	for phase, d := range t.Spent {
		spent[phase] += d
	}
	t.Spent, t.Since, t.Progress = spent, now, move.Progress{Phase: phase, Wire: t.Progress.Wire}
}

// Parking describes a pass that the store holds for a sleeping target.
type Parking struct {
	Since time.Time `json:"since"`
	// The larger of these counts against the quota.
	Reserved int64 `json:"reserved,omitempty"`
	Stored   int64 `json:"stored"`
	// Release is set once the pass is whole.
	Release []byte `json:"release,omitempty"`
}

// ParkedBytes is how much of its account's quota the move takes.
func (m Move) ParkedBytes() int64 {
	if m.Parking == nil || time.Since(m.Parking.Since) > ParkTime {
		return 0
	}
	return max(m.Parking.Reserved, m.Parking.Stored)
}

// Parked reports whether the target can finish the move without the source.
func (m Move) Parked() bool {
	return m.Parking != nil && m.Parking.Release != nil && time.Since(m.Parking.Since) <= ParkTime
}

func moveKey(m trust.Move) string { return m.Account.String() + "." + m.ID.String() }

// AddMove stores a move that is not stored yet.
func (s *Store) AddMove(ctx context.Context, m Move) error {
	revision, err := s.moves.create(ctx, moveKey(m.Move), m)
	if err == nil {
		s.active.put(m, revision)
	}
	return err
}

// Move reads a move as it stands now.
func (s *Store) Move(ctx context.Context, id trust.Move) (Move, error) {
	m, _, err := s.moves.get(ctx, moveKey(id))
	return m, err
}

// UpdateMove changes a stored move. It may call change more than once.
func (s *Store) UpdateMove(ctx context.Context, id trust.Move, change func(*Move)) error {
	m, revision, err := s.moves.update(ctx, moveKey(id), func(m *Move) error {
		change(m)
		return nil
	})
	if err == nil {
		s.active.put(m, revision)
	}
	return err
}

// DeleteMove deletes a move and what is parked for it.
func (s *Store) DeleteMove(ctx context.Context, m Move) error {
	if m.Parking != nil {
		if err := s.Pass(m.Move).Drop(ctx); err != nil {
			return err
		}
	}
	return s.moves.kv.Delete(ctx, moveKey(m.Move))
}

// Ended is a move whose outcome is known.
type Ended struct {
	Trace
	At     time.Time   `json:"at"`
	State  move.State  `json:"state"`
	Reason move.Reason `json:"reason,omitempty"`
}

// RecordEnd notes an outcome. Of all calls for one move, on any node, only one is first.
func (s *Store) RecordEnd(ctx context.Context, e Ended) (first bool, err error) {
	if _, err = s.history.create(ctx, moveKey(e.Move), e); errors.Is(err, ErrExists) {
		return false, nil
	}
	return err == nil, err
}
