package relay

import (
	"baton/relay/cluster"
	"baton/relay/store"
)

// Store lets tests see what the relay keeps.
func (r *Relay) Store() *store.Store { return r.node.store }

// Router lets tests call a machine as the relay does.
func (r *Relay) Router() *cluster.Router { return r.node.router }

// LentPages is how many pages moves have borrowed.
func (r *Relay) LentPages() int {
	b := r.node.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lent
}

const ReloadInterval = reloadInterval
