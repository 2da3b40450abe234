package dashboard

import (
	"time"

	"baton/client/move"
	"baton/relay/store"
)

// A timeline is a ring of the latest steps of time.
type timeline struct {
	step    time.Duration
	buckets []bucket
}

type bucket struct {
	step                     int64 // since the epoch
	bytes                    int64
	landed, givenBack, froze int
	frozenSum, frozenMax     time.Duration
}

func newTimeline(span, step time.Duration) *timeline {
	return &timeline{step: step, buckets: make([]bucket, span/step)}
}

func (t *timeline) stepOf(at time.Time) int64 { return max(at.UnixMilli(), 0) / t.step.Milliseconds() }

// add changes the bucket of a time, unless the ring has passed it.
func (t *timeline) add(at time.Time, change func(*bucket)) {
	step := t.stepOf(at)
	b := &t.buckets[step%int64(len(t.buckets))]
	if b.step < step {
		*b = bucket{step: step}
	}
	if b.step == step {
		change(b)
	}
}

func (b *bucket) count(e store.Ended) {
	if e.State == move.Landed {
		b.landed++
	} else {
		b.givenBack++
	}
	if frozen, froze := e.FrozenFor(); froze {
		b.froze, b.frozenSum, b.frozenMax = b.froze+1, b.frozenSum+frozen, max(b.frozenMax, frozen)
	}
}

func (t *timeline) chart(now time.Time) Chart {
	c := Chart{StepMs: t.step.Milliseconds()}
	last, size := t.stepOf(now), int64(len(t.buckets))
	for step := last - size + 1; step <= last; step++ {
		b := t.buckets[step%size]
		if b.step != step {
			b = bucket{}
		}
		c.Points = append(c.Points, Point{
			At: step * c.StepMs, WireBytes: b.bytes, Landed: b.landed, GivenBack: b.givenBack,
			Froze: b.froze, FrozenMeanMs: millis(b.frozenSum / time.Duration(max(b.froze, 1))), FrozenMaxMs: millis(b.frozenMax),
		})
	}
	return c
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// rateWindow is how far back a rate looks. Progress is stored about once a
// second, so a shorter one would jump.
const rateWindow = 5 * time.Second

// A meter holds readings of one move's wire bytes, oldest first.
type meter []reading

type reading struct {
	at   time.Time
	wire int64
}

// read adds a reading, and returns the bytes a second since the oldest that counts.
func (m meter) read(now time.Time, wire int64) (meter, int64) {
	for len(m) > 1 && now.Sub(m[1].at) >= rateWindow {
		m = m[1:]
	}
	if now.Sub(m[len(m)-1].at) >= rateWindow/10 {
		m = append(m, reading{now, wire})
	}
	return m, int64(float64(max(wire-m[0].wire, 0)) / max(now.Sub(m[0].at), time.Second).Seconds())
}
