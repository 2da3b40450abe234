package relay

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/google/uuid"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
	"baton/relay/cluster"
)

const replacedText = "another link with this machine's keys has connected: if this home was copied to a second machine, run `baton join` there in a home of its own"

func (s *session) login(ctx context.Context, p relayproto.LoginParams) (none relayproto.Roster, err error) {
	n, changes := s.node, s.registry.changes.Load()
	roster, err := s.authenticate(ctx, p)
	if err != nil {
		n.metrics.refused(refusedLogin)
		n.log.Debug("login refused", "error", err)
		return none, err
	}
	machine, isMember := roster.Machine(p.Login.Signer)
	if !isMember || p.Visit {
		return relayproto.Roster{Chain: roster.Chain()}, nil // a removed machine reads why in the roster
	}
	s.endHandshake()
	at := cluster.Address{Account: roster.Account(), Machine: machine.Key}
	s.member = &member{node: n, link: s, at: at, role: machine.Role, version: versionOf(p.Version)}
	s.member.called.Store(&machine.Name)
	s.member.drivers.byMove = map[uuid.UUID]*driver{}
	s.rosterTip = roster.Tip()
	if err := s.pace(ctx, s.registry.account(at.Account)); err != nil {
		return none, err
	}
	replaced, err := s.registry.enter(s)
	if err != nil {
		return none, err
	}
	if replaced != nil {
		replaced.spawn(func(context.Context) { replaced.dismiss(replacedText) })
		replaced.cancel() // its drivers stop before this session's start
	}
	if s.registry.changes.Load() != changes {
		s.review() // the roster above may be out of date
	}
	n.signal(at, signal{Connected: s.since})
	s.member.cameOnline()
	s.member.resumeArrivals()
	return rosterIfChanged(roster, p.Chain), nil
}

// rosterIfChanged is empty for a link whose chain is the same: a roster is most of what a login costs.
func rosterIfChanged(roster trust.Roster, chain trust.Chain) relayproto.Roster {
	if chain.Equal(roster.Chain()) {
		return relayproto.Roster{}
	}
	return relayproto.Roster{Chain: roster.Chain()}
}

// authenticate returns the roster of the account that the signer is, or was, in, as a machine or a standing code.
func (s *session) authenticate(ctx context.Context, p relayproto.LoginParams) (trust.Roster, error) {
	login, err := p.Login.Open()
	if err != nil || login.Challenge != s.challenge {
		return trust.Roster{}, protocol.Errorf(protocol.CodeRefused, "the login does not answer this connection's challenge")
	}
	if err := s.checkAddress(login.Address); err != nil {
		return trust.Roster{}, err
	}
	if p.Visit && login.Account == (trust.Hash{}) {
		return trust.Roster{}, nil // a machine tries the way here before it spends a code
	}
	roster, err := s.node.mergeRoster(ctx, cluster.Address{Account: login.Account, Machine: p.Login.Signer}, p.Chain)
	switch {
	case len(p.Chain) == 0 && (errors.Is(err, errNoAccount) || err == nil && !roster.HasHad(p.Login.Signer)):
		return trust.Roster{}, protocol.Errorf(protocol.CodeRefused, "%s", errNoCode)
	case err != nil || roster.HasHad(p.Login.Signer):
		return roster, err
	}
	// The roster forgets a machine that was replaced, whose own copy still shows it.
	if own, _ := p.Chain.Verify(); own.Account() != roster.Account() || !own.HasHad(p.Login.Signer) {
		return roster, protocol.Errorf(protocol.CodeRefused,
			"this machine is not in the account as the relay knows it: join again with a new code")
	}
	return roster, nil
}

func (s *session) checkAddress(dialled string) error {
	if public := s.node.options.PublicURL; public != "" && public != dialled {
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

// contest settles which of a machine's connections on two nodes stays: the newer.
// Clocks differ, so the one that seems newer must first answer a probe.
func (s *session) contest(other time.Time) {
	if s.since.Before(other) {
		s.dismiss(replacedText)
	} else if s.probe() {
		s.node.signal(s.member.at, signal{Connected: s.since})
	}
}
