// Package relaytest runs relays and machines for tests, all in the test's own
// process and on loopback.
//
//	site := relaytest.Start(t)
//	laptop, desktop := site.Pair()
//	desktop.Sleep()
//	report := laptop.Move(laptop.Chat("fix", 1<<20), desktop)
//	laptop.Await(report, move.Parked)
//
// A [Machine] has a real link and a real daemon. A [Puppet] only speaks the wire,
// and is light enough to run by the thousand.
package relaytest

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"baton/relay"
	"baton/relay/operator"
	"baton/relay/store/natstest"
)

// Patience is how long anything is waited for.
const Patience = time.Minute

// A Site is the nodes of one relay. The test's end stops them.
type Site struct {
	Nodes []*Node
	NATS  *natstest.Cluster // nil with the embedded store

	t  testing.TB
	mu sync.Mutex // guards each node's Relay against the proxies
}

// A Node is one relay process, as it were. It listens somewhere else at each start.
type Node struct {
	*relay.Relay // nil while it is stopped
	// Options are used at each start.
	Options relay.Options

	site *Site
	stop func()
}

// Start starts one node with the embedded store. Each function may change its options.
func Start(t testing.TB, setup ...func(*relay.Options)) *Site {
	t.Helper()
	s := &Site{t: t}
	s.Add(setup...)
	return s
}

// StartCluster starts nodes on a NATS cluster of three.
func StartCluster(t testing.TB, nodes int, setup ...func(*relay.Options)) *Site {
	t.Helper()
	return StartOn(t, Must(natstest.New(t.TempDir(), 3, ""))(t), nodes, setup...)
}

// StartOn starts those NATS servers, and nodes on them.
func StartOn(t testing.TB, servers *natstest.Cluster, nodes int, setup ...func(*relay.Options)) *Site {
	t.Helper()
	s := &Site{t: t, NATS: servers}
	t.Cleanup(s.NATS.Stop)
	Check(t, s.NATS.Start())
	for range nodes {
		s.Add(append(setup, func(o *relay.Options) { o.NATS.URL = s.NATS.URL })...)
	}
	return s
}

// Add starts another node.
func (s *Site) Add(setup ...func(*relay.Options)) *Node {
	s.t.Helper()
	n := &Node{site: s, Options: relay.Options{
		Listen: "127.0.0.1:0", Admin: "127.0.0.1:0", Data: s.t.TempDir(),
		Version: "test", Log: Log(s.t, "relay"+strconv.Itoa(len(s.Nodes))),
	}}
	for _, f := range setup {
		f(&n.Options)
	}
	// A test names only the limits that it is about.
	limits, defaults := reflect.ValueOf(&n.Options.Limits).Elem(), reflect.ValueOf(relay.DefaultLimits)
	for i := range limits.NumField() {
		if limits.Field(i).IsZero() {
			limits.Field(i).Set(defaults.Field(i))
		}
	}
	s.Nodes = append(s.Nodes, n)
	s.t.Cleanup(n.Stop)
	n.Restart()
	return n
}

// Log returns a logger whose lines are shown if the test fails.
func Log(t testing.TB, name string) *slog.Logger {
	w := &testLog{Writer: t.Output()}
	t.Cleanup(func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.Writer = io.Discard // writing after the test's end panics
	})
	return slog.New(slog.NewTextHandler(w, nil)).With("in", name)
}

type testLog struct {
	mu sync.Mutex
	io.Writer
}

func (l *testLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Writer.Write(p)
}

// Restart stops the node if it runs, and starts it.
func (n *Node) Restart() {
	t := n.site.t
	t.Helper()
	n.Stop()
	opening, opened := context.WithTimeout(t.Context(), Patience)
	defer opened()
	r := Must(relay.Open(opening, n.Options))(t)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- r.Serve(ctx) }()
	n.set(r)
	n.stop = func() {
		cancel()
		if err := <-served; err != nil {
			t.Errorf("stopping the relay: %v", err)
		}
		n.set(nil)
		awaitUnlocked(t, filepath.Join(n.Options.Data, "lock"))
	}
}

func (n *Node) set(r *relay.Relay) {
	n.site.mu.Lock()
	defer n.site.mu.Unlock()
	n.Relay = r
}

// Stop does what SIGTERM does. By default a node gives moves no time.
func (n *Node) Stop() {
	if stop := n.stop; stop != nil {
		n.stop = nil
		stop()
	}
}

// Operator returns a client of the node's admin listener.
func (n *Node) Operator() operator.Client {
	n.site.t.Helper()
	return Must(operator.Local(n.Options.Data))(n.site.t)
}

// Metric returns the value of a series, such as `baton_moves_active{phase="parked"}`.
func (n *Node) Metric(series string) float64 {
	t := n.site.t
	t.Helper()
	_, text := Get(t, "http://"+n.AdminAddress()+"/metrics")
	for line := range strings.Lines(text) {
		if value, found := strings.CutPrefix(line, series+" "); found {
			return Must(strconv.ParseFloat(strings.TrimSpace(value), 64))(t)
		}
	}
	t.Fatalf("there is no series %s", series)
	return 0
}

// Proxy returns a way to the given nodes, or else to all, that outlasts their restarts.
func (s *Site) Proxy(nodes ...*Node) *Proxy {
	s.t.Helper()
	if len(nodes) == 0 {
		nodes = s.Nodes
	}
	p := Must(NewProxy(func() (addresses []string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, n := range nodes {
			if n.Relay != nil {
				addresses = append(addresses, n.Address())
			}
		}
		return addresses
	}))(s.t)
	s.t.Cleanup(p.Close)
	return p
}

// Code returns a code that opens an account.
func (s *Site) Code() string {
	s.t.Helper()
	return Must(s.Nodes[0].NewCode(s.t.Context()))(s.t).Text()
}

// Get fetches a URL on a connection of its own.
func Get(t testing.TB, url string) (status int, body string) {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	Check(t, err)
	defer response.Body.Close()
	return response.StatusCode, string(Must(io.ReadAll(response.Body))(t))
}

// Eventually waits until a condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(Patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// Receive waits for a channel.
func Receive[T any](t testing.TB, what string, c <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-time.After(Patience):
		t.Fatalf("waited in vain for %s", what)
	}
	return v
}

// Check ends the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must is Check for a call with a result: Must(f())(t).
func Must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		Check(t, err)
		return v
	}
}
