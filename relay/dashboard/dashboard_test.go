package dashboard

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"go.uber.org/goleak"

	"baton/client/move"
	"baton/client/trust"
	"baton/relay/cluster"
	"baton/relay/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fakeRelay has one account, whose laptop is online.
type fakeRelay struct {
	Relay
	storage        Storage
	moves          []store.Move
	tally          store.Tally
	machines       []store.Machine
	nodes, missing []cluster.Node
}

func newFake() (*fakeRelay, *Dashboard) {
	r := &fakeRelay{
		storage:  Storage{Ready: true, Capacity: 1000, AccountBytes: 100},
		machines: []store.Machine{{Name: "laptop"}},
		nodes:    []cluster.Node{{Name: "a", Ready: true, Machines: map[trust.Role]int{trust.Personal: 1}}},
	}
	d := New(r)
	_ = d.Replay(func(func(store.Ended)) error { return nil })
	return r, d
}

func (*fakeRelay) URL() string                                  { return "" }
func (*fakeRelay) Absent(context.Context, cluster.Address) bool { return false }
func (r *fakeRelay) Storage() Storage                           { return r.storage }
func (r *fakeRelay) Nodes() []cluster.Node                      { return r.nodes }
func (r *fakeRelay) Missing() []cluster.Node                    { return r.missing }
func (r *fakeRelay) Unsettled(context.Context) []store.Move     { return slices.Clone(r.moves) }
func (r *fakeRelay) Tally(context.Context) (store.Tally, error) { return r.tally, nil }
func (r *fakeRelay) Accounts(context.Context) ([]store.Account, error) {
	return []store.Account{{Machines: r.machines}}, nil
}

func overview(t *testing.T, d *Dashboard, query string) (o Overview, size int) {
	t.Helper()
	w := httptest.NewRecorder()
	d.Routes()[OverviewPath](w, httptest.NewRequest(http.MethodGet, OverviewPath+query, nil))
	if err := json.Unmarshal(w.Body.Bytes(), &o); err != nil {
		t.Fatal(err, w.Body)
	}
	return o, w.Body.Len()
}

func in(phase move.Phase, change func(*store.Move)) (m store.Move) {
	m.ID, m.Started, m.Since, m.Progress.Phase = uuid.New(), time.Now(), time.Now(), phase
	if change != nil {
		change(&m)
	}
	return m
}

func TestStandings(t *testing.T) {
	frozen := func(ago time.Duration) func(*store.Move) {
		return func(m *store.Move) { m.Frozen = time.Now().Add(-ago) }
	}
	kept := func(left time.Duration) func(*store.Move) {
		return func(m *store.Move) {
			m.Frozen, m.Parking = time.Now().Add(-time.Hour), &store.Parking{Until: time.Now().Add(left), Release: []byte{1}}
		}
	}
	silent := func(m *store.Move) { m.Progress.Total, m.Since = 1, time.Now().Add(-2*silence) }
	undriven := func(left time.Duration) func(*store.Move) {
		return func(m *store.Move) {
			m.Pace, m.Progress.Total = 1, int64(left.Seconds())
			m.MarkUndriven()
		}
	}
	accounts := directory{{}: {Machines: []store.Machine{{}}}}
	for name, c := range map[string]struct {
		move store.Move
		want Standing
	}{
		"copying":               {in(move.PhaseCopy, nil), Moving},
		"a long turn":           {in(move.PhaseWait, nil), Moving},
		"just frozen":           {in(move.PhaseFreeze, frozen(time.Second)), Moving},
		"a slow landing":        {in(move.PhaseFinish, frozen(time.Hour)), Undecided},
		"broke off frozen":      {in(move.PhaseStalled, frozen(time.Second)), Undecided},
		"broke off copying":     {in(move.PhaseCopy, func(m *store.Move) { m.Enter(move.PhaseStalled, time.Now()) }), Stalled},
		"asked to freeze":       {in(move.PhaseWait, func(m *store.Move) { m.Enter(move.PhaseStalled, time.Now()) }), Undecided},
		"parked":                {in(move.PhaseParked, kept(time.Hour)), Parked},
		"parked, and delivered": {in(move.PhaseFreeze, kept(time.Hour)), Moving},
		"parked for too long":   {in(move.PhaseParked, kept(-time.Hour)), Undecided},
		"parked, and cancelled": {in(move.PhaseParked, func(m *store.Move) { kept(time.Hour)(m); m.Cancel = new(move.Refusal) }), Undecided},
		"parked for nobody":     {in(move.PhaseParked, func(m *store.Move) { kept(time.Hour)(m); m.Target = trust.Key{1} }), Undecided},
		"copying to nobody":     {in(move.PhaseCopy, func(m *store.Move) { m.Target = trust.Key{1} }), Stalled},
		"silent in a copy":      {in(move.PhaseCopy, silent), Stalled},
		"silent and frozen":     {in(move.PhaseFreeze, func(m *store.Move) { silent(m); frozen(silence)(m) }), Undecided},
		"its node died early":   {in(move.PhaseCopy, undriven(time.Minute)), Stalled},
		"its node died late":    {in(move.PhaseCopy, undriven(time.Second)), Undecided},
		"its source sleeps":     {in(move.PhaseCommit, func(m *store.Move) { frozen(time.Hour)(m); m.Receipt = []byte{1} }), Decided},
	} {
		if got := stand(&c.move, accounts, time.Now()).standing; got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestAnswersStaySmall(t *testing.T) {
	const many = 10_000
	relay, d := newFake()
	for range many {
		m := in(move.PhaseCopy, nil)
		relay.moves = append(relay.moves, m)
		d.Ended(store.Ended{Trace: m.Trace, At: time.Now().Add(time.Duration(len(relay.moves))), State: move.Landed})
	}
	stuck := in(move.PhaseStalled, func(m *store.Move) { m.Frozen = time.Now() })
	relay.moves = append(relay.moves, stuck)

	o, size := overview(t, d, "")
	if want := (map[Standing]int{Undecided: 1, Moving: many, Stalled: 0, Parked: 0, Decided: 0}); !maps.Equal(o.Counts, want) {
		t.Errorf("the counts are %v", o.Counts)
	}
	if o.Moves[0].ID != stuck.ID.String() || o.Recent[0].ID != relay.moves[many-1].ID.String() {
		t.Error("the stuck move, or the latest that ended, is not first")
	}
	if len(o.Moves) != Rows+1 || len(o.Recent) != Rows || size > 60_000 {
		t.Errorf("%d moves and %d recent ones in %d bytes", len(o.Moves), len(o.Recent), size)
	}
}

func TestChartsForget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		relay, d := newFake()
		end := func(state move.State, ago, frozen, parked time.Duration) {
			e := store.Ended{At: time.Now().Add(-ago), State: state}
			e.Frozen, e.Spent, e.Progress.Wire = e.At.Add(-frozen-parked), map[move.Phase]time.Duration{move.PhaseParked: parked}, 7
			d.Ended(e)
		}
		end(move.Landed, 0, time.Second, time.Hour)
		end(move.GivenBack, 0, 3*time.Second, 0)
		end(move.Landed, store.HistoryTime, time.Minute, 0) // the same place in each ring
		relay.tally = store.Tally{Since: time.Now(), Steps: map[string]map[int64]store.Counts{}}
		for name := range store.Ranges {
			relay.tally.Steps[name] = map[int64]store.Counts{time.Now().UnixMilli(): {Bytes: 100}}
		}

		for _, query := range []string{"?range=5m", "?range=1h", "?range=24h", "?range=30d"} {
			o, _ := overview(t, d, query)
			want := Point{At: o.Now, WireBytes: 100, Landed: 1, GivenBack: 1, Froze: 2, FrozenMeanMs: 2000, FrozenMaxMs: 3000}
			if last := o.Chart.Points[len(o.Chart.Points)-1]; last != want {
				t.Errorf("%s ends with %+v", query, last)
			}
		}
		time.Sleep(time.Hour)
		for query, want := range map[string]int{"?range=1h": 0, "?range=24h": 1} {
			o, _ := overview(t, d, query)
			if used := slices.DeleteFunc(o.Chart.Points, func(p Point) bool { return p == Point{At: p.At} }); len(used) != want {
				t.Errorf("an hour later, %s has %+v", query, used)
			}
		}
	})
}

func TestARateLapses(t *testing.T) {
	for ago, want := range map[time.Duration]int64{0: 1000, 2 * silence: 0} {
		relay, d := newFake()
		relay.moves = []store.Move{in(move.PhaseCopy, func(m *store.Move) {
			m.Progress.Total, m.Rate, m.Pace, m.Since = 1, 1000, 1000, time.Now().Add(-ago)
		})}
		if o, _ := overview(t, d, ""); o.Moves[0].Rate != want || o.Moves[0].Pace != want {
			t.Errorf("%s after its last page the move is %+v, want a rate of %d", ago, o.Moves[0].Unsettled, want)
		}
	}
}
