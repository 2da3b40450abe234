package relay

import (
	"time"

	"baton/daemon/wait"
)

const sweepInterval = time.Second

// sweep does, from the stored moves alone, what a lost signal or a node that died left undone.
func sweep(n *node, r *registry) {
	w := &waker{node: n}
	w.calls.SetLimit(maxWakes)
	defer w.calls.Wait() //nolint:errcheck // a call logs its own failure
	for wait.For(n.ctx, sweepInterval) {
		moves := n.store.Moves.All()
		for _, m := range moves {
			// A link reports its own moves just after it has connected, so it gets a moment first.
			source := r.find(m.Account, m.Source)
			if source != nil && time.Since(source.since) > sweepInterval && time.Since(m.Started) > sweepInterval {
				source.member.drive(driveRequest{m.Move, driveEnsure}, nil)
			}
			if target := r.find(m.Account, m.Target); target != nil && m.Deliverable() {
				target.member.drive(driveRequest{m.Move, driveEnsure}, nil)
			}
		}
		w.sweep(moves)
		r.forgetIdle()
		r.clients.sweep(r)
		if n.store.Lost() {
			for _, s := range r.all() {
				s.conn.Close() // its next try is told why
			}
		}
	}
}
