package store

import (
	"slices"
	"time"

	"baton/client/move"
	"baton/client/trust"
)

// maxSteps bounds the trace of a move that is tried again and again.
const maxSteps = 24

// A Trace is what an operator sees of a move.
type Trace struct {
	trust.Move
	From    string    `json:"from"`
	To      string    `json:"to"`
	Started time.Time `json:"started"`
	Frozen  time.Time `json:"frozen,omitzero"`
	Bytes   int64     `json:"bytes"` // of the chat

	// Progress has the wire bytes that the source sent in all attempts together. Its phase began at Since.
	Progress move.Progress `json:"progress"`
	Since    time.Time     `json:"since"`
	// Rate is in wire bytes a second, and Pace in the pass's own, as they were measured at Advanced.
	Rate     int64     `json:"rate,omitempty"`
	Pace     int64     `json:"pace,omitempty"`
	Advanced time.Time `json:"advanced,omitzero"`
	// Spent is the time in each earlier phase.
	Spent map[move.Phase]time.Duration `json:"spent,omitempty"`
	// Steps are the earlier phases in order. Of too many, it has the first and the last.
	Steps   []Step `json:"steps,omitempty"`
	Resumes int    `json:"resumes,omitempty"`
	// Full is set if the relay itself had no room to park the chat.
	Full Room `json:"full,omitempty"`
}

// A Step is one stay in a phase.
type Step struct {
	Phase move.Phase    `json:"phase"`
	At    time.Time     `json:"at"`
	Took  time.Duration `json:"took"`
}

// Room names one of the limits on parked chats.
type Room string

// The limits on parked chats.
const (
	AccountRoom Room = "account"
	StoreRoom   Room = "store"
)

// Enter moves the trace on to a phase.
func (t *Trace) Enter(phase move.Phase, now time.Time) {
	if phase == t.Progress.Phase {
		return
	}
	// Copies, because other holders of this trace share the map and the slice.
	left := Step{Phase: t.Progress.Phase, At: t.Since, Took: now.Sub(t.Since)}
	spent, steps := map[move.Phase]time.Duration{left.Phase: left.Took}, append(slices.Clip(t.Steps), left)
	for phase, d := range t.Spent {
		spent[phase] += d
	}
	if len(steps) > maxSteps {
		steps = slices.Delete(steps, maxSteps/2, maxSteps/2+1)
	}
	t.Spent, t.Steps, t.Since, t.Progress = spent, steps, now, move.Progress{Phase: phase, Wire: t.Progress.Wire}
}

// Heard is when the move last got anywhere.
func (t *Trace) Heard() time.Time {
	if t.Advanced.After(t.Since) {
		return t.Advanced
	}
	return t.Since
}

// Left is how long the pass under way will take at its latest pace, if that is known.
func (t *Trace) Left() (d time.Duration, known bool) {
	if t.Pace <= 0 || t.Progress.Total == 0 {
		return 0, false
	}
	return time.Duration(float64(t.Progress.Total-t.Progress.Done) / float64(t.Pace) * float64(time.Second)), true
}
