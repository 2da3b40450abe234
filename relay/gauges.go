package relay

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"baton/client/move"
	"baton/client/trust"
)

// scrapePatience bounds a scrape's wait for other nodes.
const scrapePatience = 2 * time.Second

// collect reports what is in the store. Every node knows all of that, so one
// reports it and the others report zero, which keeps sums over nodes right.
// Problems are not summed, so each node reports those that its dashboard shows.
func (m *monitor) collect(out chan<- prometheus.Metric) {
	active, byAccount := map[move.Phase]int64{}, map[trust.Hash]int64{}
	ctx, cancel := context.WithTimeout(context.Background(), scrapePatience)
	defer cancel()
	var undecided, parked, fullest, limit, accountLimit, up, lost int64
	if n := m.node; m.leads() {
		for _, stored := range m.Unsettled(ctx) {
			active[stored.Phase()]++
			byAccount[stored.Account] += stored.ParkedBytes()
			parked, fullest = parked+stored.ParkedBytes(), max(fullest, byAccount[stored.Account])
			if since := stored.Undecided(); !since.IsZero() && (undecided == 0 || since.Unix() < undecided) {
				undecided = since.Unix()
			}
		}
		limit, accountLimit = n.store.Passes.Capacity(parked), n.options.Limits.ParkedBytes
	}
	if m.node.store.Ready() {
		up = 1
	}
	if m.node.store.Lost() {
		lost = 1
	}
	levels := prometheus.NewDesc("baton_problem_level",
		"0 if all is well, 1 if the dashboard shows this problem, 2 if it needs the operator.", []string{"problem"}, nil)
	for _, p := range m.dashboard.Problems(ctx) {
		out <- prometheus.MustNewConstMetric(levels, prometheus.GaugeValue, float64(p.Level), p.Name)
	}
	phases := prometheus.NewDesc("baton_moves_active", "Moves that their source has not settled.", []string{"phase"}, nil)
	for _, phase := range move.Phases {
		out <- prometheus.MustNewConstMetric(phases, prometheus.GaugeValue, float64(active[phase]), string(phase))
	}
	gauge := func(name string, value int64, help string) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.GaugeValue, float64(value))
	}
	gauge("baton_store_up", up, "Whether this node can use the store.")
	gauge("baton_store_lost", lost, "Whether the store has lost its data.")
	gauge("baton_oldest_undecided_move_timestamp_seconds", undecided, "When the oldest chat that is frozen and not parked froze, or 0.")
	gauge("baton_parked_bytes", parked, "Sealed bytes kept for targets that are offline.")
	gauge("baton_parked_limit_bytes", limit, "How many parked bytes the store can hold, or 0 if that is not known.")
	gauge("baton_parked_fullest_account_bytes", fullest, "Parked bytes of the account that has the most.")
	gauge("baton_parked_account_limit_bytes", accountLimit, "How many parked bytes one account may have.")
}
