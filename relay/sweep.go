package relay

import (
	"maps"
	"time"

	"baton/client/trust"
	"baton/relay/store"
)

const sweepInterval = time.Second

// sweep does, from the stored moves alone, what a lost signal or a node that died left undone.
func (r *Relay) sweep() {
	for tick := time.Tick(sweepInterval); ; {
		select {
		case <-r.ctx.Done():
			return
		case <-tick:
		}
		moves := r.store.Moves()
		for _, m := range moves {
			// The link itself reports most moves, just after it has connected.
			source := r.session(store.Address{Account: m.Account, Machine: m.Source})
			if source != nil && time.Since(source.since) > sweepInterval && time.Since(m.Started) > sweepInterval {
				source.drive(cue{m.Move, remind})
			}
			target := r.session(store.Address{Account: m.Account, Machine: m.Target})
			if target != nil && m.Deliverable() {
				target.drive(cue{m.Move, remind})
			}
		}
		r.waker.sweep(moves)

		r.mu.Lock()
		maps.DeleteFunc(r.accounts, func(_ trust.Hash, a *account) bool { return a.idle() })
		r.mu.Unlock()
	}
}
