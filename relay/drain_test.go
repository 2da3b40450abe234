package relay_test

import (
	"net/http"
	"testing"
	"time"

	"baton/client/relayproto"
	"baton/relay"
	rt "baton/relay/relaytest"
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
