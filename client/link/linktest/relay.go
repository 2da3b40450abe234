package linktest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// URL is what machines join.
const URL = "https://relay.example.com"

// A Relay stands in for the relay, with everything in memory. It checks nothing,
// since the links must not depend on that.
type Relay struct {
	// Set these before the first order or application.

	// Manual leaves moves to the test: see [Relay.Move] and [Relay.Drive].
	Manual bool
	// Parks says whether an attempt at a move goes by way of the relay's store.
	Parks func() bool
	// Pairing, if set, passes on an application to the machine that invited.
	Pairing func(a trust.Application, admit func(trust.Application) (trust.Welcome, error)) (trust.Welcome, error)

	w    *World
	code trust.Code // opens the account
	tap  atomic.Pointer[func(jsonrpc.Frame)]

	mu       sync.Mutex
	roster   trust.Roster
	views    map[*Machine]trust.Roster // of machines that are kept apart
	conns    map[*Machine]*jsonrpc.Conn
	keys     map[trust.Key]*Machine
	inviters map[string]*Machine
	moves    map[uuid.UUID]*Move
	history  []*Move
	shelves  []*shelf
}

func newRelay(w *World) *Relay {
	return &Relay{
		w: w, code: trust.NewCode(), views: map[*Machine]trust.Roster{}, conns: map[*Machine]*jsonrpc.Conn{},
		keys: map[trust.Key]*Machine{}, inviters: map[string]*Machine{}, moves: map[uuid.UUID]*Move{},
	}
}

// A way leads from one life of a link to the relay.
type way struct {
	m *Machine
	p *process
}

func (y way) Dial(context.Context) (jsonrpc.Transport, string, error) {
	links, relays := socketPair(&y.m.w.Relay.tap)
	if err := y.m.own(y.p, links); err != nil {
		return nil, "", err
	}
	jsonrpc.NewConn(relays, jsonrpc.Options{Handle: y.m.w.Relay.methods(y.m).Handle})
	return links, "challenge", nil
}

func (y way) Join(ctx context.Context, a trust.Application) (trust.Welcome, error) {
	r := y.m.w.Relay
	if a.CodeID == r.code.ID {
		roster, err := r.code.Applicant(a)
		return r.code.Welcome(a.Machine, roster), err
	}
	r.mu.Lock()
	inviter := r.inviters[a.CodeID]
	r.mu.Unlock()
	admit := func(a trust.Application) (trust.Welcome, error) {
		return relayproto.Admit.Call(ctx, r.Link(inviter), a)
	}
	if r.Pairing != nil {
		return r.Pairing(a, admit)
	}
	return admit(a)
}

// forward passes on a segment of a tunnel. It meets no faults, but for a machine that is down.
func (r *Relay) forward(ctx context.Context, from *Machine, segment relayproto.Segment) error {
	r.mu.Lock()
	conn := r.conns[r.keys[segment.Peer]]
	for key, m := range r.keys {
		if m == from {
			segment.Peer = key
		}
	}
	r.mu.Unlock()
	if conn == nil {
		return protocol.ErrClosed
	}
	_, err := relayproto.Deliver.Call(ctx, conn, segment)
	return err
}

func (r *Relay) methods(m *Machine) jsonrpc.Mux {
	mux := jsonrpc.Mux{}
	jsonrpc.ServeRequest(mux, relayproto.Login, func(ctx context.Context, request *jsonrpc.Request, p relayproto.LoginParams) (relayproto.Roster, error) {
		r.mu.Lock()
		r.conns[m], r.keys[p.Login.Signer] = request.Conn, m
		r.mu.Unlock()
		return r.merge(ctx, m, p.Roster), nil
	})
	jsonrpc.Serve(mux, relayproto.SyncRoster, func(ctx context.Context, p relayproto.Roster) (relayproto.Roster, error) {
		return r.merge(ctx, m, p), nil
	})
	jsonrpc.Serve(mux, relayproto.Invite, func(_ context.Context, p relayproto.InviteParams) (protocol.Empty, error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.inviters[p.CodeID] = m
		return protocol.Empty{}, nil
	})
	jsonrpc.Serve(mux, relayproto.Online, func(context.Context, protocol.Empty) ([]trust.Key, error) { return []trust.Key{}, nil })
	jsonrpc.Serve(mux, relayproto.Forward, func(ctx context.Context, s relayproto.Segment) (protocol.Empty, error) {
		return protocol.Empty{}, r.forward(ctx, m, s)
	})
	jsonrpc.Serve(mux, relayproto.Wake, func(context.Context, relayproto.WakeParams) (relayproto.Woken, error) {
		return relayproto.Woken{State: relayproto.WakeOff}, nil
	})
	jsonrpc.Serve(mux, relayproto.Refresh, r.refresh)
	jsonrpc.Serve(mux, relayproto.Drive, func(_ context.Context, p relayproto.DriveParams) (protocol.Empty, error) {
		job, err := r.Take(p.Order)
		if err == nil && !r.Manual {
			r.Drive(job)
		}
		return protocol.Empty{}, err
	})
	return mux
}

// merge keeps the longer roster, and tells the other machines of a change.
func (r *Relay) merge(ctx context.Context, from *Machine, offered relayproto.Roster) relayproto.Roster {
	r.mu.Lock()
	if view, apart := r.views[from]; apart {
		defer r.mu.Unlock()
		r.views[from], _ = view.Merge(offered.Chain) // a refusal leaves it as it was
		return relayproto.Roster{Chain: r.views[from].Chain()}
	}
	before := r.roster.Tip()
	r.roster, _ = r.roster.Merge(offered.Chain)
	now := relayproto.Roster{Chain: r.roster.Chain()}
	var told []*Machine
	for m := range r.conns {
		if _, apart := r.views[m]; !apart && m != from && r.roster.Tip() != before {
			told = append(told, m)
		}
	}
	r.mu.Unlock()
	slices.SortFunc(told, func(a, b *Machine) int { return cmp.Compare(a.Name, b.Name) }) // so that a schedule replays
	for _, m := range told {
		_, _ = relayproto.RosterChanged.Call(ctx, r.Link(m), now) // one that is offline hears on logging in
	}
	return now
}

// Roster returns the account's roster.
func (r *Relay) Roster() trust.Roster {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.roster
}

// KeepApart hides the others' changes to the roster from m, and m's from them.
func (r *Relay) KeepApart(m *Machine) { r.Show(m, r.Roster()) }

// Show keeps m apart, with a roster of the relay's choosing.
func (r *Relay) Show(m *Machine, roster trust.Roster) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.views[m] = roster
}

// Reunite shows m the account's roster again.
func (r *Relay) Reunite(m *Machine) {
	r.mu.Lock()
	delete(r.views, m)
	r.mu.Unlock()
	_, err := relayproto.RosterChanged.Call(r.w.ctx, r.Link(m), relayproto.Roster{Chain: r.Roster().Chain()})
	r.w.report(err)
}

// Tap shows see every frame that passes the relay from now on.
func (r *Relay) Tap(see func(jsonrpc.Frame)) { r.tap.Store(&see) }

var errOffline = errors.New("the machine is offline")

// Link returns the relay's way to call a machine's link, through the world's faults.
func (r *Relay) Link(m *Machine) protocol.Caller { return caller{r, m} }

type caller struct {
	r *Relay
	m *Machine
}

func (c caller) Call(ctx context.Context, method string, params, result any) error {
	return c.r.w.faults.Carry(ctx, c.m, method, result, func(ctx context.Context, result any) error {
		c.r.mu.Lock()
		conn := c.r.conns[c.m]
		c.r.mu.Unlock()
		if conn == nil || conn.Err() != nil {
			return errOffline
		}
		return conn.Call(ctx, method, params, result)
	})
}

// HangUp cuts a machine's connection.
func (r *Relay) HangUp(m *Machine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if conn := r.conns[m]; conn != nil {
		conn.Close()
	}
}

// Forget is a restart that loses every move.
func (r *Relay) Forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.moves {
		m.stop()
	}
	clear(r.moves)
	for _, conn := range r.conns {
		conn.Close()
	}
}
