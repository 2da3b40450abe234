package dashboard

import (
	"time"

	"baton/client/move"
	"baton/relay/store"
)

const (
	// slowFreeze is how long a chat may be frozen by a move that still goes on, before it is undecided.
	slowFreeze = time.Minute
	// silence is how long a pass may deliver no page, before it has stalled.
	silence = 15 * time.Second
)

// Standing says what an unsettled move means to an operator.
type Standing string

// The standings, most urgent first.
const (
	Undecided Standing = "undecided" // the chat is frozen, and the move is stalled or slow
	Moving    Standing = "moving"
	Stalled   Standing = "stalled" // before the chat froze
	Parked    Standing = "parked"
	Decided   Standing = "decided" // the receipt waits for the source to wake
)

var standings = []Standing{Undecided, Moving, Stalled, Parked, Decided}

// A Cause is why a move is undecided or stalled.
type Cause string

// The causes.
const (
	TargetRemoved Cause = "target_removed" // from its account, or barred
	Cancelled     Cause = "cancelled"      // and only the target can say that the chat did not land
	SourceBarred  Cause = "source_barred"
	BrokenOff     Cause = "broken_off"
	Silent        Cause = "silent" // both ends are connected, and no page arrives
	Slow          Cause = "slow"
)

// A standingMove is a move with what it is listed by.
type standingMove struct {
	*store.Move
	standing Standing
	cause    Cause
	since    time.Time
}

func stand(m *store.Move, accounts directory, now time.Time) standingMove {
	var cause Cause
	frozen, phase := m.Undecided(), m.Phase()
	switch {
	case m.Receipt != nil:
		return standingMove{m, Decided, "", m.Since}
	case accounts.shutOut(m.Account, m.Target):
		cause = TargetRemoved
	case m.Cancel != nil:
		cause = Cancelled
	case phase == move.PhaseParked:
		return standingMove{m, Parked, "", m.Since}
	case !m.Parked() && accounts.shutOut(m.Account, m.Source):
		cause = SourceBarred
	case phase == move.PhaseStalled:
		cause = BrokenOff
	case m.Progress.Total > 0 && now.Sub(m.Heard()) > silence:
		cause = Silent
	case !frozen.IsZero() && now.Sub(frozen) > slowFreeze:
		cause = Slow
	default:
		return standingMove{m, Moving, "", m.Started}
	}
	if m.Parked() && cause != Silent {
		frozen = m.Frozen // what the store has can no longer land
	}
	if frozen.IsZero() {
		return standingMove{m, Stalled, cause, m.Heard()}
	}
	return standingMove{m, Undecided, cause, frozen}
}
