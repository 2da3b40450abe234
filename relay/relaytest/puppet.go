package relaytest

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"time"

	"github.com/google/uuid"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// A Puppet is a member of an account that speaks the real wire, and has no daemon
// and no chats. What it moves is a [Cargo].
type Puppet struct {
	trust.Machine
	Roster  trust.Roster
	Private ed25519.PrivateKey

	cargoes *cargoes // of the whole account
}

// NewPuppets makes an account of n personal machines that no relay knows yet.
func NewPuppets(n int) ([]*Puppet, error) {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprint("puppet", i)
	}
	return namedPuppets(names)
}

func namedPuppets(names []string) (puppets []*Puppet, err error) {
	var roster trust.Roster
	shared := new(cargoes)
	for _, name := range names {
		_, private, _ := ed25519.GenerateKey(nil) // the system's source does not fail
		p := &Puppet{Private: private, cargoes: shared, Machine: trust.Machine{
			Name: name, Role: trust.Personal, Key: trust.KeyOf(private), SealKey: make([]byte, 1216),
		}}
		puppets = append(puppets, p)
		if roster, err = roster.Append(trust.Sign(puppets[0].Private, trust.Entry{
			Previous: roster.Head(), Add: &p.Machine,
		})); err != nil {
			return nil, err
		}
	}
	for _, p := range puppets {
		p.Roster = roster
	}
	return puppets, nil
}

// Open has a relay take the puppet's whole account, with one of the relay's codes.
func (p *Puppet) Open(ctx context.Context, relay relayproto.Relay, typed string) error {
	code, err := trust.ParseCode(typed)
	if err == nil {
		_, err = relay.Join(ctx, code.Apply(p.Key, p.Roster))
	}
	return err
}

// Connect dials and logs in. The context bounds only that.
func (p *Puppet) Connect(ctx context.Context, relay relayproto.Relay) (*jsonrpc.Conn, error) {
	transport, challenge, err := relay.Dial(ctx)
	if err != nil {
		return nil, err
	}
	conn := jsonrpc.NewConn(transport, jsonrpc.Options{Handle: p.handle, Notified: func(jsonrpc.Message) {}})
	login := trust.Sign(p.Private, trust.Login{Account: p.Roster.Account(), Challenge: challenge, Address: relay.URL})
	if _, err := relayproto.Login.Call(ctx, conn, relayproto.LoginParams{Login: login, Roster: relayproto.Roster{Chain: p.Roster.Chain()}}); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (p *Puppet) handle(ctx context.Context, r *jsonrpc.Request) (any, error) {
	mux := jsonrpc.Mux{}
	relayproto.ServeEnds(mux, p.cargoes)
	if mux[r.Method] == nil {
		return protocol.Empty{}, nil // a ping, a roster, a tunnel's segment
	}
	return mux.Handle(ctx, r)
}

// Order signs an order for a cargo from this puppet to another.
func (p *Puppet) Order(to *Puppet, c *Cargo) relayproto.DriveParams {
	m := trust.Move{Account: p.Roster.Account(), ID: uuid.New(), Source: p.Key, Target: to.Key}
	c.receipt = trust.Sign(to.Private, trust.Receipt{Scope: p.Roster.Scope(m), Landed: true})
	p.cargoes.Store(m.ID, c)
	sealed := make([]byte, 1168) // as long as a real one
	order := trust.Order{Scope: p.Roster.Scope(m), Expires: time.Now().Add(time.Hour).Unix(), ForSource: sealed, ForTarget: sealed}
	return relayproto.DriveParams{Order: trust.Sign(p.Private, order), Fresh: true}
}

// Puppets opens an account of n puppets.
func (s *Site) Puppets(n int) []*Puppet {
	s.t.Helper()
	puppets := Must(NewPuppets(n))(s.t)
	Check(s.t, puppets[0].Open(s.t.Context(), relayproto.Relay{URL: s.Nodes[0].URL()}, s.Code()))
	return puppets
}

// Connect connects a puppet to a URL until the test's end.
func (s *Site) Connect(p *Puppet, url string) *jsonrpc.Conn {
	s.t.Helper()
	conn := Must(p.Connect(s.t.Context(), relayproto.Relay{URL: url}))(s.t)
	s.t.Cleanup(func() {
		conn.Close()
		<-conn.Done()
	})
	return conn
}
