package relay

import (
	"sync/atomic"
	"time"

	"baton/daemon/protocol"
)

const (
	// callGap is the longest pause between two calls of a move that another node drives.
	callGap = 300 * time.Millisecond
	// lastWrites is how long drivers have to store where their moves stand.
	lastWrites = 2 * time.Second
)

// errDraining is no refusal, which would end a move.
var errDraining = protocol.Errorf(protocol.CodeInternal, drainingText)

// An activity counts what this node is doing for moves, or was within the last callGap.
type activity struct{ atomic.Int64 }

func (a *activity) begin() (end func()) {
	a.Add(1)
	return func() { time.AfterFunc(callGap, func() { a.Add(-1) }) }
}

// drain turns the node unready, and gives the moves that it carries time to end. It starts no other.
func (r *Relay) drain() {
	n := &r.node
	r.registry.draining.Store(true)
	n.log.Info("relay is draining", "delay", n.options.DrainDelay.String(), "atMost", n.options.DrainTime.String())
	time.Sleep(n.options.DrainDelay)
	for end := time.Now().Add(n.options.DrainTime); n.moving.Load() > 0 && time.Now().Before(end); {
		time.Sleep(callGap / 10)
	}
}
