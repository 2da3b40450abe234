package relay

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"baton/client/move"
	"baton/client/trust"
	"baton/relay/store"
)

// scrapePatience bounds a scrape's wait for other nodes.
const scrapePatience = 2 * time.Second

// A storeCollector reports what is in the store. Every node knows all of that, so
// one reports it and the others report zero, which keeps sums over nodes right.
type storeCollector struct{ monitor *monitor }

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

var (
	storeUpGauge   = gauge("baton_store_up", "Whether this node can use the store.")
	activeGauge    = gauge("baton_moves_active", "Moves that their source has not settled.", "phase")
	undecidedGauge = gauge("baton_oldest_undecided_move_timestamp_seconds",
		"When the oldest chat that is frozen and not parked froze, or 0.")
	parkedGauge       = gauge("baton_parked_bytes", "Sealed bytes kept for targets that are offline.")
	parkedLimitGauge  = gauge("baton_parked_limit_bytes", "How many parked bytes the store can hold, or 0 if that is not known.")
	fullestGauge      = gauge("baton_parked_fullest_account_bytes", "Parked bytes of the account that has the most.")
	accountLimitGauge = gauge("baton_parked_account_limit_bytes", "How many parked bytes one account may have.")
)

func (storeCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		storeUpGauge, activeGauge, undecidedGauge, parkedGauge, parkedLimitGauge, fullestGauge, accountLimitGauge,
	} {
		out <- desc
	}
}

func (c storeCollector) Collect(out chan<- prometheus.Metric) {
	report := func(desc *prometheus.Desc, value int64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	var t tally
	var up, limit, accountLimit int64
	if n := c.monitor.node; n.options.NATS.URL == "" || c.monitor.Leads() {
		ctx, cancel := context.WithTimeout(context.Background(), scrapePatience)
		defer cancel()
		t = tallyOf(c.monitor.Unsettled(ctx))
		limit, accountLimit = n.store.Passes.Capacity(t.parked), n.options.Limits.ParkedBytes
	}
	if c.monitor.Ready() {
		up = 1
	}
	for _, phase := range move.Phases {
		report(activeGauge, t.active[phase], string(phase))
	}
	report(storeUpGauge, up)
	report(undecidedGauge, t.undecided)
	report(parkedGauge, t.parked)
	report(parkedLimitGauge, limit)
	report(fullestGauge, t.fullest)
	report(accountLimitGauge, accountLimit)
}

// A tally sums up unsettled moves.
type tally struct {
	active          map[move.Phase]int64
	undecided       int64 // Unix time
	parked, fullest int64
}

func tallyOf(moves []store.Move) tally {
	t, accounts := tally{active: map[move.Phase]int64{}}, map[trust.Hash]int64{}
	for _, m := range moves {
		t.active[m.Phase()]++
		accounts[m.Account] += m.ParkedBytes()
		t.parked, t.fullest = t.parked+m.ParkedBytes(), max(t.fullest, accounts[m.Account])
		if since := m.Undecided(); !since.IsZero() && (t.undecided == 0 || since.Unix() < t.undecided) {
			t.undecided = since.Unix()
		}
	}
	return t
}
