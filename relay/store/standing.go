package store

import (
	"time"

	"baton/client/move"
	"baton/client/trust"
)

// Phase is the stored phase, except that a move at rest is parked only while the
// store really has its pass.
func (m Move) Phase() move.Phase {
	switch phase := m.Progress.Phase; {
	case m.Receipt != nil:
		return move.PhaseCommit
	case phase != move.PhaseParked && phase != move.PhaseStalled:
		return phase
	case m.Parked():
		return move.PhaseParked
	}
	return move.PhaseStalled
}

// Undecided returns since when the move has kept its chat from running anywhere,
// with nothing in the store that could settle it. Otherwise it returns zero.
//
// A source that was asked to freeze and then fell silent counts too: it may have
// frozen the chat, and cannot say so.
func (m Move) Undecided() time.Time {
	switch _, asked := m.Spent[move.PhaseWait]; {
	case m.Parked() || m.Receipt != nil:
		return time.Time{}
	case m.Frozen.IsZero() && asked && m.Phase() == move.PhaseStalled:
		return m.Since
	}
	return m.Frozen
}

// Driver returns the machine whose node drives the move, if it is stored as under way.
func (m Move) Driver() (machine trust.Key, driven bool) {
	machine = m.Source
	if m.Parked() {
		machine = m.Target
	}
	return machine, m.Receipt == nil && m.Progress.Phase != move.PhaseParked && m.Progress.Phase != move.PhaseStalled
}

// MarkUndriven corrects this copy of a move whose driver ended without storing
// where it stood, as when its node dies.
func (m *Move) MarkUndriven() {
	if m.Parked() {
		m.Enter(move.PhaseParked, m.Since)
		return
	}
	heard := m.Heard()
	if m.mayHaveBeenAsked() {
		m.Enter(move.PhaseWait, heard)
	}
	m.Enter(move.PhaseStalled, heard)
}

// traceAge is how far a stored trace may be behind its move, with room to spare.
const traceAge = 5 * time.Second

// mayHaveBeenAsked reports whether the source may have been asked to freeze since the trace was stored.
func (m Move) mayHaveBeenAsked() bool {
	switch m.Progress.Phase {
	case move.PhaseCheck:
		return m.Order.Signer == m.Source // an order from afar may not even have reached it
	case move.PhaseCopy:
		left, known := m.Left()
		return !known || left < traceAge
	}
	return m.Frozen.IsZero()
}
