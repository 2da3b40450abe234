package dashboard

import (
	"slices"
	"time"

	"baton/client/move"
	"baton/relay/store"
)

// A digest is all that a node keeps of the history: the latest moves, and sums for each range.
type digest struct {
	recent    []store.Ended // newest first
	timelines map[string]*timeline
}

func newDigest() *digest {
	h := &digest{timelines: map[string]*timeline{}}
	for name, r := range store.Ranges {
		h.timelines[name] = &timeline{Range: r, points: make([]Point, r.Length/r.Step)}
	}
	return h
}

func (h *digest) add(e store.Ended) {
	if place, _ := slices.BinarySearchFunc(h.recent, e, func(a, b store.Ended) int { return b.At.Compare(a.At) }); place < Rows {
		h.recent = slices.Insert(h.recent[:min(len(h.recent), Rows-1)], place, e)
	}
	for _, t := range h.timelines {
		t.at(e.At).count(e)
	}
}

// Replay replaces the history with the moves that replay gives, unless it fails.
func (d *Dashboard) Replay(replay func(ended func(store.Ended)) error) error {
	fresh := newDigest()
	if err := replay(fresh.add); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.history = fresh
	return nil
}

// Ended adds a move to the history, once that has been replayed.
func (d *Dashboard) Ended(e store.Ended) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.history.add(e)
}

// past returns the latest moves and a range's chart, and whether the history has been read.
func (d *Dashboard) past(name string, tally store.Tally, now time.Time) (recent []store.Ended, c Chart, read bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	h := d.history
	if h == nil {
		h = newDigest()
	}
	t := h.timelines[name]
	c.StepMs = t.Step.Milliseconds()
	for ago := t.Length - t.Step; ago >= 0; ago -= t.Step {
		p := *t.at(now.Add(-ago))
		// Of the time before the tally began, only what the ended moves carried is known.
		if !tally.Since.IsZero() && p.At >= t.Start(tally.Since) {
			p.WireBytes, p.StandbyBytes = tally.Steps[name][p.At].Bytes, tally.Steps[name][p.At].StandbyBytes
		}
		c.Points = append(c.Points, p)
	}
	expired := func(e store.Ended) bool { return now.Sub(e.At) > store.HistoryTime }
	return slices.DeleteFunc(slices.Clone(h.recent), expired), c, d.history != nil
}

// A timeline is a ring of the latest steps of a range.
type timeline struct {
	store.Range
	points []Point
}

// at returns the point of a time. If the ring has passed it, that is one which counts for nothing.
func (t *timeline) at(when time.Time) *Point {
	start := max(t.Start(when), 0)
	p := &t.points[start/t.Step.Milliseconds()%int64(len(t.points))]
	if p.At > start {
		return &Point{At: start}
	} else if p.At < start {
		*p = Point{At: start}
	}
	return p
}

func (p *Point) count(e store.Ended) {
	p.WireBytes += e.Progress.Wire
	switch e.State {
	case move.Landed:
		p.Landed++
	case move.GivenBack:
		p.GivenBack++
	}
	if isFailure(e.Reason) {
		p.Failed++
	}
	if frozen, froze := e.FrozenFor(); froze {
		p.Froze++
		p.FrozenMeanMs += (millis(frozen) - p.FrozenMeanMs) / float64(p.Froze)
		p.FrozenMaxMs = max(p.FrozenMaxMs, millis(frozen))
	}
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
