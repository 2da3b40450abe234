package relay

import (
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"
)

// handshakeTime bounds each step before a machine has logged in.
const handshakeTime = 15 * time.Second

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
