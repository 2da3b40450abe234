package relay

import (
	"cmp"
	"context"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"baton/client/trust"
	"baton/daemon/wait"
	"baton/relay/dashboard"
	"baton/relay/store"
)

const (
	// maxProbes bounds the questions about machines that one listing has open.
	maxProbes = 32
	// followPause is the wait before a lost feed is opened again.
	followPause = time.Second
)

// A monitor is the whole relay as this node sees it, for the metrics and the dashboard.
type monitor struct {
	*store.Peers
	relay     *Relay
	dashboard *dashboard.Dashboard
	name      string
	started   time.Time
}

// startMonitor makes the metrics, and follows all nodes until the relay closes.
func (r *Relay) startMonitor() {
	host, _ := os.Hostname() // it is only a label
	m := &monitor{relay: r, name: cmp.Or(host, "relay"), started: time.Now()}
	m.Peers, m.dashboard = r.store.Peers(m), dashboard.New(m)
	r.monitor, r.metrics = m, newMetrics(r.options.Version, storeCollector{m})

	history := r.store.History(m.started.Add(-dashboard.Memory), dashboard.Rows)
	var following sync.WaitGroup
	following.Go(func() { m.follow(func() error { return m.Run(r.ctx, m.dashboard.Relayed) }) })
	following.Go(func() { m.follow(func() error { return history.Follow(r.ctx, m.dashboard.Ended) }) })
	r.closers = append(r.closers, following.Wait)
}

func (m *monitor) follow(feed func() error) {
	for {
		err := feed()
		if !wait.For(m.relay.ctx, followPause) {
			return
		}
		m.relay.log.Debug("a feed of the dashboard broke off", "error", err)
	}
}

// Describe implements [store.Self].
func (m *monitor) Describe() store.Node {
	metrics := m.relay.metrics
	node := store.Node{
		Name: m.name, Version: m.relay.options.Version, Started: m.started,
		Relayed: valueOf(metrics.relayed), Machines: map[trust.Role]int{},
	}
	for _, role := range roles {
		node.Machines[role] = int(valueOf(metrics.machines.WithLabelValues(string(role))))
	}
	return node
}

// Connected implements [store.Self].
func (m *monitor) Connected(q store.Query) (census store.Census) {
	m.relay.mu.Lock()
	sessions := slices.Collect(maps.Keys(m.relay.sessions))
	m.relay.mu.Unlock()

	text := strings.ToLower(q.Text)
	for _, s := range sessions {
		if s.loggedIn.Load() && s.ctx.Err() == nil && strings.Contains(strings.ToLower(s.machine.Name), text) {
			census.Matched++
			census.Keep(store.Connected{Name: s.machine.Name, Role: s.machine.Role, Account: s.Account, Node: m.name, Since: s.since},
				q.Limit)
		}
	}
	return census
}

// URL implements [dashboard.Relay].
func (m *monitor) URL() string { return m.relay.URL() }

// Ready implements [dashboard.Relay].
func (m *monitor) Ready() bool { return m.relay.store.Ready() }

// Absent implements [dashboard.Relay].
func (m *monitor) Absent(ctx context.Context, machine store.Address) bool {
	online, err := m.relay.isOnline(ctx, machine)
	return !online && err == nil
}

// Unsettled lists the stored moves. One that is stored as under way, but that
// nobody can be driving, is listed as it really stands.
func (m *monitor) Unsettled(ctx context.Context) []store.Move {
	moves := m.relay.store.Moves()
	var probes errgroup.Group
	probes.SetLimit(maxProbes)
	for i := range moves {
		if driver, driven := moves[i].Driver(); driven && ctx.Err() == nil {
			probes.Go(func() error {
				if m.Absent(ctx, driver) {
					moves[i].Abandon()
				}
				return nil
			})
		}
	}
	_ = probes.Wait() // none fails
	return moves
}
