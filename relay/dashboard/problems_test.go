package dashboard

import (
	"maps"
	"strings"
	"testing"
	"time"

	"baton/client/move"
	"baton/relay/cluster"
	"baton/relay/store"
)

func TestTheHeadlineIsTheWorstThatTheMetricsReport(t *testing.T) {
	type change func(*fakeRelay, *Dashboard)
	ended := func(n int, reason move.Reason, ago time.Duration) change {
		return func(_ *fakeRelay, d *Dashboard) {
			for range n {
				e := store.Ended{At: time.Now().Add(-ago), State: move.GivenBack, Reason: reason}
				if reason == "" {
					e.State = move.Landed
				}
				d.Ended(e)
			}
		}
	}
	counted := func(c store.Counts) change {
		return func(r *fakeRelay, _ *Dashboard) {
			r.tally.Steps = map[string]map[int64]store.Counts{windowRange: {store.Ranges[windowRange].Start(time.Now()): c}}
		}
	}
	unsettled := func(phase move.Phase, f func(*store.Move)) change {
		return func(r *fakeRelay, _ *Dashboard) { r.moves = append(r.moves, in(phase, f)) }
	}
	frozen := func(ago time.Duration) change {
		return unsettled(move.PhaseStalled, func(m *store.Move) { m.Frozen = time.Now().Add(-ago) })
	}
	parked := func(bytes int64, cancel *move.Refusal) change {
		return unsettled(move.PhaseParked, func(m *store.Move) {
			m.Frozen, m.Cancel = time.Now().Add(-time.Hour), cancel
			m.Parking = &store.Parking{Until: time.Now().Add(time.Hour), Release: []byte{1}, Bytes: bytes}
		})
	}
	relay := func(f func(*fakeRelay)) change { return func(r *fakeRelay, _ *Dashboard) { f(r) } }

	type levels = map[string]Level
	for _, c := range []struct {
		headline string
		want     levels
		changes  []change
	}{
		{"good All is well", nil, []change{ended(9, move.ReasonFolder, 0), ended(9, move.ReasonFailed, window+time.Minute), parked(1, nil)}},
		{"idle All machines are offline", nil, []change{relay(func(r *fakeRelay) { r.nodes[0].Machines = nil })}},
		{"warn 2 of 52 moves failed", levels{"moves_failing": Notice}, []change{ended(2, move.ReasonSpace, time.Minute), ended(50, "", 0)}},
		{"bad 3 of 4 moves failed", levels{"moves_failing": Alert}, []change{ended(3, move.ReasonCorrupt, 0), ended(1, "", 0)}},
		{"warn 1 chat is frozen", levels{"chat_frozen": Notice}, []change{frozen(time.Second)}},
		{"warn 1 chat is frozen", levels{"chat_frozen": Notice}, []change{parked(1, new(move.Refusal))}},
		{"bad 2 chats are frozen", levels{"chat_frozen": Alert}, []change{frozen(time.Second), frozen(time.Hour)}},
		{"warn 1 move has stalled", levels{"move_stalled": Notice}, []change{unsettled(move.PhaseStalled, nil)}},
		{"bad Parked chats fill 90% of an account", levels{"account_full": Alert, "chat_frozen": Notice}, []change{frozen(0), parked(90, nil)}},
		{"bad Parked chats fill 90% of the store", levels{"store_full": Alert, "account_full": Alert}, []change{parked(900, nil)}},
		{"warn 1 of 9 wake calls failed", levels{"wakes_failing": Notice}, []change{counted(store.Counts{Wakes: 9, FailedWakes: 1})}},
		{"bad 3 of 3 wake calls failed", levels{"wakes_failing": Alert}, []change{counted(store.Counts{Wakes: 3, FailedWakes: 3})}},
		{"good All is well", nil, []change{counted(store.Counts{Refreshes: 90, FailedRefreshes: 3})}},
		{"bad 3 of 9 standby updates", levels{"standbys_failing": Alert}, []change{counted(store.Counts{Refreshes: 9, FailedRefreshes: 3})}},
		{"bad A machine was turned away", levels{"clients_outdated": Alert}, []change{counted(store.Counts{Outdated: 3})}},
		{"warn 1 node stopped", levels{"node_missing": Notice}, []change{relay(func(r *fakeRelay) { r.missing = []cluster.Node{{}} })}},
		{"bad 1 node cannot use", levels{"store_unreachable": Alert}, []change{relay(func(r *fakeRelay) { r.nodes[0].Ready = false })}},
		{"bad The store is unreachable", levels{"store_unreachable": Alert}, []change{relay(func(r *fakeRelay) { r.storage.Ready = false })}},
		{"bad The store has lost", levels{"store_lost": Alert}, []change{relay(func(r *fakeRelay) { r.storage = Storage{Lost: true} })}},
	} {
		r, d := newFake()
		for _, change := range c.changes {
			change(r, d)
		}
		got := levels{}
		for _, p := range d.Problems(t.Context()) {
			if p.Level != Fine {
				got[p.Name] = p.Level
			}
		}
		o, _ := overview(t, d, "")
		if headline := o.Headline.Tone + " " + o.Headline.Title; !strings.HasPrefix(headline, c.headline) || !maps.Equal(got, c.want) {
			t.Errorf("got %q and %v, want %q and %v", headline, got, c.headline, c.want)
		}
	}
}
