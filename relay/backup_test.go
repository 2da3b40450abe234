package relay_test

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"baton/client/link"
	"baton/client/move"
	"baton/relay"
	rt "baton/relay/relaytest"
	"baton/relay/store"
)

func awaitReadiness(t *testing.T, node *rt.Node, status int, text string) {
	t.Helper()
	rt.Eventually(t, "/readyz says "+text, func() bool {
		got, body := rt.Get(t, node.URL()+"/readyz")
		return got == status && found(body, text)
	})
}

func awaitWitness(t *testing.T, node *rt.Node) {
	t.Helper()
	rt.Eventually(t, "the node remembers an account", func() bool {
		return errorOf(os.Stat(filepath.Join(node.Options.Data, "witness.json"))) == nil
	})
}

func awaitLoss(t *testing.T, node *rt.Node) {
	t.Helper()
	awaitReadiness(t, node, http.StatusServiceUnavailable, "lost its accounts: run `baton relay restore FILE`")
	if lost, up := node.Metric("baton_store_lost"), node.Metric("baton_store_up"); lost != 1 || up != 0 {
		t.Errorf("the metrics say lost %v, and up %v", lost, up)
	}
	awaitAlert(t, node, "store_lost", "The store has lost its data")
}

func TestAWipedClusterIsUnreadyUntilItIsRestored(t *testing.T) {
	t.Parallel()
	site, ctx := twoNodes(t), t.Context()
	laptop, desktop := site.Pair()
	laptop.Lands(laptop.Move(laptop.Chat("before", 1<<10), desktop), desktop)
	awaitNoMoves(t, site.Nodes[0])
	desktop.Sleep()
	laptop.AwaitPeer(desktop, false)
	parked := laptop.Await(laptop.Move(laptop.Chat("parked", 1<<10), desktop), move.Parked)
	backup := rt.Must(site.Nodes[0].Operator().Backup(ctx))(t)

	awaitWitness(t, site.Nodes[0])
	awaitWitness(t, site.Nodes[1])
	site.NATS.Stop()
	rt.Check(t, site.NATS.Wipe())
	rt.Check(t, site.NATS.Start())
	awaitLoss(t, site.Nodes[0])
	awaitLoss(t, site.Nodes[1])
	rt.Eventually(t, "the store is marked", func() bool {
		empty, err := site.Nodes[0].Store().Accounts.Empty(ctx)
		return err == nil && !empty
	})
	rt.Eventually(t, "the laptop is told", func() bool { return found(laptop.Status().Problem, "the relay has lost its data") })

	t.Log("a node with a new data folder learns of it from the store")
	late := site.Add(func(o *relay.Options) { o.NATS.URL = site.NATS.URL })
	awaitLoss(t, late)
	matches(t, errorOf(late.Operator().Invite(ctx, "")), "lost its accounts")
	late.Stop()
	matches(t, errorOf(relay.RestoreStopped(ctx, late.Options.Data, &backup)), "the running relay's")

	if restored := rt.Must(site.Nodes[1].Operator().Restore(ctx, &backup))(t); len(restored.Accounts) != 1 {
		t.Fatalf("restored %+v", restored)
	}
	awaitReadiness(t, site.Nodes[0], http.StatusOK, "ok")
	var history []store.Ended
	rt.Must(site.Nodes[0].Store().History.Replay(ctx, func(e store.Ended) { history = append(history, e) }))(t)
	if len(history) != 1 || history[0].State != move.Landed {
		t.Errorf("the history is %+v", history)
	}
	laptop.AwaitPeer(desktop, false)
	desktop.Wake()
	laptop.Lands(parked, desktop)
}

func TestAStoreThatWasWipedWhileStoppedCanGoOnEmpty(t *testing.T) {
	t.Parallel()
	site, ctx := rt.Start(t), t.Context()
	node, laptop := site.Nodes[0], site.Join("laptop", site.Code())
	awaitWitness(t, node)
	node.Stop()
	rt.Check(t, os.RemoveAll(filepath.Join(node.Options.Data, "store")))
	node.Restart()
	awaitLoss(t, node)

	rt.Must(node.Operator().Restore(ctx, nil))(t)
	node.Restart()
	awaitReadiness(t, node, http.StatusOK, "ok")
	rt.Must(laptop.Link.Join(ctx, link.JoinParams{URL: laptop.Proxy.URL(), Code: site.Code()}))(t)
}

func TestABackupThatIsCutOrChangedDoesNotOpen(t *testing.T) {
	t.Parallel()
	site := rt.Start(t)
	site.Puppets(2)
	whole := rt.Must(site.Nodes[0].Operator().Backup(t.Context()))(t).Packed
	for cut := 1; cut <= len(whole); cut += 1 + cut/8 {
		if _, err := store.OpenBackup(whole[:len(whole)-cut]); err == nil {
			t.Fatalf("it opens without the last %d of %d bytes", cut, len(whole))
		}
	}
	whole[len(whole)/2] ^= 0x10
	matches(t, errorOf(store.OpenBackup(whole)), "not a whole file")
}
