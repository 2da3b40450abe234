package relay

import (
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// callGap is how long a move that another node drives may leave its target alone.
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
	r.mu.Lock()
	r.draining.Store(true)
	r.mu.Unlock()
	r.log.Info("relay is draining", "delay", r.options.DrainDelay.String(), "atMost", r.options.DrainTime.String())
	time.Sleep(r.options.DrainDelay)
	for end := time.Now().Add(r.options.DrainTime); !r.moving.quiet() && time.Now().Before(end); {
		time.Sleep(callGap / 10)
	}
}

func (r *Relay) endSessions() {
	r.mu.Lock()
	sessions := slices.Collect(maps.Keys(r.sessions))
	r.mu.Unlock()
	// Closing TLS can wait for a peer that does not read, so no session waits for another.
	var closing sync.WaitGroup
	for _, s := range sessions {
		closing.Go(func() {
			s.conn.Close()
			<-s.ended
		})
	}
	defer time.AfterFunc(lastWrites, r.stop).Stop()
	closing.Wait()
	r.stop()
	r.running.Wait()
}
