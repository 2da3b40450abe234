package relay

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"baton/client/move"
	"baton/client/trust"
	"baton/relay/store"
)

// A refusal is why the relay itself turned a request away.
type refusal string

const (
	refusedConnections refusal = "connections"
	refusedHandshakes  refusal = "handshakes"
	refusedJoin        refusal = "join"
	refusedJoinRate    refusal = "join_rate"
	refusedLogin       refusal = "login"
	refusedOrder       refusal = "order"
	refusedMoves       refusal = "moves"
	refusedQuota       refusal = "quota"
	refusedMachines    refusal = "machines"
	refusedCodes       refusal = "codes"
	refusedCalls       refusal = "calls"
)

var refusals = []refusal{refusedConnections, refusedHandshakes, refusedJoin, refusedJoinRate, refusedLogin, refusedOrder, refusedMoves, refusedQuota, refusedMachines, refusedCodes, refusedCalls}

// noReason labels a move that landed.
const noReason = "none"

// metrics holds every series. No label names an account, a machine or a move.
type metrics struct {
	registry *prometheus.Registry

	moves, refusals           *prometheus.CounterVec
	relayed, resumes          prometheus.Counter
	duration, frozen, wireLen prometheus.Histogram
	phases                    *prometheus.HistogramVec
	machines                  *prometheus.GaugeVec
}

func newMetrics(r *Relay) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), movesCollector{r})
	with := promauto.With(registry)
	seconds := []float64{.025, .05, .1, .25, .5, 1, 2.5, 5, 15, 60, 300, 1800, 3 * 3600, 24 * 3600}
	m := &metrics{
		registry: registry,
		moves:    with.NewCounterVec(prometheus.CounterOpts{Name: "baton_moves_total", Help: "Moves that have ended."}, []string{"outcome", "reason"}),
		refusals: with.NewCounterVec(prometheus.CounterOpts{Name: "baton_refusals_total", Help: "Requests that the relay turned away."}, []string{"reason"}),
		relayed:  with.NewCounter(prometheus.CounterOpts{Name: "baton_relayed_bytes_total", Help: "Sealed page bytes delivered to a target or to the store."}),
		resumes:  with.NewCounter(prometheus.CounterOpts{Name: "baton_move_resumes_total", Help: "Times that a move went on sending after a break."}),
		duration: with.NewHistogram(prometheus.HistogramOpts{Name: "baton_move_duration_seconds", Help: "Time from a move's order to its end.", Buckets: seconds}),
		frozen:   with.NewHistogram(prometheus.HistogramOpts{Name: "baton_move_frozen_seconds", Help: "Time from a chat's freeze to the end of its move.", Buckets: seconds}),
		wireLen: with.NewHistogram(prometheus.HistogramOpts{
			Name: "baton_move_wire_bytes", Help: "Sealed page bytes of one move.", Buckets: prometheus.ExponentialBuckets(4<<10, 4, 11),
		}),
		phases:   with.NewHistogramVec(prometheus.HistogramOpts{Name: "baton_move_phase_seconds", Help: "Time that one move spent in a phase.", Buckets: seconds}, []string{"phase"}),
		machines: with.NewGaugeVec(prometheus.GaugeOpts{Name: "baton_machines_connected", Help: "Machines connected to this node."}, []string{"role"}),
	}
	with.NewGauge(prometheus.GaugeOpts{Name: "baton_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": r.options.Version}}).Set(1)

	m.moves.WithLabelValues(string(move.Landed), noReason)
	for _, reason := range move.Reasons {
		m.moves.WithLabelValues(string(move.GivenBack), string(reason))
	}
	for _, why := range refusals {
		m.refusals.WithLabelValues(string(why))
	}
	for _, phase := range move.Phases {
		m.phases.WithLabelValues(string(phase))
	}
	m.connected(trust.Personal, 0)
	m.connected(trust.Cloud, 0)
	return m
}

func (m *metrics) refused(why refusal) { m.refusals.WithLabelValues(string(why)).Inc() }

func (m *metrics) connected(role trust.Role, delta float64) {
	m.machines.WithLabelValues(string(role)).Add(delta)
}

func (m *metrics) count(e store.Ended) {
	reason := noReason
	if e.State != move.Landed {
		reason = string(e.Reason)
	}
	m.moves.WithLabelValues(string(e.State), reason).Inc()
	m.duration.Observe(e.At.Sub(e.Started).Seconds())
	m.wireLen.Observe(float64(e.Progress.Wire))
	if !e.Frozen.IsZero() {
		m.frozen.Observe(e.At.Sub(e.Frozen).Seconds())
	}
	for phase, spent := range e.Spent {
		m.phases.WithLabelValues(string(phase)).Observe(spent.Seconds())
	}
}

// movesCollector reads the gauges of unsettled moves from the store.
type movesCollector struct{ relay *Relay }

var (
	activeDesc    = prometheus.NewDesc("baton_moves_active", "Moves that their source has not settled.", []string{"phase"}, nil)
	parkedDesc    = prometheus.NewDesc("baton_parked_bytes", "Sealed bytes kept for targets that are offline.", nil, nil)
	undecidedDesc = prometheus.NewDesc("baton_oldest_undecided_move_timestamp_seconds", "When the oldest chat that is frozen and not parked froze, or 0.", nil, nil)
)

func (c movesCollector) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, out) }

func (c movesCollector) Collect(out chan<- prometheus.Metric) {
	active := map[move.Phase]float64{}
	var parked, oldest float64
	for _, m := range c.relay.store.Moves() {
		active[m.Progress.Phase]++
		parked += float64(m.ParkedBytes())
		if frozen := float64(m.Frozen.UnixNano()) / float64(time.Second); !m.Frozen.IsZero() && !m.Parked() && m.Receipt == nil && (oldest == 0 || frozen < oldest) {
			oldest = frozen
		}
	}
	for _, phase := range move.Phases {
		out <- prometheus.MustNewConstMetric(activeDesc, prometheus.GaugeValue, active[phase], string(phase))
	}
	out <- prometheus.MustNewConstMetric(parkedDesc, prometheus.GaugeValue, parked)
	out <- prometheus.MustNewConstMetric(undecidedDesc, prometheus.GaugeValue, oldest)
}
