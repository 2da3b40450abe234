package relay

import (
	"sync"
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
	mu     sync.Mutex
	doing  int
	latest time.Time
}

func (a *activity) begin() (end func()) {
	a.add(+1)
	return func() { a.add(-1) }
}

func (a *activity) add(delta int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.doing, a.latest = a.doing+delta, time.Now()
}

func (a *activity) quiet() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.doing == 0 && time.Since(a.latest) > callGap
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
