package relay_test

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/relay"
	"baton/relay/dashboard"
	rt "baton/relay/relaytest"
	"baton/relay/store"
)

const undecidedSince = "baton_oldest_undecided_move_timestamp_seconds"

func askDashboard[T any](t testing.TB, n *rt.Node, path string) (answer T) {
	t.Helper()
	request := rt.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+n.AdminAddress()+path, nil))(t)
	request.Header.Set("Authorization", "Bearer "+n.Operator().Token)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	rt.Check(t, err)
	defer response.Body.Close()
	rt.Check(t, json.NewDecoder(response.Body).Decode(&answer))
	return answer
}

func overviewOf(t testing.TB, n *rt.Node) dashboard.Overview {
	t.Helper()
	return askDashboard[dashboard.Overview](t, n, dashboard.OverviewPath)
}

// awaitAlert waits until a problem is the headline, and the metric that its alert fires on agrees.
func awaitAlert(t *testing.T, n *rt.Node, problem, title string) {
	t.Helper()
	rt.Eventually(t, "the headline and the metric say "+title, func() bool {
		return found(overviewOf(t, n).Headline.Title, title) &&
			n.Metric(fmt.Sprintf("baton_problem_level{problem=%q}", problem)) == float64(dashboard.Alert)
	})
}

func TestTheSeriesNeverChange(t *testing.T) {
	t.Parallel()
	site := rt.Start(t)
	series := func() []string {
		_, text := rt.Get(t, "http://"+site.Nodes[0].AdminAddress()+"/metrics")
		isOfARelease := func(name string) bool { return strings.HasPrefix(name, "baton_clients_connected") }
		return slices.DeleteFunc(regexp.MustCompile(`(?m)^baton_\S+`).FindAllString(text, -1), isOfARelease)
	}
	atStart := series()
	laptop, desktop := site.Pair()
	laptop.Lands(laptop.Move(laptop.Chat("fix", 1<<20), desktop), desktop)
	laptop.Sleep()
	desktop.AwaitPeer(laptop, false)
	desktop.Await(desktop.Move("fix", laptop), move.Parked)
	if now := series(); len(now) == 0 || !slices.Equal(now, atStart) {
		t.Errorf("the series were\n%s\nand are\n%s", atStart, now)
	}
}

func TestSumsOverNodesCountEverythingOnce(t *testing.T) {
	t.Parallel()
	site := rt.StartCluster(t, 3)
	laptop := site.Join("laptop", site.Code(), site.Nodes[1])
	desktop := site.Join("desktop", laptop.Invite(trust.Personal), site.Nodes[2])
	laptop.AwaitPeer(desktop, true)
	laptop.Lands(laptop.Move(laptop.Chat("fix", 1<<20), desktop), desktop)
	rt.Eventually(t, "a node that took no part shows the move, the bytes, the nodes and the machines", func() bool {
		o := overviewOf(t, site.Nodes[0])
		var charted int64
		for _, p := range o.Chart.Points {
			charted += p.WireBytes
		}
		return len(o.Recent) == 1 && charted == o.Recent[0].WireBytes && len(o.Nodes) == 3 &&
			askDashboard[dashboard.Machines](t, site.Nodes[0], dashboard.MachinesPath+"?name=TOP").Matched == 2
	})

	desktop.Sleep()
	laptop.AwaitPeer(desktop, false)
	laptop.Await(laptop.Move(laptop.Chat("docs", 1<<20), desktop), move.Parked)
	parked := float64(rt.Must(site.Nodes[1].Operator().Accounts(t.Context()))(t)[0].ParkedBytes)
	for nodes := site.Nodes; len(nodes) > 1; nodes = nodes[1:] {
		sum := func(series string) (total float64) {
			for _, n := range nodes {
				total += n.Metric(series)
			}
			return total
		}
		rt.Eventually(t, fmt.Sprint("the sums over ", len(nodes), " nodes are right"), func() bool {
			return sum(`baton_moves_active{phase="parked"}`) == 1 && sum("baton_parked_bytes") == parked && sum(undecidedSince) == 0 &&
				sum(`baton_machines_connected{role="personal"}`) == 1 && sum("baton_move_duration_seconds_count") == 1
		})
		nodes[0].Stop() // the oldest, which reported the gauges
	}
}

// The moves are stored as a node leaves them when it dies, and no machine is connected.
func TestAMoveThatNobodyDrivesIsUndecidedIfItMayHaveFrozen(t *testing.T) {
	t.Parallel()
	node := rt.Start(t).Nodes[0]
	source, afar := trust.Key{1}, trust.Key{2}
	at := time.Now().Truncate(time.Second)
	for _, c := range []struct {
		phase   move.Phase
		orderer trust.Key
		want    dashboard.Standing
	}{
		{move.PhaseCheck, afar, dashboard.Stalled},
		{move.PhaseStalled, source, dashboard.Stalled},
		{move.PhaseCheck, source, dashboard.Undecided},
		{move.PhaseWait, afar, dashboard.Undecided},
	} {
		m := store.Move{Trace: store.Trace{
			Move: trust.Move{ID: uuid.New(), Source: source}, Since: at, Progress: move.Progress{Phase: c.phase},
		}}
		m.Order.Signer = c.orderer
		rt.Check(t, node.Store().Moves.Add(t.Context(), m))
		since := 0.0
		if c.want == dashboard.Undecided {
			since = float64(at.Unix())
		}
		rt.Eventually(t, fmt.Sprintf("%+v is so", c), func() bool {
			return overviewOf(t, node).Counts[c.want] == 1 && node.Metric(undecidedSince) == since &&
				node.Metric(`baton_moves_active{phase="stalled"}`) == 1
		})
		rt.Check(t, node.Store().Moves.Delete(t.Context(), m))
	}
}

func TestWhatANodeCountsReachesTheHeadlineAndOutlastsIt(t *testing.T) {
	t.Parallel()
	node := rt.Start(t).Nodes[0]
	rt.Get(t, node.URL()+relayproto.LinkPath)
	if n := node.Metric(`baton_refusals_total{reason="version"}`); n != 0 {
		t.Errorf("a request from no link counts as %v outdated machines", n)
	}
	for range 3 {
		request := rt.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, node.URL()+relayproto.LinkPath, nil))(t)
		request.Header.Set("Baton-Protocol", "1")
		response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
		rt.Check(t, err)
		if response.Body.Close(); response.StatusCode != http.StatusUpgradeRequired {
			t.Fatalf("an old link got %s", response.Status)
		}
	}
	node.Restart()
	awaitAlert(t, node, "clients_outdated", "A machine was turned away for its version")
}

func TestStandbyUpdatesThatBreakOffRaiseAnAlert(t *testing.T) {
	t.Parallel()
	site := rt.Start(t)
	node, puppets := site.Nodes[0], site.Puppets(2)
	source := site.Connect(puppets[0], node.URL())
	for range 3 {
		target, cargo := site.Connect(puppets[1], node.URL()), rt.NewCargo(2)
		cargo.Hold = make(chan struct{})
		ended := make(chan error, 1)
		go func() {
			ended <- errorOf(relayproto.Refresh.Call(t.Context(), source, relayproto.RefreshParams{Order: puppets[0].Order(puppets[1], cargo).Order}))
		}()
		rt.Eventually(t, "the copy has begun", func() bool { return cargo.Sent.Load() > 0 })
		target.Close()
		matches(t, rt.Receive(t, "its end", ended), "broke off")
	}
	awaitAlert(t, node, "standbys_failing", "3 of 3 standby updates broke off")
}

func TestUnsettledMovesArePagedAheadOfTheHistory(t *testing.T) {
	t.Parallel()
	const unsettled, ended = dashboard.Rows + 5, dashboard.Rows
	node := rt.Start(t).Nodes[0]
	recordEnds(t, node, ended)
	for range unsettled {
		m := store.Move{Trace: store.Trace{Move: trust.Move{ID: uuid.New()}, Started: time.Now().Add(-time.Hour)}}
		rt.Check(t, node.Store().Moves.Add(t.Context(), m))
	}
	var moves []dashboard.Move
	ids := map[string]bool{}
	for page := (dashboard.FoundMoves{}); moves == nil || page.Next != ""; moves = append(moves, page.Moves...) {
		if page = askDashboard[dashboard.FoundMoves](t, node, dashboard.MovesPath+"?after="+page.Next); page.Matched != unsettled+ended {
			t.Fatalf("%d moves match", page.Matched)
		}
	}
	for i, m := range moves {
		if ids[m.ID] = true; m.State.Ended() != (i >= unsettled) {
			t.Errorf("move %d is %s", i, m.State)
		}
	}
	if len(moves) != unsettled+ended || len(ids) != len(moves) {
		t.Errorf("the pages have %d rows, of %d moves", len(moves), len(ids))
	}
}

func recordEnds(t testing.TB, node *rt.Node, n int) {
	for range n {
		trace := store.Trace{
			Move: trust.Move{ID: uuid.New()}, Started: time.Now(), Frozen: time.Now(),
			Spent: map[move.Phase]time.Duration{move.PhaseCopy: time.Second},
		}
		rt.Must(node.Store().History.Add(t.Context(), store.Ended{Trace: trace, At: time.Now(), State: move.Landed}))(t)
	}
}

// BenchmarkDashboard is one refresh of the page.
func BenchmarkDashboard(b *testing.B) {
	const accounts, each = 990, 10 // both ends of each connection fit in 20,000 open files
	site := rt.Start(b)
	node := site.Nodes[0]
	for range accounts {
		for _, p := range site.Puppets(each) {
			site.Connect(p, node.URL())
		}
		m := store.Move{Parking: &store.Parking{Until: time.Now().Add(time.Hour), Release: []byte{1}}}
		m.ID, m.Progress.Phase = uuid.New(), move.PhaseParked
		rt.Check(b, node.Store().Moves.Add(b.Context(), m))
	}
	recordEnds(b, node, accounts)
	var size int
	for b.Loop() {
		size = len(askDashboard[json.RawMessage](b, node, dashboard.OverviewPath)) + len(askDashboard[json.RawMessage](b,
			node, dashboard.MachinesPath))
	}
	b.ReportMetric(float64(size), "JSON-bytes")
	b.ReportMetric(float64(askDashboard[dashboard.Machines](b, node, dashboard.MachinesPath).Matched), "machines")
}

// BenchmarkSearch is the search box on a history that was stored a record for each move, and has since been packed.
// It reports the heap of the whole node, embedded store included. Each record is flushed, so put TMPDIR on a tmpfs.
func BenchmarkSearch(b *testing.B) {
	for _, moves := range []int{1000, 10_000, 100_000} {
		b.Run(fmt.Sprint(moves), func(b *testing.B) {
			site := rt.Start(b, func(o *relay.Options) { o.Log = slog.New(slog.DiscardHandler) })
			node := site.Nodes[0]
			oldest := node.Remember(moves, site.Crowd(200))
			stream := rt.Must(rt.Must(jetstream.New(node.Store().Conn()))(b).Stream(b.Context(), "KV_baton_history"))(b)
			for rt.Must(stream.Info(b.Context()))(b).State.Msgs > 512 {
				time.Sleep(time.Second)
			}
			for _, c := range [][2]string{
				{"all", ""}, {"machine", "laptop"}, {"label", "payments+03"}, {"id", oldest.ID.String()[:8]}, {"none", "nobody"},
			} {
				b.Run(c[0], func(b *testing.B) {
					var found dashboard.FoundMoves
					for b.Loop() {
						found = askDashboard[dashboard.FoundMoves](b, node, dashboard.MovesPath+"?q="+c[1])
					}
					var memory runtime.MemStats
					for range 5 { // the store's read buffers pass through a pool on their way out
						runtime.GC()
					}
					runtime.ReadMemStats(&memory)
					b.ReportMetric(float64(found.Matched), "matched")
					b.ReportMetric(float64(memory.HeapAlloc)/1e6, "heap-MB")
				})
			}
		})
	}
}
