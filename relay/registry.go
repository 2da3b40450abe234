package relay

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"baton/client/trust"
	"baton/daemon/protocol"
)

// burstTime is how many seconds of its call rate an account may use at once.
const burstTime = 10

// A registry holds the sessions that have logged in to this node, by account.
type registry struct {
	node     *node
	clients  *clients
	draining atomic.Bool  // no new session is taken
	changes  atomic.Int64 // to accounts, heard of so far

	mu       sync.Mutex
	accounts map[trust.Hash]*localAccount
}

// A localAccount is what this node keeps of an account while its machines are connected.
type localAccount struct {
	sessions  map[trust.Key]*session // that have logged in; guarded by registry.mu
	rate      *rate.Limiter
	callBytes atomic.Int64
	// quotaMu is held from reading how much of a quota is used until more is taken.
	quotaMu sync.Mutex
}

func (r *registry) all() (sessions []*session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, a := range r.accounts {
		sessions = slices.AppendSeq(sessions, maps.Values(a.sessions))
	}
	return sessions
}

// find returns a machine's session on this node, or nil.
func (r *registry) find(account trust.Hash, machine trust.Key) *session {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := r.accounts[account]; a != nil {
		return a.sessions[machine]
	}
	return nil
}

func (r *registry) account(id trust.Hash) *localAccount {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.accountLocked(id)
}

func (r *registry) accountLocked(id trust.Hash) *localAccount {
	if r.accounts[id] == nil {
		calls := r.node.options.Limits.CallRate
		r.accounts[id] = &localAccount{sessions: map[trust.Key]*session{}, rate: rate.NewLimiter(rate.Limit(calls), burstTime*calls)}
	}
	return r.accounts[id]
}

// enter makes a session's machine online here, and returns the session that it had before.
func (r *registry) enter(s *session) (replaced *session, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := s.member
	m.account = r.accountLocked(m.at.Account)
	replaced = m.account.sessions[m.at.Machine]
	// A login that the link has given up on must not evict the one that it made next.
	if s.ctx.Err() != nil || replaced != nil && replaced.since.After(s.since) {
		return nil, protocol.Errorf(protocol.CodeRefused, "this machine has a newer connection")
	}
	if s.detach, err = r.node.router.Attach(m.at, s); err != nil {
		return nil, err
	}
	m.account.sessions[m.at.Machine] = s
	s.loggedIn.Store(true)
	r.node.metrics.connected(m.role, +1)
	r.clients.count(m, +1)
	r.node.log.Debug("machine connected", r.node.account(m.at.Account), "machine", m.name())
	return replaced, nil
}

// leave undoes enter, whether or not the connection lasts.
func (r *registry) leave(s *session) {
	s.cancel()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !s.loggedIn.Swap(false) {
		return
	}
	m := s.member
	s.detach()
	if m.account.sessions[m.at.Machine] == s {
		delete(m.account.sessions, m.at.Machine)
	}
	r.node.metrics.connected(m.role, -1)
	r.clients.count(m, -1)
	r.node.log.Debug("machine left", r.node.account(m.at.Account), "machine", m.name())
}

// accountChanged has the account's sessions act on a change that any node made.
func (r *registry) accountChanged(id trust.Hash) {
	var sessions []*session
	r.changes.Add(1)
	r.mu.Lock()
	if a := r.accounts[id]; a != nil {
		sessions = slices.Collect(maps.Values(a.sessions))
	}
	r.mu.Unlock()
	for _, s := range sessions {
		s.review()
	}
}

// forgetIdle drops the accounts that have no session, and all of their call rate back.
func (r *registry) forgetIdle() {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.accounts, func(_ trust.Hash, a *localAccount) bool {
		return len(a.sessions) == 0 && a.rate.Tokens() >= float64(a.rate.Burst())
	})
}
