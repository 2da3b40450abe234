package relay_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"baton/client/link"
	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/relay"
	rt "baton/relay/relaytest"
)

const (
	parkedBytes = "baton_parked_bytes"
	landedMoves = `baton_moves_total{outcome="landed",reason="none"}`
)

// park sends a chat to a desktop that sleeps.
func park(site *rt.Site, size int) (laptop, desktop *rt.Machine, report move.Report) {
	laptop, desktop = site.Pair()
	desktop.Sleep()
	laptop.AwaitPeer(desktop, false)
	return laptop, desktop, laptop.Await(laptop.Move(laptop.Chat("fix", size), desktop), move.Parked)
}

func awaitNoMoves(t *testing.T, node *rt.Node) {
	t.Helper()
	rt.Eventually(t, "the relay has no move", func() bool {
		for _, account := range rt.Must(node.Operator().Accounts(t.Context()))(t) {
			if account.Moves > 0 {
				return false
			}
		}
		return true
	})
}

func TestAMoveLandsAndComesBack(t *testing.T) {
	t.Parallel()
	site := rt.Start(t)
	laptop, desktop := site.Pair()
	laptop.Lands(laptop.Move(laptop.Chat("fix", 1<<20), desktop), desktop)
	desktop.Lands(desktop.Move("fix", laptop), laptop)
	awaitNoMoves(t, site.Nodes[0])
	if n := site.Nodes[0].Metric(landedMoves); n != 2 {
		t.Errorf("%v moves are counted", n)
	}
}

func TestAParkedChatLandsThoughTheTwoAreNeverOnlineTogether(t *testing.T) {
	t.Parallel()
	site := rt.Start(t)
	node := site.Nodes[0]
	laptop, desktop, report := park(site, 1<<20)
	if stored := node.Metric(parkedBytes); stored < 1<<20 || laptop.Holds("fix") {
		t.Fatalf("%v bytes are parked, and the source holds the chat: %t", stored, laptop.Holds("fix"))
	}
	laptop.Sleep()
	node.Restart()
	desktop.Wake()
	desktop.AwaitChat("fix")
	rt.Eventually(t, "the pages are dropped", func() bool { return node.Metric(parkedBytes) == 0 })
	desktop.Sleep()
	node.Restart()
	laptop.Wake()
	laptop.Lands(report, desktop)
	awaitNoMoves(t, node)
}

func TestALiveMoveOutlastsARestartOfTheRelay(t *testing.T) {
	t.Parallel()
	site := rt.Start(t)
	laptop, desktop := site.Pair()
	chat := laptop.Chat("fix", 3<<20)
	stalled := desktop.Proxy.Down.StallAfter(1 << 20)
	report := laptop.Move(chat, desktop)
	rt.Receive(t, "the stall", stalled)
	site.Nodes[0].Restart()
	desktop.Proxy.Cut()
	laptop.Lands(report, desktop)
}

func loseStream(t *testing.T, node *rt.Node, name string) {
	t.Helper()
	node.Stop()
	stream := filepath.Join(node.Options.Data, "store", "jetstream", "$G", "streams", name)
	rt.Must(os.Stat(stream))(t)
	rt.Check(t, os.RemoveAll(stream))
	node.Restart()
}

func TestLostPagesAreParkedAgainWhileTheTargetSleeps(t *testing.T) {
	t.Parallel()
	site := rt.Start(t)
	node := site.Nodes[0]
	laptop, desktop, _ := park(site, 100<<10)
	loseStream(t, node, "baton_parked")
	id := node.Store().Moves.All()[0].Move
	rt.Eventually(t, "the chat is parked again", func() bool {
		last, _ := node.Store().Passes.Of(id).LastPage(t.Context())
		return last.Last && node.Store().Moves.All()[0].Parked()
	})
	laptop.Sleep()
	desktop.Wake()
	desktop.AwaitChat("fix")
}

func TestLostPagesAreSentAgain(t *testing.T) {
	t.Parallel()
	for _, lost := range []string{"baton_parked", "KV_baton_moves"} {
		t.Run(lost, func(t *testing.T) {
			t.Parallel()
			site := rt.Start(t)
			node := site.Nodes[0]
			laptop, desktop, report := park(site, 1<<20)
			laptop.Sleep()
			loseStream(t, node, lost)
			desktop.Wake()
			rt.Eventually(t, "the loss is noticed", func() bool { return desktop.Status().Connected && node.Metric(parkedBytes) == 0 })
			if desktop.Holds("fix") {
				t.Fatal("the chat landed without its pages")
			}
			laptop.Wake()
			laptop.Lands(report, desktop)
		})
	}
}

func TestExpiredPagesAreParkedAgain(t *testing.T) {
	t.Parallel()
	site := rt.Start(t, func(o *relay.Options) { o.Limits.ParkTime = 2 * time.Second })
	node := site.Nodes[0]
	laptop, desktop, report := park(site, 100<<10)
	laptop.Sleep()
	rt.Eventually(t, "the pages expire", func() bool { return node.Metric(parkedBytes) == 0 })
	node.Options.Limits.ParkTime = time.Hour
	node.Restart()

	before := laptop.Proxy.Up.Bytes()
	laptop.Wake()
	rt.Eventually(t, "the chat is parked again", func() bool {
		return node.Metric(parkedBytes) > 0 && node.Metric(`baton_moves_active{phase="parked"}`) == 1 &&
			laptop.Proxy.Up.Bytes() > before+100<<10
	})
	desktop.Wake()
	laptop.Lands(report, desktop)
}

func TestABrokenUploadSendsAtMostOneWindowTwice(t *testing.T) {
	t.Parallel()
	for name, breakOff := range map[string]func(*rt.Site){"cut": func(*rt.Site) {}, "restart": func(s *rt.Site) {
		s.Nodes[0].Restart()
	}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := rt.Start(t)
			laptop, desktop := site.Pair()
			desktop.Sleep()
			laptop.AwaitPeer(desktop, false)
			chat := laptop.Chat("fix", 5<<20)
			stalled := laptop.Proxy.Up.StallAfter(6 << 20)
			report := laptop.Move(chat, desktop)
			rt.Receive(t, "the stall", stalled)
			breakOff(site)
			laptop.Proxy.Cut()
			laptop.Await(report, move.Parked)

			stored := int64(site.Nodes[0].Metric(parkedBytes))
			if twice := laptop.Proxy.Up.Bytes() - stored; stored < 6<<20 || twice > move.Window*relayproto.MaxPage {
				t.Errorf("%d bytes are parked, and %d more were sent", stored, twice)
			}
			desktop.Wake()
			laptop.Lands(report, desktop)
		})
	}
}

func TestABrokenDeliveryGoesOnFromWhatArrivedUnlessTheTargetRestarts(t *testing.T) {
	t.Parallel()
	const arrived = 10 << 20
	for name, c := range map[string]struct {
		breakOff  func(*rt.Machine)
		sentAgain int64
	}{
		"cut":     {func(m *rt.Machine) { m.Proxy.Cut() }, 0},
		"restart": {func(m *rt.Machine) { m.Sleep(); m.Proxy.Cut(); m.Wake() }, arrived},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := rt.Start(t)
			laptop, desktop, report := park(site, 8<<20)
			stored := int64(site.Nodes[0].Metric(parkedBytes))
			stalled := desktop.Proxy.Down.StallAfter(arrived)
			desktop.Wake()
			rt.Receive(t, "the stall", stalled)
			c.breakOff(desktop)
			laptop.Lands(report, desktop)
			if twice := desktop.Proxy.Down.Bytes() - stored; twice > c.sentAgain+move.Window*relayproto.MaxPage {
				t.Errorf("%d bytes were parked, and %d more were delivered", stored, twice)
			}
		})
	}
}

func TestAChatPastAQuotaIsGivenBackUnfrozen(t *testing.T) {
	t.Parallel()
	for want, limits := range map[string]relay.Limits{
		`desktop is offline, and the relay cannot keep \d+ bytes for it: the account has \d+ left of its limit of 1000000`: {ParkedBytes: 1e6},
		`the relay's store is full: it has \d+ bytes left of its limit of 1000000, and \d+ are needed`:                     {StoreBytes: 1e6},
	} {
		site := rt.Start(t, func(o *relay.Options) { o.Limits = limits })
		laptop, desktop, first := park(site, 100<<10)
		second := laptop.Await(laptop.Move(laptop.Chat("more", 225<<10), desktop), move.GivenBack)
		matches(t, second.Error, want)
		if second.Reason != move.ReasonSpace || second.FrozenAt != 0 || !laptop.Holds("more") {
			t.Errorf("the refused move is %+v", second)
		}

		// Once the first has landed, there is room.
		desktop.Wake()
		laptop.Lands(first, desktop)
		awaitNoMoves(t, site.Nodes[0])
		desktop.Sleep()
		laptop.AwaitPeer(desktop, false)
		laptop.Await(laptop.Move("more", desktop), move.Parked)
	}
}

func TestASourceThatUnderstatesItsChatsCannotPassTheQuota(t *testing.T) {
	t.Parallel()
	const quota = 10 * rt.CargoPage
	site := rt.Start(t, func(o *relay.Options) { o.Limits.ParkedBytes = quota })
	puppets := site.Puppets(2)
	conn := site.Connect(puppets[0], site.Nodes[0].URL())
	ended := make(chan move.Result, 6)
	for range cap(ended) {
		cargo := rt.NewCargo(6)
		cargo.Claimed, cargo.Ended = -1<<40, ended
		rt.Must(relayproto.Drive.Call(t.Context(), conn, puppets[0].Order(puppets[1], cargo)))(t)
	}
	for range cap(ended) - 1 {
		if result := rt.Receive(t, "a refusal", ended); result.Reason != move.ReasonSpace {
			t.Errorf("a move ended as %+v", result)
		}
		if stored := site.Nodes[0].Metric(parkedBytes); stored > quota {
			t.Errorf("%v bytes are parked", stored)
		}
	}
}

func TestCancellingAParkedMove(t *testing.T) {
	t.Parallel()
	t.Run("needs the target's word", func(t *testing.T) {
		t.Parallel()
		site := rt.Start(t)
		laptop, desktop, report := park(site, 100<<10)
		if asked := rt.Must(laptop.Link.Cancel(t.Context(), link.CancelParams{Move: "fix"}))(t); asked.State.Ended() ||
			laptop.Holds("fix") {
			t.Fatalf("a released chat was given back without a receipt: %+v", asked)
		}
		rt.Eventually(t, "the relay has heard", func() bool { return site.Nodes[0].Store().Moves.All()[0].Cancel != nil })
		laptop.Sleep()
		desktop.Wake()
		rt.Eventually(t, "the target has answered", func() bool { return site.Nodes[0].Metric(parkedBytes) == 0 })
		desktop.Sleep()
		laptop.Wake()
		report = laptop.Await(report, move.GivenBack)
		if report.Reason != move.ReasonCancelled || !laptop.Holds("fix") || desktop.Holds("fix") {
			t.Errorf("the move is %+v", report)
		}
	})
	t.Run("by force drops the pages", func(t *testing.T) {
		t.Parallel()
		site := rt.Start(t)
		laptop, desktop, _ := park(site, 100<<10)
		rt.Must(laptop.Link.Cancel(t.Context(), link.CancelParams{Move: "fix", Force: true}))(t)
		awaitNoMoves(t, site.Nodes[0])
		desktop.Wake()
		laptop.AwaitPeer(desktop, true)
		if !laptop.Holds("fix") || desktop.Holds("fix") {
			t.Error("the source alone should hold the chat")
		}
	})
}

func TestARemovedSourcesParkedChatNeverLands(t *testing.T) {
	t.Parallel()
	site := rt.Start(t)
	laptop, desktop, _ := park(site, 100<<10)
	phone := site.Join("phone", laptop.Invite(trust.Personal))
	rt.Must(phone.Link.Remove(t.Context(), "laptop"))(t)
	rt.Eventually(t, "the laptop knows", func() bool {
		status := laptop.Status()
		return !status.Connected && found(status.Problem, "removed from its account")
	})
	awaitNoMoves(t, site.Nodes[0])
	desktop.Wake()
	phone.AwaitPeer(desktop, true)
	if desktop.Holds("fix") {
		t.Error("the chat landed")
	}
}

func TestARemovedTargetGetsNoParkedPage(t *testing.T) {
	t.Parallel()
	site := rt.Start(t)
	laptop, desktop, _ := park(site, 1<<20)
	rt.Must(laptop.Link.Remove(t.Context(), "desktop"))(t)
	desktop.Wake()
	rt.Eventually(t, "the desktop knows", func() bool { return found(desktop.Status().Problem, "removed from its account") })
	if got := desktop.Proxy.Down.Bytes(); got > 100<<10 || desktop.Holds("fix") {
		t.Errorf("the removed machine was sent %d bytes", got)
	}
	rt.Must(laptop.Link.Cancel(t.Context(), link.CancelParams{Move: "fix", Force: true}))(t)
	laptop.AwaitChat("fix")
	awaitNoMoves(t, site.Nodes[0])
}

func TestAChatParksForATargetWhoseLidWasJustClosed(t *testing.T) {
	t.Parallel()
	site := rt.Start(t)
	laptop, desktop := site.Pair()
	desktop.Proxy.Down.StallAfter(0)
	report := laptop.Await(laptop.Move(laptop.Chat("fix", 10<<10), desktop), move.Parked)
	desktop.Proxy.Cut()
	laptop.Lands(report, desktop)
}
