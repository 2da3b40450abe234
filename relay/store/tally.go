package store

import (
	"context"
	"errors"
	"maps"
	"time"

	"baton/daemon/durable"
)

const tallyKey = "all"

var tallyFormat = durable.Format[Tally]{Name: "baton.relay.tally", Version: 1}

// A Range is the latest stretch of time, in equal steps.
type Range struct{ Length, Step time.Duration }

// Ranges are those that a [Tally] keeps, by name.
var Ranges = map[string]Range{
	"5m":  {5 * time.Minute, 5 * time.Second},
	"1h":  {time.Hour, time.Minute},
	"24h": {24 * time.Hour, 30 * time.Minute},
	"30d": {HistoryTime, 12 * time.Hour},
}

// Start is when the step of a time begins, in Unix milliseconds.
func (r Range) Start(t time.Time) int64 { return t.Truncate(r.Step).UnixMilli() }

// Counts are what nodes have done that leaves no other record.
type Counts struct {
	Bytes           int64 `json:"bytes,omitempty"` // of moves
	StandbyBytes    int64 `json:"standbyBytes,omitempty"`
	Refreshes       int64 `json:"refreshes,omitempty"` // of standbys
	FailedRefreshes int64 `json:"failedRefreshes,omitempty"`
	Wakes           int64 `json:"wakes,omitempty"`
	FailedWakes     int64 `json:"failedWakes,omitempty"`
	Outdated        int64 `json:"outdated,omitempty"` // logins that were refused for their version
}

// Plus adds other, so many times.
func (c Counts) Plus(times int64, other Counts) Counts {
	return Counts{
		Bytes: c.Bytes + times*other.Bytes, StandbyBytes: c.StandbyBytes + times*other.StandbyBytes,
		Refreshes: c.Refreshes + times*other.Refreshes, FailedRefreshes: c.FailedRefreshes + times*other.FailedRefreshes,
		Wakes: c.Wakes + times*other.Wakes, FailedWakes: c.FailedWakes + times*other.FailedWakes,
		Outdated: c.Outdated + times*other.Outdated,
	}
}

// A Tally has the counts of all nodes together.
type Tally struct {
	Since time.Time `json:"since"`
	// Steps are by the name of a range, and then by their start.
	Steps map[string]map[int64]Counts `json:"steps"`
}

// Tallies keeps the one [Tally], so that every node has the same, also after a restart.
type Tallies struct{ table table[Tally] }

// Add counts what happened at a time, and forgets the steps that no range reaches any more.
func (s Tallies) Add(ctx context.Context, at time.Time, c Counts) error {
	first := Tally{Since: at, Steps: map[string]map[int64]Counts{}}
	return s.table.upsert(ctx, tallyKey, first, func(t *Tally) error {
		for name, r := range Ranges {
			steps := map[int64]Counts{}
			maps.Copy(steps, t.Steps[name])
			maps.DeleteFunc(steps, func(start int64, _ Counts) bool { return start <= r.Start(at.Add(-r.Length)) })
			steps[r.Start(at)] = steps[r.Start(at)].Plus(1, c)
			t.Steps[name] = steps
		}
		return nil
	})
}

// Get returns the tally, which is empty until something has been counted.
func (s Tallies) Get(ctx context.Context) (Tally, error) {
	t, err := s.table.get(ctx, tallyKey)
	if errors.Is(err, ErrNotFound) {
		err = nil
	}
	return t, err
}
