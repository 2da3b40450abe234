package relay_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"baton/client/link"
	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/relay"
	"baton/relay/cluster"
	rt "baton/relay/relaytest"
)

func limited(t *testing.T, limits relay.Limits) (*rt.Site, relayproto.Relay) {
	t.Helper()
	t.Parallel()
	site := rt.Start(t, func(o *relay.Options) { o.Limits = limits })
	return site, relayproto.Relay{URL: site.Nodes[0].URL()}
}

// stranger connects and does not log in.
func stranger(t *testing.T, at relayproto.Relay) *jsonrpc.Conn {
	t.Helper()
	transport, _, err := at.Dial(t.Context())
	rt.Check(t, err)
	conn := jsonrpc.NewConn(transport, jsonrpc.Options{})
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestConnectionLimit(t *testing.T) {
	site, at := limited(t, relay.Limits{Connections: 2})
	puppets := site.Puppets(3)
	first := site.Connect(puppets[0], at.URL)
	site.Connect(puppets[1], at.URL)
	matches(t, errorOf(puppets[2].Connect(t.Context(), at)), `the relay has 2 connections, and its limit is 2: try again in 30 s`)
	if n := site.Nodes[0].Metric(`baton_refusals_total{reason="connections"}`); n != 1 {
		t.Errorf("%v refusals are counted", n)
	}
	first.Close()
	rt.Eventually(t, "there is room", func() bool {
		conn, err := puppets[2].Connect(t.Context(), at)
		return err == nil && conn.Close() == nil
	})
}

func TestHandshakeLimits(t *testing.T) {
	t.Parallel()
	for want, limits := range map[string]relay.Limits{
		`2 machines are connecting at once, and the relay's limit is 2`:                   {Handshakes: 2},
		`2 machines are connecting at once from this address, and the relay's limit is 2`: {AddressHandshakes: 2},
	} {
		t.Run("", func(t *testing.T) {
			site, at := limited(t, limits)
			puppets := site.Puppets(4)
			for _, p := range puppets[1:] {
				site.Connect(p, at.URL) // a machine that has logged in takes no place
			}
			stranger(t, at)
			stranger(t, at)
			_, err := puppets[0].Connect(t.Context(), at)
			matches(t, err, want+`: try again in \d+ s`)
			if backoff := relayproto.Backoff(err, 0); backoff < 4*time.Second {
				t.Errorf("a link would wait for up to %v", backoff)
			}
			matches(t, puppets[0].Open(t.Context(), at, site.Code()), want)
		})
	}
}

func TestAStrangerGetsOneLoginAndNothingElse(t *testing.T) {
	site, at := limited(t, relay.Limits{})
	conn := stranger(t, at)
	if _, err := relayproto.Online.Call(t.Context(), conn, protocol.Empty{}); err == nil {
		t.Error("a stranger was told who is online")
	}
	rt.Receive(t, "the hang-up", conn.Done())

	p := site.Puppets(1)[0]
	conn = stranger(t, at)
	replayed := trust.Sign(p.Private, trust.Login{Account: p.Roster.Account(), Challenge: "of another connection", Address: at.URL})
	matches(t, errorOf(relayproto.Login.Call(t.Context(), conn, relayproto.LoginParams{Login: replayed})),
		"does not answer this connection's challenge")
	rt.Receive(t, "the hang-up", conn.Done())

	unknown := rt.Must(rt.NewPuppets(1))(t)[0]
	matches(t, errorOf(unknown.Connect(t.Context(), at)), "does not have this account")
	unknown.Roster = p.Roster
	matches(t, errorOf(unknown.Connect(t.Context(), at)), "not in the account")
}

// failJoin sends an application with no code, and returns the answer's status and text.
func failJoin(t *testing.T, url, forwardedFor, body string) string {
	t.Helper()
	request := rt.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, url+relayproto.JoinPath, strings.NewReader(body)))(t)
	request.Header = http.Header{"Baton-Protocol": {strconv.Itoa(relayproto.Version)}, "X-Forwarded-For": {forwardedFor}}
	response, err := rt.Must(relayproto.NewClient(""))(t).Do(request)
	rt.Check(t, err)
	defer response.Body.Close()
	text := make([]byte, 500)
	n, _ := response.Body.Read(text)
	return fmt.Sprint(response.StatusCode, " ", string(text[:n]))
}

func TestJoinFailuresAreCountedByClient(t *testing.T) {
	t.Parallel()
	const limited = `^429 2 attempts to join from this address have failed, and the relay's limit is 2 a minute: try again in \d+ s`
	for name, c := range map[string]struct {
		trusted     string
		same, other []string // values of X-Forwarded-For
	}{
		"a header from nobody's proxy is ignored": {"10.0.0.0/8", []string{"192.0.2.1", "192.0.2.2", "192.0.2.3"}, nil},
		"a proxy names the client": {
			"127.0.0.0/8", []string{"192.0.2.1", "192.0.2.1:999", "::ffff:192.0.2.1"}, []string{"192.0.2.2", ""},
		},
		"what the client wrote is ignored": {
			"127.0.0.0/8", []string{"1.1.1.1, 192.0.2.1", "127.0.0.9,192.0.2.1", "junk, 192.0.2.1, 127.0.0.2"},
			[]string{"192.0.2.1, 192.0.2.2"},
		},
		"one IPv6 network is one client": {
			"127.0.0.0/8", []string{"2001:db8::1", "2001:db8::2", "[2001:db8::3]:1"}, []string{"2001:db8:1::1"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			url := rt.Start(t, func(o *relay.Options) {
				o.Limits.JoinFailures, o.TrustedProxies = 2, []netip.Prefix{netip.MustParsePrefix(c.trusted)}
			}).Nodes[0].URL()
			for i, want := range []string{"^403 this relay knows no such code", "^403", limited} {
				matches(t, failJoin(t, url, c.same[i], "{}"), want)
			}
			for _, other := range c.other {
				matches(t, failJoin(t, url, other, "{}"), "^403")
			}
		})
	}
}

func TestMachineLimit(t *testing.T) {
	site, at := limited(t, relay.Limits{Machines: 2})
	const want = `the account would have 3 machines, and the relay's limit is 2`
	laptop, _ := site.Pair()
	matches(t, errorOf(rt.NewMachine(t, "third").Link.Join(t.Context(), link.JoinParams{
		URL: at.URL, Code: laptop.Invite(trust.Cloud), Name: "third",
	})), want)
	matches(t, rt.Must(rt.NewPuppets(3))(t)[0].Open(t.Context(), at, site.Code()), want)

	p, extra := site.Puppets(2)[0], rt.Must(rt.NewPuppets(3))(t)[2].Machine
	longer := rt.Must(p.Roster.Append(trust.Sign(p.Private, trust.Entry{Previous: p.Roster.Head(), Add: &extra})))(t)
	matches(t, errorOf(relayproto.SyncRoster.Call(t.Context(), site.Connect(p, at.URL), relayproto.Roster{Chain: longer.Chain()})), want)
}

func TestCodeLimit(t *testing.T) {
	site, at := limited(t, relay.Limits{Codes: 2})
	invite := func(conn *jsonrpc.Conn, id string) error {
		return errorOf(relayproto.Invite.Call(t.Context(), conn, relayproto.InviteParams{CodeID: id}))
	}
	ours, theirs := site.Connect(site.Puppets(1)[0], at.URL), site.Connect(site.Puppets(1)[0], at.URL)
	for _, id := range []string{"AAAAA", "BBBBB", "AAAAA"} { // a call may be repeated
		rt.Check(t, invite(ours, id))
	}
	matches(t, invite(ours, "CCCCC"), `the account has made 2 codes in the last day, and the relay's limit is 2`)
	matches(t, invite(theirs, "AAAAA"), "another code starts the same way")
	rt.Check(t, invite(theirs, "CCCCC"))
}

func TestMoveLimit(t *testing.T) {
	site, at := limited(t, relay.Limits{Moves: 2})
	puppets := site.Puppets(2)
	conn := site.Connect(puppets[0], at.URL)
	order := func(fresh bool) error {
		p := puppets[0].Order(puppets[1], rt.NewCargo(1))
		p.Fresh = fresh
		return errorOf(relayproto.Drive.Call(t.Context(), conn, p))
	}
	refusals := make(chan error, 8)
	for range cap(refusals) {
		go func() { refusals <- order(true) }()
	}
	taken := 0
	for range cap(refusals) {
		if err := <-refusals; err == nil {
			taken++
		} else {
			matches(t, err, `the account has 2 moves under way, and the relay's limit is 2`)
		}
	}
	if taken != 2 {
		t.Errorf("%d orders were taken", taken)
	}
	// Moves that are reported again may hold frozen chats, and get as much room again.
	rt.Check(t, order(false))
	rt.Check(t, order(false))
	matches(t, order(false), `the account has 4 moves under way`)

	others := site.Puppets(2)
	rt.Must(relayproto.Drive.Call(t.Context(), site.Connect(others[0], at.URL), others[0].Order(others[1], rt.NewCargo(1))))(t)
}

func TestSizeLimits(t *testing.T) {
	site, at := limited(t, relay.Limits{})
	puppets := site.Puppets(2)
	conn := site.Connect(puppets[0], at.URL)

	p := puppets[0].Order(puppets[1], rt.NewCargo(1))
	order := rt.Must(p.Order.Open())(t)
	order.Terms = make([]byte, 64<<10)
	p.Order = trust.Sign(puppets[0].Private, order)
	matches(t, errorOf(relayproto.Drive.Call(t.Context(), conn, p)), `it has \d+ bytes, and the relay's limit is 65536`)

	segment := relayproto.Segment{Peer: puppets[1].Key, Page: protocol.Page{Data: make([]byte, relayproto.MaxPage+1)}}
	matches(t, errorOf(relayproto.Forward.Call(t.Context(), conn, segment)), `a segment has 262145 bytes, and the limit is 262144`)
	matches(t, failJoin(t, at.URL, "", `"`+strings.Repeat("x", relayproto.MaxFrame)),
		`the application has 1024001 bytes, and the limit is 1024000`)

	segment.Data = make([]byte, relayproto.MaxFrame)
	matches(t, errorOf(relayproto.Forward.Call(t.Context(), conn, segment)), `a frame has \d+ bytes, and the limit is 1024000`)
}

func TestCallRateSlowsOnlyItsAccount(t *testing.T) {
	site, at := limited(t, relay.Limits{CallRate: 1})
	busy, other := site.Connect(site.Puppets(1)[0], at.URL), site.Connect(site.Puppets(1)[0], at.URL)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	answers := make(chan error, 40)
	for range cap(answers) {
		go func() { answers <- errorOf(relayproto.SyncRoster.Call(ctx, busy, relayproto.Roster{})) }()
	}
	var err error
	for err == nil {
		err = rt.Receive(t, "a refusal", answers)
	}
	matches(t, err, `the account has \d+ calls waiting, and the relay's limit is 1 a second`)
	rt.Must(relayproto.SyncRoster.Call(ctx, other, relayproto.Roster{}))(t)
}

// deaf connects a puppet that then reads nothing.
func deaf(site *rt.Site, p *rt.Puppet) *rt.Proxy {
	proxy := site.Proxy()
	site.Connect(p, proxy.URL())
	proxy.Down.StallAfter(0)
	return proxy
}

func TestCallsForAMachineThatDoesNotReadAreBounded(t *testing.T) {
	t.Parallel()
	for want, limits := range map[string]relay.Limits{
		`more than 10 requests at once`: {Calls: 10},
		`the account's unanswered calls would hold \d+ bytes, and the relay's limit is 1048576`: {CallBytes: 1 << 20},
	} {
		t.Run("", func(t *testing.T) {
			site, at := limited(t, limits)
			puppets := site.Puppets(2)
			// A login counts as a call until a moment after its answer, so the caller's comes first.
			conn, proxy := site.Connect(puppets[0], at.URL), deaf(site, puppets[1])
			answers := make(chan error, 11)
			segment := relayproto.Segment{Peer: puppets[1].Key, Page: protocol.Page{Data: make([]byte, 100<<10)}}
			for range cap(answers) {
				go func() { answers <- errorOf(relayproto.Forward.Call(t.Context(), conn, segment)) }()
			}
			matches(t, rt.Receive(t, "a refusal", answers), want)
			proxy.Down.Resume()
			for range cap(answers) - 1 {
				rt.Check(t, rt.Receive(t, "an answer", answers))
			}
		})
	}
}

func TestAMachineThatTakesNoPageHoldsLittleAndStopsNoOtherMove(t *testing.T) {
	site, at := limited(t, relay.Limits{})
	node, puppets := site.Nodes[0], site.Puppets(3)
	conn, hold := site.Connect(puppets[0], at.URL), make(chan struct{})
	site.Connect(puppets[1], at.URL)
	site.Connect(puppets[2], at.URL)
	send := func(to *rt.Puppet, hold chan struct{}) *rt.Cargo {
		cargo := rt.NewCargo(20)
		cargo.Hold = hold
		rt.Must(relayproto.Drive.Call(t.Context(), conn, puppets[0].Order(to, cargo)))(t)
		return cargo
	}
	var stuck []*rt.Cargo
	for range 8 {
		stuck = append(stuck, send(puppets[1], hold))
	}
	const share = 16 // of one target
	rt.Eventually(t, "the stuck moves have borrowed all they can", func() bool { return node.LentPages() == share })
	if result := rt.Receive(t, "the other move", send(puppets[2], nil).Ended); result.State != move.Landed {
		t.Errorf("the other move ended as %+v", result)
	}
	var read int64
	for _, cargo := range stuck {
		read += cargo.Sent.Load()
	}
	if read > share+2*8 {
		t.Errorf("the relay has read %d pages that it cannot deliver", read)
	}

	close(hold)
	for _, cargo := range stuck {
		if result := rt.Receive(t, "a stuck move", cargo.Ended); result.State != move.Landed {
			t.Errorf("a stuck move ended as %+v: %v", result, cargo.Refusal())
		}
	}
	rt.Eventually(t, "all is given back", func() bool { return node.LentPages() == 0 })
}

func TestAMachineThatCallsAndDoesNotReadIsHungUpOn(t *testing.T) {
	site, _ := limited(t, relay.Limits{CallRate: 1e6})
	p, proxy := site.Puppets(50)[0], site.Proxy()
	conn := site.Connect(p, proxy.URL())
	proxy.Down.StallAfter(0)
	ctx, cancel := context.WithTimeout(t.Context(), rt.Patience)
	defer cancel()
	go func() {
		for ctx.Err() == nil {
			// Each small call asks for the whole roster.
			_, _ = conn.Start(ctx, string(relayproto.SyncRoster), struct{ Padding string }{rand.Text()})
			time.Sleep(100 * time.Microsecond)
		}
	}()
	rt.Eventually(t, "the relay has hung up", func() bool {
		return site.Nodes[0].Metric(`baton_machines_connected{role="personal"}`) == 0
	})
}

func TestCancelledCallsDoNotCostALinkItsConnection(t *testing.T) {
	site, at := limited(t, relay.Limits{})
	p := site.Puppets(1)[0]
	site.Connect(p, at.URL)
	machine := site.Nodes[0].Router().Machine(cluster.Address{Account: p.Roster.Account(), Machine: p.Key})
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for range 10_000 {
		_, _ = relayproto.Ping.Call(cancelled, machine, protocol.Empty{})
	}
	rt.Must(relayproto.Ping.Call(t.Context(), machine, protocol.Empty{}))(t)
}
