package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"baton/client/move"
	"baton/relay/cluster"
	"baton/relay/store"
)

// slowFreeze is how long a chat may be frozen by a move that still goes on,
// before the page draws attention to it.
const slowFreeze = time.Minute

// rateLife is how long a rate holds for a move that sends nothing more.
const rateLife = 10 * time.Second

// ServeOverview answers with an [Overview]. The caller checks the token.
func (d *Dashboard) ServeOverview(w http.ResponseWriter, r *http.Request) {
	chart := d.timelines[cmp.Or(r.URL.Query().Get("range"), "1h")]
	if chart == nil {
		http.Error(w, "range must be 5m, 1h or 24h", http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	now := time.Now()
	o := Overview{Now: now.UnixMilli(), URL: d.relay.URL(), Ready: d.relay.Ready(), Recent: []Ended{}, Nodes: []Node{}}
	d.describeMoves(ctx, &o, now)
	for _, n := range d.relay.Nodes() {
		o.Nodes = append(o.Nodes, Node{
			ID: n.ID, Name: n.Name, Version: n.Version, StartedAt: n.Started.UnixMilli(), Machines: n.Machines,
		})
	}
	d.mu.Lock()
	for _, e := range d.recent {
		o.Recent = append(o.Recent, describeEnded(e))
	}
	o.Chart = chart.chart(now)
	d.mu.Unlock()
	respond(w, o)
}

// A standingMove is a move with what it is listed by.
type standingMove struct {
	*store.Move
	standing Standing
	since    time.Time
}

func stand(m *store.Move, now time.Time) standingMove {
	switch frozen, phase := m.Undecided(), m.Phase(); {
	case m.Receipt != nil:
		return standingMove{m, Decided, m.Since}
	case !frozen.IsZero() && (phase == move.PhaseStalled || now.Sub(frozen) > slowFreeze):
		return standingMove{m, Undecided, frozen}
	case phase == move.PhaseStalled:
		return standingMove{m, Stalled, m.Since}
	case phase == move.PhaseParked:
		return standingMove{m, Parked, m.Since}
	}
	return standingMove{m, Moving, m.Started}
}

func (d *Dashboard) describeMoves(ctx context.Context, o *Overview, now time.Time) {
	all, groups := d.relay.Unsettled(ctx), map[Standing][]standingMove{}
	for i := range all {
		m := stand(&all[i], now)
		groups[m.standing] = append(groups[m.standing], m)
		o.ParkedBytes += m.ParkedBytes()
	}
	o.Counts = map[Standing]int{}
	var shown []standingMove
	for _, standing := range standings {
		group := groups[standing]
		slices.SortFunc(group, func(a, b standingMove) int {
			return cmp.Or(a.since.Compare(b.since), slices.Compare(a.ID[:], b.ID[:]))
		})
		o.Counts[standing], shown = len(group), append(shown, group[:min(len(group), Rows)]...)
	}

	o.Moves = make([]Move, len(shown))
	var asking sync.WaitGroup
	for i, m := range shown {
		asking.Go(func() { o.Moves[i] = d.describeMove(ctx, m) })
	}
	asking.Wait()
}

func (d *Dashboard) describeMove(ctx context.Context, m standingMove) Move {
	described := Move{
		Trip: trip(m.Trace), Standing: m.standing, Since: m.since.UnixMilli(),
		Phase: m.Phase(), Done: m.Progress.Done, Total: m.Progress.Total, Offline: []string{},
	}
	if m.Progress.Total > 0 && time.Since(m.Advanced) < rateLife {
		described.Rate = m.Rate
	}
	if !m.Frozen.IsZero() {
		described.FrozenAt = m.Frozen.UnixMilli()
	}
	if d.relay.Absent(ctx, cluster.Address{Account: m.Account, Machine: m.Source}) {
		described.Offline = append(described.Offline, m.From)
	}
	if d.relay.Absent(ctx, cluster.Address{Account: m.Account, Machine: m.Target}) {
		described.Offline = append(described.Offline, m.To)
	}
	return described
}

func trip(t store.Trace) Trip {
	return Trip{
		ID: t.ID.String(), Account: t.Account.String(), From: t.From, To: t.To,
		StartedAt: t.Started.UnixMilli(), Bytes: t.Bytes, WireBytes: t.Progress.Wire,
	}
}

func describeEnded(e store.Ended) Ended {
	described := Ended{Trip: trip(e.Trace), State: e.State, Reason: e.Reason, EndedAt: e.At.UnixMilli(), Phases: []Spent{}}
	if frozen, froze := e.FrozenFor(); froze {
		described.FrozenMs = new(millis(frozen))
	}
	for _, phase := range move.Phases {
		if spent, was := e.Spent[phase]; was {
			described.Phases = append(described.Phases, Spent{phase, millis(spent)})
		}
	}
	return described
}

// ServeMachines answers with [Machines]. The caller checks the token.
func (d *Dashboard) ServeMachines(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	census := d.relay.Census(ctx, cluster.Query{Text: strings.TrimSpace(r.URL.Query().Get("name")), Limit: Rows})
	answer := Machines{Matched: census.Matched, Machines: []Machine{}}
	for _, m := range census.Machines {
		answer.Machines = append(answer.Machines, Machine{
			Name: m.Name, Role: m.Role, Account: m.Account.String(), Node: m.Node, Since: m.Since.UnixMilli(),
		})
	}
	respond(w, answer)
}
