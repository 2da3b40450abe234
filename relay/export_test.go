package relay

import "baton/relay/store"

// Store lets tests see what the relay keeps.
func (r *Relay) Store() *store.Store { return r.store }

// LentPages is how many pages moves have borrowed.
func (r *Relay) LentPages() int {
	r.lender.mu.Lock()
	defer r.lender.mu.Unlock()
	return r.lender.lent
}

const ReloadInterval = reloadInterval
