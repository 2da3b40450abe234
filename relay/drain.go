package relay

import (
	"sync/atomic"
	"time"
)

const (
	// callGap is the longest pause between two calls of a move that another node drives.
	callGap = 300 * time.Millisecond
	// lastWrites is how long drivers have to store where their moves stand.
	lastWrites = 2 * time.Second
)

// An activity counts what this node is doing for moves.
type activity struct {
	doing atomic.Int64
	ended atomic.Pointer[time.Time] // when anything last did
}

func (a *activity) begin() (end func()) {
	a.doing.Add(1)
	return func() {
		a.ended.Store(new(time.Now()))
		a.doing.Add(-1)
	}
}

func (a *activity) quiet() bool {
	return a.doing.Load() == 0 && (a.ended.Load() == nil || time.Since(*a.ended.Load()) > callGap)
}

// drain turns the node unready, and gives the moves that it carries time to end.
func (r *Relay) drain() {
	n := &r.node
	r.registry.draining.Store(true)
	n.log.Info("relay is draining", "delay", n.options.DrainDelay.String(), "atMost", n.options.DrainTime.String())
	time.Sleep(n.options.DrainDelay)
	for end := time.Now().Add(n.options.DrainTime); !n.moving.quiet() && time.Now().Before(end); {
		time.Sleep(callGap / 10)
	}
}
