package relay

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
	"baton/relay/store"
)

// burstTime is how many seconds of its call rate an account may use at once.
const burstTime = 10

// An account is what this node keeps of one while its machines are connected.
type account struct {
	sessions  []*session // that have logged in; guarded by Relay.mu
	rate      *rate.Limiter
	callBytes atomic.Int64
	// counting is held from reading how much of a quota is used until more is taken.
	counting sync.Mutex
}

func (r *Relay) accountLocked(id trust.Hash) *account {
	if r.accounts[id] == nil {
		calls := r.options.Limits.CallRate
		r.accounts[id] = &account{rate: rate.NewLimiter(rate.Limit(calls), burstTime*calls)}
	}
	return r.accounts[id]
}

// idle reports whether forgetting the account would change nothing.
func (a *account) idle() bool {
	return len(a.sessions) == 0 && a.rate.Tokens() >= float64(a.rate.Burst())
}

func (a *account) session(machine trust.Key) *session {
	if i := slices.IndexFunc(a.sessions, func(s *session) bool { return s.Machine == machine }); i >= 0 {
		return a.sessions[i]
	}
	return nil
}

// remove leaves the old slice alone, for those who range over it without the lock.
func (a *account) remove(gone *session) {
	a.sessions = slices.DeleteFunc(slices.Clone(a.sessions), func(s *session) bool { return s == gone })
}

// session returns a machine's connection to this node, or nil.
func (r *Relay) session(at store.Address) *session {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a := r.accounts[at.Account]; a != nil {
		return a.session(at.Machine)
	}
	return nil
}

// accountChanged has the account's machines here hear of a change that any node made.
func (r *Relay) accountChanged(id trust.Hash) {
	var sessions []*session
	r.mu.Lock()
	r.accountChanges++
	if a := r.accounts[id]; a != nil {
		sessions = a.sessions
	}
	r.mu.Unlock()
	for _, s := range sessions {
		s.review()
	}
}

// review brings the session up to date with its account. One review runs at a time.
func (s *session) review() {
	if s.reviews.Add(1) > 1 {
		return
	}
	s.spawn(func() {
		for s.ctx.Err() == nil {
			asked := s.reviews.Load()
			if err := s.pushRoster(); err != nil {
				s.conn.Close() // its next login finds out
			}
			if s.reviews.Add(-asked) == 0 {
				return
			}
		}
	})
}

// pushRoster gives the link the stored roster, and hangs up if it is not in it.
func (s *session) pushRoster() error {
	roster, err := s.relay.store.Roster(s.ctx, s.Account)
	if errors.Is(err, store.ErrNotFound) {
		s.dismiss(noAccountText)
		return nil
	} else if err != nil {
		return err
	}
	push := func(ctx context.Context) error {
		_, err := relayproto.RosterChanged.Call(ctx, s, relayproto.Roster{Chain: roster.Chain()})
		return err
	}
	if _, member := roster.Machine(s.Machine); !member {
		s.farewell(push)
	} else if length := int64(roster.Len()); s.rosterLen.Swap(length) != length {
		// A link that does not answer must not hold up the review that removes it.
		ctx, cancel := context.WithTimeout(s.ctx, time.Second)
		defer cancel()
		_ = push(ctx) // a link that missed it asks when it meets a newer roster
	}
	return nil
}

const noAccountText = "the relay does not have this account: get a code from its operator's `baton relay invite`, and run `baton join` with it on one of the account's machines"

// mergeRoster keeps the longer of the stored roster and a machine's. On a fork
// it returns the stored one, so that the machine sees the fork for itself.
func (r *Relay) mergeRoster(ctx context.Context, account trust.Hash, chain trust.Chain) (trust.Roster, error) {
	roster, err := r.store.MergeRoster(ctx, account, chain, func(before, after trust.Roster) error {
		if count := len(after.Machines()); count > len(before.Machines()) {
			return r.checkMachines(count)
		}
		return nil
	})
	switch {
	case errors.Is(err, store.ErrNotFound):
		return roster, protocol.Errorf(protocol.CodeRefused, "%s", noAccountText)
	case errors.Is(err, trust.ErrFork):
		return roster, nil
	}
	return roster, err
}

func (s *session) syncRoster(ctx context.Context, p relayproto.Roster) (relayproto.Roster, error) {
	roster, err := s.relay.mergeRoster(ctx, s.Account, p.Chain)
	return relayproto.Roster{Chain: roster.Chain()}, err
}

func (s *session) online(ctx context.Context, _ protocol.Empty) (keys []trust.Key, err error) {
	roster, err := s.relay.store.Roster(ctx, s.Account)
	if err != nil {
		return nil, err
	}
	online := make([]bool, len(roster.Machines()))
	var asking sync.WaitGroup
	for i, m := range roster.Machines() {
		asking.Go(func() { online[i], _ = s.relay.isOnline(ctx, s.peer(m.Key)) }) // one that cannot be reached is as good as offline
	}
	asking.Wait()
	for i, m := range roster.Machines() {
		if online[i] {
			keys = append(keys, m.Key)
		}
	}
	return keys, nil
}
