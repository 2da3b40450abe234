package relay

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"sync"
	"time"

	"baton/client/trust"
	"baton/client/wire"
	"baton/daemon/protocol"
	"baton/relay/store"
)

const replacedText = "another link with this machine's keys has connected: if this home was copied to a second machine, run `baton join` there in a home of its own"

func (s *session) login(ctx context.Context, p wire.LoginParams) (wire.Roster, error) {
	s.loggingIn.Lock()
	defer s.loggingIn.Unlock()
	if s.loggedIn.Load() {
		return wire.Roster{}, protocol.Errorf(protocol.CodeRefused, "this connection has logged in already")
	}
	roster, err := s.authenticate(ctx, p)
	if err != nil {
		s.relay.metrics.refused(refusedLogin)
		return wire.Roster{}, err
	}
	machine, member := roster.Machine(p.Login.Signer)
	if member {
		s.Address, s.machine, s.since = store.Address{Account: roster.Account(), Machine: machine.Key}, machine, time.Now()
		err = s.arrive()
	}
	// A removed machine is not logged in, and reads why in the roster.
	return wire.Roster{Chain: roster.Chain()}, err
}

// authenticate returns the roster of the account that the signer is, or was, in.
func (s *session) authenticate(ctx context.Context, p wire.LoginParams) (trust.Roster, error) {
	login, err := p.Login.Open()
	if err != nil || login.Challenge != s.challenge {
		return trust.Roster{}, protocol.Errorf(protocol.CodeRefused, "the login does not answer this connection's challenge")
	}
	if err := s.checkAddress(login.Address); err != nil {
		return trust.Roster{}, err
	}
	roster, err := s.relay.mergeRoster(ctx, login.Account, p.Chain)
	if err != nil {
		return roster, err
	}
	if _, known := roster.Ever(p.Login.Signer); !known {
		return roster, protocol.Errorf(protocol.CodeRefused, "this machine is not in the account as the relay knows it: join again with a new code")
	}
	return roster, nil
}

func (s *session) checkAddress(dialled string) error {
	if public := s.relay.options.PublicURL; public != "" && public != dialled {
		return protocol.Errorf(protocol.CodeRefused, "this relay is %s, and this machine dialled %s: run `baton join %[1]s`", public, dialled)
	} else if public != "" {
		return nil
	}
	// Proxies often drop the port from the Host header.
	u, err := url.Parse(dialled)
	if err != nil || !strings.EqualFold(u.Hostname(), (&url.URL{Host: s.host}).Hostname()) {
		return protocol.Errorf(protocol.CodeRefused, "this machine dialled %s, and the relay was asked for %s: behind a proxy, start the relay with --public-url", dialled, s.host)
	}
	return nil
}

// arrive makes the machine reachable, and takes up the moves that waited for it.
func (s *session) arrive() (err error) {
	r := s.relay
	r.mu.Lock()
	if s.detach, err = r.store.Attach(s.Address, s); err != nil {
		r.mu.Unlock()
		return err
	}
	if before := r.machines[s.Address]; before != nil {
		r.running.Go(func() { before.dismiss(replacedText) })
	}
	r.machines[s.Address] = s
	r.mu.Unlock()

	s.loggedIn.Store(true)
	s.admitted()
	r.metrics.connected(s.machine.Role, +1)
	r.log.Debug("machine connected", "account", s.Account, "machine", s.machine.Name)
	r.signal(s.Address, signal{Dismiss: &dismissal{Before: s.since, Why: replacedText}})
	for _, m := range r.store.AccountMoves(s.Account) {
		if m.Source == s.Machine || m.Target == s.Machine {
			s.drive(cue{Move: m.Move})
		}
		if m.Target == s.Machine {
			r.signal(s.peer(m.Source), signal{Drive: &cue{Move: m.Move}})
		}
	}
	return nil
}

// mergeRoster keeps the longer of the stored roster and a machine's, and tells
// the account's machines if that changed it. On a fork it returns the stored
// one, so that the machine sees the fork for itself.
func (r *Relay) mergeRoster(ctx context.Context, account trust.Hash, chain trust.Chain) (trust.Roster, error) {
	roster, changed, err := r.store.MergeRoster(ctx, account, chain)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return roster, protocol.Errorf(protocol.CodeRefused, "the relay does not know this account: get a code with `baton relay invite`, and run `baton join` with it on one of the account's machines")
	case err != nil && !errors.Is(err, trust.ErrFork):
		return roster, err
	case changed:
		for _, m := range roster.Everyone() {
			r.signal(store.Address{Account: account, Machine: m.Key}, signal{Roster: true})
		}
	}
	return roster, nil
}

func (s *session) syncRoster(ctx context.Context, p wire.Roster) (wire.Roster, error) {
	roster, err := s.relay.mergeRoster(ctx, s.Account, p.Chain)
	return wire.Roster{Chain: roster.Chain()}, err
}

// pushRoster gives the link the stored roster, and hangs up if it is not in it.
func (s *session) pushRoster(ctx context.Context) error {
	roster, err := s.relay.store.Roster(ctx, s.Account)
	if err != nil {
		return err
	}
	if _, member := roster.Machine(s.Machine); !member {
		defer s.conn.Close()
	}
	ctx, cancel := context.WithTimeout(ctx, handshakeTime)
	defer cancel()
	_, err = wire.RosterChanged.Call(ctx, s.conn, wire.Roster{Chain: roster.Chain()})
	return err
}

func (s *session) online(ctx context.Context, _ protocol.Empty) ([]trust.Key, error) {
	roster, err := s.relay.store.Roster(ctx, s.Account)
	if err != nil {
		return nil, err
	}
	present := make([]bool, len(roster.Machines()))
	var asking sync.WaitGroup
	for i, m := range roster.Machines() {
		asking.Go(func() { present[i] = s.relay.isOnline(ctx, s.peer(m.Key)) })
	}
	asking.Wait()
	var keys []trust.Key
	for i, m := range roster.Machines() {
		if present[i] {
			keys = append(keys, m.Key)
		}
	}
	return keys, nil
}
