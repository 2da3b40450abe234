package relay_test

import (
	"net/http"
	"testing"
	"time"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/relay"
	rt "baton/relay/relaytest"
	"baton/relay/store/natstest"
)

// stopping stops a node beside the test.
func stopping(node *rt.Node) <-chan struct{} {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		node.Stop()
	}()
	return stopped
}

// twoNodes share one NATS server, which holds no election.
func twoNodes(t *testing.T, setup ...func(*relay.Options)) *rt.Site {
	t.Helper()
	server := rt.Must(natstest.New(t.TempDir(), 1, ""))(t)
	t.Cleanup(server.Stop)
	rt.Check(t, server.Start())
	setup = append(setup, func(o *relay.Options) { o.NATS.URL = server.URL })
	site := rt.Start(t, setup...)
	site.NATS = server
	site.Add(setup...)
	return site
}

func TestADrainingRelayIsUnreadyAndEndsItsMoves(t *testing.T) {
	t.Parallel()
	site := rt.Start(t, func(o *relay.Options) { o.DrainTime = 2 * rt.Patience })
	url, late := site.Nodes[0].URL(), site.Puppets(1)[0]
	laptop, desktop := site.Pair()
	chat := laptop.Chat("fix", 1<<20)
	stalled := desktop.Proxy.Down.StallAfter(200 << 10)
	report := laptop.Move(chat, desktop)
	rt.Receive(t, "the stall", stalled)

	stopped := stopping(site.Nodes[0])
	rt.Eventually(t, "the relay is unready", func() bool {
		status, _ := rt.Get(t, url+"/readyz")
		return status == http.StatusServiceUnavailable
	})
	if status, _ := rt.Get(t, url+"/healthz"); status != http.StatusOK {
		t.Errorf("/healthz answers %d", status)
	}
	matches(t, errorOf(late.Connect(t.Context(), relayproto.Relay{URL: url})), "shutting down")
	desktop.Proxy.Down.Resume()
	rt.Receive(t, "the relay to stop", stopped)
	laptop.Lands(report, desktop)
}

func TestDrainingWaitsForNoParkedMove(t *testing.T) {
	t.Parallel()
	site := rt.Start(t, func(o *relay.Options) { o.DrainTime = 2 * rt.Patience })
	park(site, 1<<10)
	rt.Receive(t, "the relay to stop", stopping(site.Nodes[0]))
}

func TestDrainingGivesUpOnAMoveThatIsStuck(t *testing.T) {
	t.Parallel()
	site := rt.Start(t, func(o *relay.Options) { o.DrainTime = 100 * time.Millisecond })
	laptop, desktop := site.Pair()
	chat := laptop.Chat("fix", 1<<20)
	stalled := desktop.Proxy.Down.StallAfter(200 << 10)
	report := laptop.Move(chat, desktop)
	rt.Receive(t, "the stall", stalled)
	rt.Receive(t, "the relay to stop", stopping(site.Nodes[0]))
	desktop.Proxy.Cut()
	site.Nodes[0].Restart()
	laptop.Lands(report, desktop)
}

func TestADrainingNodeStartsNoMoveAndFailsNone(t *testing.T) {
	t.Parallel()
	site := twoNodes(t, func(o *relay.Options) { o.DrainTime = 2 * rt.Patience })
	draining, staying := site.Nodes[0], site.Nodes[1]

	// One move keeps the node up.
	url, holders := draining.URL(), site.Puppets(2)
	slow := rt.NewCargo(1)
	slow.Hold = make(chan struct{})
	site.Connect(holders[1], url)
	rt.Must(relayproto.Drive.Call(t.Context(), site.Connect(holders[0], url), holders[0].Order(holders[1], slow)))(t)
	rt.Eventually(t, "it is under way", func() bool { return slow.Sent.Load() > 0 })

	pair := site.Puppets(2)
	here, there := site.Connect(pair[0], url), site.Connect(pair[1], staying.URL())
	stopped := stopping(draining)
	rt.Eventually(t, "the node is unready", func() bool {
		status, _ := rt.Get(t, url+"/readyz")
		return status == http.StatusServiceUnavailable
	})
	leaving, arriving := rt.NewCargo(1), rt.NewCargo(1)
	rt.Must(relayproto.Drive.Call(t.Context(), here, pair[0].Order(pair[1], leaving)))(t)
	rt.Must(relayproto.Drive.Call(t.Context(), there, pair[1].Order(pair[0], arriving)))(t)
	time.Sleep(200 * time.Millisecond) // for what must not happen
	if out, in := leaving.Sent.Load(), arriving.Sent.Load(); out+in > 0 {
		t.Errorf("a draining node sent %d pages of a new move, and took %d", out, in)
	}

	close(slow.Hold)
	rt.Receive(t, "the node to stop", stopped)
	site.Connect(pair[0], staying.URL())
	for _, cargo := range []*rt.Cargo{slow, leaving, arriving} {
		if result := rt.Receive(t, "a move's end", cargo.Ended); result.State != move.Landed {
			t.Errorf("a move ended as %+v", result)
		}
	}
}
