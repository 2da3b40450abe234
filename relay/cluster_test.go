package relay_test

import (
	"testing"

	"baton/client/move"
	"baton/client/trust"
	rt "baton/relay/relaytest"
)

// The steps share one cluster, which takes seconds to elect its leaders.
func TestThreeNodesActAsOne(t *testing.T) {
	t.Parallel()
	wake, calls := wakeHook(t, 0)
	site := rt.StartCluster(t, 3, wake)
	laptop, desktop := site.Pair()

	t.Log("a move crosses from one node to another")
	laptop.Lands(laptop.Move(laptop.Chat("fix", 1<<20), desktop), desktop)

	t.Log("one node parks, one calls the wake URL, and another delivers")
	cloud := site.Join("builder", laptop.Invite(trust.Cloud), site.Nodes[1])
	cloud.Sleep()
	desktop.AwaitPeer(cloud, false)
	report := desktop.Await(desktop.Move("fix", cloud), move.Parked)
	rt.Receive(t, "the wake call", calls)
	desktop.Sleep()
	cloud.Wake()
	cloud.AwaitChat("fix")
	desktop.Wake()
	desktop.Lands(report, cloud)
	if len(calls) > 0 {
		t.Errorf("the wake call was made twice: %+v", <-calls)
	}

	t.Log("a removal reaches a machine on another node")
	rt.Must(laptop.Link.Remove(t.Context(), "builder"))(t)
	rt.Eventually(t, "the builder knows", func() bool { return found(cloud.Status().Problem, "removed from its account") })

	t.Log("a link on one node replaces its twin on another")
	roamer := site.Join("roamer", laptop.Invite(trust.Personal))
	newerStays(t, laptop, roamer)

	t.Log("each move is counted once")
	rt.Eventually(t, "three moves are counted", func() bool {
		var landed float64
		for _, n := range site.Nodes {
			landed += n.Metric(landedMoves)
		}
		return landed == 3
	})

	t.Log("an account that is removed on one node is gone from all")
	id := rt.Must(site.Nodes[1].Operator().Accounts(t.Context()))(t)[0].ID
	rt.Must(site.Nodes[1].Operator().RemoveAccount(t.Context(), id))(t)
	for _, m := range []*rt.Machine{laptop, desktop} {
		rt.Eventually(t, m.Name+" is told", func() bool { return found(m.Status().Problem, "has removed this account") })
	}
}

func TestARollingRestartLosesNoMove(t *testing.T) {
	t.Parallel()
	site := rt.StartCluster(t, 3)
	laptop := site.Join("laptop", site.Code())
	desktop := site.Join("desktop", laptop.Invite(trust.Personal))
	for i, node := range site.Nodes {
		chat := laptop.Chat("chat"+string(rune('a'+i)), 1<<20)
		laptop.AwaitPeer(desktop, true)
		stalled := desktop.Proxy.Down.StallAfter(300 << 10)
		report := laptop.Move(chat, desktop)
		rt.Receive(t, "the stall", stalled)

		server := site.NATS.Servers[i]
		server.Stop()
		node.Restart()
		rt.Check(t, server.Start())
		desktop.Proxy.Cut()
		laptop.Lands(report, desktop)
	}
	awaitNoMoves(t, site.Nodes[0])
}
