package dashboard

import (
	"time"

	"baton/client/move"
	"baton/relay/store"
)

// A timeline is a ring of the latest steps of time.
type timeline struct {
	stepMs int64
	points []Point
}

func newTimeline(span, step time.Duration) *timeline {
	return &timeline{stepMs: step.Milliseconds(), points: make([]Point, span/step)}
}

// at returns the point of a time. If the ring has passed it, that is one which counts for nothing.
func (t *timeline) at(when time.Time) *Point {
	step := max(when.UnixMilli(), 0) / t.stepMs
	p, start := &t.points[step%int64(len(t.points))], step*t.stepMs
	if p.At > start {
		return &Point{At: start}
	} else if p.At < start {
		*p = Point{At: start}
	}
	return p
}

func (p *Point) count(e store.Ended) {
	if e.State == move.Landed {
		p.Landed++
	} else {
		p.GivenBack++
	}
	if frozen, froze := e.FrozenFor(); froze {
		p.Froze++
		p.FrozenMeanMs += (millis(frozen) - p.FrozenMeanMs) / float64(p.Froze)
		p.FrozenMaxMs = max(p.FrozenMaxMs, millis(frozen))
	}
}

func (t *timeline) chart(now time.Time) Chart {
	c := Chart{StepMs: t.stepMs}
	for ago := int64(len(t.points)) - 1; ago >= 0; ago-- {
		c.Points = append(c.Points, *t.at(now.Add(-time.Duration(ago*t.stepMs) * time.Millisecond)))
	}
	return c
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
