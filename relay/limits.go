package relay

import (
	"cmp"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"
)

// handshakeTime bounds each step before a machine has logged in.
const handshakeTime = 15 * time.Second

// Limits bound what machines can ask of one node. A zero field has its default.
type Limits struct {
	Connections  int   // of machines
	Handshakes   int   // connections that have not logged in yet
	JoinFailures int   // a minute, from one address
	Moves        int   // unsettled, of one account
	ParkedBytes  int64 // of one account
}

// DefaultLimits suit a small server.
var DefaultLimits = Limits{Connections: 20_000, Handshakes: 1024, JoinFailures: 10, Moves: 256, ParkedBytes: 8 << 30}

func (l Limits) withDefaults() Limits {
	return Limits{
		Connections:  cmp.Or(l.Connections, DefaultLimits.Connections),
		Handshakes:   cmp.Or(l.Handshakes, DefaultLimits.Handshakes),
		JoinFailures: cmp.Or(l.JoinFailures, DefaultLimits.JoinFailures),
		Moves:        cmp.Or(l.Moves, DefaultLimits.Moves),
		ParkedBytes:  cmp.Or(l.ParkedBytes, DefaultLimits.ParkedBytes),
	}
}

// A gate counts what strangers may use up.
type gate struct {
	connections, handshakes slots

	mu       sync.Mutex
	minute   time.Time
	failures map[netip.Prefix]int // of joins, in this minute
}

func newGate(l Limits) *gate {
	return &gate{connections: make(slots, l.Connections), handshakes: make(slots, l.Handshakes)}
}

type slots chan struct{}

// take returns the function that gives a slot back, or nil if none is free.
func (s slots) take() (release func()) {
	select {
	case s <- struct{}{}:
		return sync.OnceFunc(func() { <-s })
	default:
		return nil
	}
}

// joinFailures adds to the count for the request's sender, and returns it.
func (g *gate) joinFailures(r *http.Request, add int) int {
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // net/http wrote it
	address, _ := netip.ParseAddr(host)
	// One IPv6 user has a whole /64.
	sender, _ := address.Prefix(min(address.BitLen(), 64))

	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.minute) > time.Minute {
		g.minute, g.failures = time.Now(), map[netip.Prefix]int{}
	}
	if add > 0 {
		g.failures[sender] += add
	}
	return g.failures[sender]
}
