package relay

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
	"baton/relay/store"
)

const replacedText = "another link with this machine's keys has connected: if this home was copied to a second machine, run `baton join` there in a home of its own"

func (s *session) login(ctx context.Context, p relayproto.LoginParams) (none relayproto.Roster, err error) {
	r := s.relay
	r.mu.Lock()
	changes := r.accountChanges
	r.mu.Unlock()
	roster, err := s.authenticate(ctx, p)
	if err != nil {
		r.metrics.refused(refusedLogin)
		r.log.Debug("login refused", "error", err)
		return none, err
	}
	machine, member := roster.Machine(p.Login.Signer)
	if !member {
		return relayproto.Roster{Chain: roster.Chain()}, nil // a removed machine reads why in the roster
	}
	s.admitted()
	machine.SealKey = nil // which is most of its size
	s.Address, s.machine = store.Address{Account: roster.Account(), Machine: machine.Key}, machine
	s.rosterLen.Store(int64(roster.Len()))

	r.mu.Lock()
	account := r.accountLocked(s.Account)
	r.mu.Unlock()
	if err := r.pace(ctx, account); err != nil {
		return none, err
	}
	stale, err := s.arrive(changes)
	if err != nil {
		return none, err
	}
	if stale {
		s.review()
	}
	s.announce()
	return news(roster, p.Chain), nil
}

// news is the roster for a link that has chain. If that is the same, it is sent
// nothing: a roster is most of what a login costs.
func news(roster trust.Roster, chain trust.Chain) relayproto.Roster {
	same := func(a, b trust.Signed[trust.Entry]) bool { return a.Body == b.Body && a.Signer == b.Signer }
	if slices.EqualFunc(roster.Chain(), chain, same) {
		return relayproto.Roster{}
	}
	return relayproto.Roster{Chain: roster.Chain()}
}

// authenticate returns the roster of the account that the signer is, or was, in.
func (s *session) authenticate(ctx context.Context, p relayproto.LoginParams) (trust.Roster, error) {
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
		return roster, protocol.Errorf(protocol.CodeRefused,
			"this machine is not in the account as the relay knows it: join again with a new code")
	}
	return roster, nil
}

func (s *session) checkAddress(dialled string) error {
	if public := s.relay.options.PublicURL; public != "" && public != dialled {
		return protocol.Errorf(protocol.CodeRefused, "this relay is %s, and this machine dialled %s: run `baton join %[1]s`",
			public, dialled)
	} else if public != "" {
		return nil
	}
	// Proxies often drop the port from the Host header.
	u, err := url.Parse(dialled)
	if err != nil || !strings.EqualFold(u.Hostname(), (&url.URL{Host: s.host}).Hostname()) {
		return protocol.Errorf(protocol.CodeRefused,
			"this machine dialled %s, and the relay was asked for %s: behind a proxy, start the relay with --public-url",
			dialled, s.host)
	}
	return nil
}

// arrive makes the machine reachable. It reports whether some account has changed
// since the given count, in which case the login may have read an old roster.
func (s *session) arrive(changes int) (stale bool, err error) {
	r := s.relay
	r.mu.Lock()
	defer r.mu.Unlock()
	s.account = r.accountLocked(s.Account)
	before := s.account.session(s.Machine)
	// A login that the link has given up on must not evict the one that it made next.
	if s.ctx.Err() != nil || before != nil && before.since.After(s.since) {
		return false, protocol.Errorf(protocol.CodeRefused, "this machine has a newer connection")
	}
	if s.detach, err = r.store.Attach(s.Address, s); err != nil {
		return false, err
	}
	if before != nil {
		before.cancel()
		s.account.remove(before)
		r.running.Go(func() { before.dismiss(replacedText) })
	}
	s.account.sessions = append(s.account.sessions, s)
	s.loggedIn.Store(true)
	r.metrics.connected(s.machine.Role, +1)
	r.log.Debug("machine connected", "account", s.Account, "machine", s.machine.Name)
	return r.accountChanges != changes, nil
}

// announce takes up the moves that waited for the machine. Those that leave from
// it wait a moment more: the link reports the ones it knows, and a sweep finds the rest.
func (s *session) announce() {
	s.relay.signal(s.Address, signal{Connected: s.since})
	for _, m := range s.relay.store.AccountMoves(s.Account) {
		if m.Target == s.Machine {
			s.drive(cue{m.Move, remind})
			s.relay.cue(m.Source, cue{m.Move, nudge})
		}
	}
}

// contest settles which of a machine's connections on two nodes stays: the newer.
// Clocks differ, so one that seems newer must first show that it lives.
func (s *session) contest(other time.Time) {
	if s.since.Before(other) {
		s.dismiss(replacedText)
	} else if s.probe() {
		s.relay.signal(s.Address, signal{Connected: s.since})
	}
}
