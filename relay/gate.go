package relay

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// handshakeTime bounds each step before a machine has logged in.
	handshakeTime = 15 * time.Second
	// The bounds of Retry-After when too many handshakes are under way. The upper one is
	// low because overload slows handshakes, so a wait estimated from them is too long.
	minRetry, maxRetry = 2 * time.Second, 10 * time.Second
)

// A gate limits what clients may use before they have logged in.
type gate struct {
	limits  Limits
	proxies []netip.Prefix
	log     *slog.Logger
	warn    sync.Once

	sockets atomic.Int64        // that are not WebSockets yet
	places  *semaphore.Weighted // for connections
	large   *semaphore.Weighted // turns to send a large handshake

	mu         sync.Mutex
	handshakes int
	byClient   map[netip.Prefix]*clientShare
	average    time.Duration // of recent handshakes
	queueEnd   time.Time     // when all who were turned away could have logged in
	minute     time.Time
	failures   map[netip.Prefix]int // of joins, in this minute
}

// A clientShare is what one address has of the gate, while it has a handshake.
type clientShare struct {
	handshakes int
	large      *semaphore.Weighted
}

func newGate(o Options) *gate {
	return &gate{
		limits: o.Limits, proxies: o.TrustedProxies, log: o.Log,
		places: semaphore.NewWeighted(int64(o.Limits.Connections)), large: semaphore.NewWeighted(largePerNode),
		byClient: map[netip.Prefix]*clientShare{},
	}
}

// An excess says which limit a request is past, and when to try again.
type excess struct {
	why   refusal
	text  string
	retry time.Duration
}

func exceeded(why refusal, retry time.Duration, format string, args ...any) *excess {
	return &excess{why, fmt.Sprintf(format, args...), retry}
}

// countSocket bounds the sockets that have not sent a request, and so cannot be told of a limit.
func (g *gate) countSocket(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		if g.sockets.Add(1) > int64(g.limits.Connections+g.limits.Handshakes) {
			conn.Close()
		}
	case http.StateHijacked, http.StateClosed:
		g.sockets.Add(-1)
	}
}

// connect takes a place for a machine's connection, and one for its handshake. Release gives back both.
func (g *gate) connect(ctx context.Context, client netip.Prefix) (h *handshake, release func(), over *excess) {
	if !g.places.TryAcquire(1) {
		return nil, nil, exceeded(refusedConnections, 30*time.Second,
			"the relay has %d connections, and its limit is %[1]d", g.limits.Connections)
	}
	if h, over = g.handshake(ctx, client); over != nil {
		g.places.Release(1)
	}
	return h, func() { h.end(); g.places.Release(1) }, over
}

// close returns once every connection has ended, and lets no other in.
func (g *gate) close() { _ = g.places.Acquire(context.Background(), int64(g.limits.Connections)) } // only a context fails it

// handshake takes a place for a client that has not shown who it is.
func (g *gate) handshake(ctx context.Context, client netip.Prefix) (*handshake, *excess) {
	g.mu.Lock()
	defer g.mu.Unlock()
	own := g.byClient[client]
	if own == nil {
		own = &clientShare{large: semaphore.NewWeighted(largePerClient)}
	}
	switch l := g.limits; {
	case g.handshakes >= l.Handshakes:
		return nil, exceeded(refusedHandshakes, g.queueLocked(l.Handshakes),
			"%d machines are connecting at once, and the relay's limit is %d", g.handshakes, l.Handshakes)
	case own.handshakes >= l.AddressHandshakes:
		return nil, exceeded(refusedHandshakes, g.queueLocked(l.AddressHandshakes),
			"%d machines are connecting at once from this address, and the relay's limit is %d", own.handshakes, l.AddressHandshakes)
	}
	g.handshakes++
	own.handshakes++
	g.byClient[client] = own
	began := time.Now()
	return newHandshake(ctx, func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.handshakes--
		g.average += (time.Since(began) - g.average) / 16
		if own.handshakes--; own.handshakes == 0 {
			delete(g.byClient, client)
		}
	}, own.large, g.large), nil
}

// queueLocked returns the Retry-After for a machine that found all places taken: about
// when those turned away before it will have logged in. With a fixed time, retries could
// keep a slow node too busy to finish a handshake. Links wait up to twice this long.
func (g *gate) queueLocked(places int) time.Duration {
	wait := min(max(time.Until(g.queueEnd), 0)+g.average/time.Duration(places), 2*maxRetry)
	g.queueEnd = time.Now().Add(wait)
	return max(wait/2, minRetry)
}

// join is handshake, for a client that has not failed to join too often.
func (g *gate) join(ctx context.Context, client netip.Prefix) (*handshake, *excess) {
	g.mu.Lock()
	left, failed := time.Minute-time.Since(g.minute), g.failures[client]
	g.mu.Unlock()
	if left > 0 && failed >= g.limits.JoinFailures {
		return nil, exceeded(refusedJoinRate, left,
			"%d attempts to join from this address have failed, and the relay's limit is %d a minute", failed, g.limits.JoinFailures)
	}
	return g.handshake(ctx, client)
}

func (g *gate) joinFailed(client netip.Prefix) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.minute) >= time.Minute {
		g.minute, g.failures = time.Now(), map[netip.Prefix]int{}
	}
	g.failures[client]++
}

// client returns who sent a request. Each proxy appends its own peer to
// X-Forwarded-For, so that is read from the end, and only as far as the operator's
// proxies wrote it: whatever comes before is the client's own claim.
func (g *gate) client(r *http.Request) netip.Prefix {
	address, _ := parseAddress(r.RemoteAddr) // net/http wrote it
	forwarded := r.Header.Values("X-Forwarded-For")
	if len(forwarded) > 0 && len(g.proxies) == 0 {
		g.warn.Do(func() {
			g.log.Warn("a request came through a proxy, whose clients share one address's limits until it is in --trusted-proxies",
				"proxy", address.String())
		})
	}
	for _, hop := range slices.Backward(strings.Split(strings.Join(forwarded, ","), ",")) {
		before, ok := parseAddress(strings.TrimSpace(hop))
		if !ok || !slices.ContainsFunc(g.proxies, func(p netip.Prefix) bool { return p.Contains(address) }) {
			break
		}
		address = before
	}
	client, _ := address.Prefix(min(address.BitLen(), 64)) // one IPv6 user has a whole /64
	return client
}

// parseAddress reads an IP address, with or without a port.
func parseAddress(text string) (netip.Addr, bool) {
	if host, _, err := net.SplitHostPort(text); err == nil {
		text = host
	}
	address, err := netip.ParseAddr(text)
	return address.Unmap().WithZone(""), err == nil
}
