package relay

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"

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
	refusedVersion     refusal = "version"
)

var refusals = []refusal{
	refusedConnections, refusedHandshakes, refusedJoin, refusedJoinRate, refusedLogin,
	refusedOrder, refusedMoves, refusedQuota, refusedMachines, refusedCodes, refusedCalls, refusedVersion,
}

var roles = []trust.Role{trust.Personal, trust.Cloud}

// noReason labels a move that landed.
const noReason = "none"

// metrics count what this node does, so that a sum over nodes counts everything
// once. No label names an account, a machine or a move.
type metrics struct {
	registry *prometheus.Registry

	moves, refusals, wakes    *prometheus.CounterVec
	refreshes                 *prometheus.CounterVec
	standbyBytes              prometheus.Counter
	relayed, resumes          prometheus.Counter
	duration, frozen, wireLen prometheus.Observer
	phases                    *prometheus.HistogramVec
	machines                  *prometheus.GaugeVec
}

func newMetrics(version string, stored prometheus.Collector) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), stored)
	with := promauto.With(registry)
	seconds := []float64{.025, .05, .1, .25, .5, 1, 2.5, 5, 15, 60, 300, 1800, 3 * 3600, 24 * 3600}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	histogram := func(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
	}
	m := &metrics{
		registry:     registry,
		moves:        counter("baton_moves_total", "Moves that have ended.", "outcome", "reason"),
		refusals:     counter("baton_refusals_total", "Requests that the relay turned away.", "reason"),
		wakes:        counter("baton_wake_calls_total", "Calls of the wake URL.", "outcome"),
		relayed:      counter("baton_relayed_bytes_total", "Sealed page bytes delivered to a target or to the store.").With(nil),
		resumes:      counter("baton_move_resumes_total", "Times that a move went on sending after a break.").With(nil),
		refreshes:    counter("baton_standby_refreshes_total", "Times that a standby was to be brought up to date.", "outcome"),
		standbyBytes: counter("baton_standby_bytes_total", "Sealed page bytes delivered to standbys.").With(nil),
		duration:     histogram("baton_move_duration_seconds", "Time from a move's order to its end.", seconds).With(nil),
		frozen: histogram("baton_move_frozen_seconds",
			"Time from a chat's freeze to the end of its move, less any time parked.", seconds).With(nil),
		wireLen: histogram("baton_move_wire_bytes", "Sealed page bytes of one move.", prometheus.ExponentialBuckets(4<<10, 4, 11)).With(nil),
		phases:  histogram("baton_move_phase_seconds", "Time that one move spent in a phase.", seconds, "phase"),
		machines: with.NewGaugeVec(prometheus.GaugeOpts{Name: "baton_machines_connected", Help: "Machines connected to this node."},
			[]string{"role"}),
	}
	with.NewGauge(prometheus.GaugeOpts{
		Name: "baton_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)

	m.moves.WithLabelValues(string(move.Landed), noReason)
	for _, reason := range move.Reasons {
		m.moves.WithLabelValues(string(move.GivenBack), string(reason))
	}
	m.wakes.WithLabelValues(wakeOK)
	m.wakes.WithLabelValues(wakeFailed)
	for _, outcome := range refreshOutcomes {
		m.refreshes.WithLabelValues(outcome)
	}
	for _, why := range refusals {
		m.refusals.WithLabelValues(string(why))
	}
	for _, phase := range move.Phases {
		m.phases.WithLabelValues(string(phase))
	}
	for _, role := range roles {
		m.connected(role, 0)
	}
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
	if frozen, froze := e.FrozenFor(); froze {
		m.frozen.Observe(frozen.Seconds())
	}
	for phase, spent := range e.Spent {
		m.phases.WithLabelValues(string(phase)).Observe(spent.Seconds())
	}
}

// counts are those of the counters that all nodes add up in the store.
func (m *metrics) counts() store.Counts {
	sum := func(counter *prometheus.CounterVec, labels ...string) (total int64) {
		for _, label := range labels {
			total += valueOf(counter.WithLabelValues(label))
		}
		return total
	}
	return store.Counts{
		Bytes: valueOf(m.relayed), StandbyBytes: valueOf(m.standbyBytes),
		Refreshes: sum(m.refreshes, refreshOutcomes...), FailedRefreshes: sum(m.refreshes, refreshFailed),
		Wakes: sum(m.wakes, wakeOK, wakeFailed), FailedWakes: sum(m.wakes, wakeFailed),
		Outdated: sum(m.refusals, string(refusedVersion)),
	}
}

// valueOf reads a counter or a gauge.
func valueOf(metric prometheus.Metric) int64 {
	var m dto.Metric
	_ = metric.Write(&m) // neither can fail
	return int64(m.GetCounter().GetValue() + m.GetGauge().GetValue())
}
