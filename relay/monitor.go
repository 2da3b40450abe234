package relay

import (
	"cmp"
	"context"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"baton/client/trust"
	"baton/daemon/wait"
	"baton/relay/cluster"
	"baton/relay/dashboard"
	"baton/relay/store"
)

const (
	// maxProbes bounds the questions about machines that one listing has open.
	maxProbes = 32
	// followPause is the wait between two readings of a feed.
	followPause = time.Second
)

// A monitor is the whole relay as this node sees it, for the metrics and the dashboard.
type monitor struct {
	*cluster.Peers
	node      *node
	registry  *registry
	dashboard *dashboard.Dashboard
	name      string
	started   time.Time
}

func newMonitor(n *node, r *registry) *monitor {
	host, _ := os.Hostname() // it is only a label
	m := &monitor{node: n, registry: r, name: cmp.Or(host, "relay"), started: time.Now()}
	m.Peers, m.dashboard = cluster.NewPeers(n.store.Conn(), m), dashboard.New(m)
	return m
}

// run feeds the dashboard with what all nodes do, until the relay closes.
func (m *monitor) run() {
	ctx, history := m.node.ctx, m.node.store.History.Feed(m.started.Add(-dashboard.Memory), dashboard.Rows)
	var following sync.WaitGroup
	following.Go(func() { m.follow(func() error { return m.Run(ctx, m.dashboard.Relayed) }) })
	m.follow(func() error { return history.Read(ctx, m.dashboard.Ended) })
	following.Wait()
}

func (m *monitor) follow(feed func() error) {
	for err := feed(); wait.For(m.node.ctx, followPause); err = feed() {
		if err != nil {
			m.node.log.Debug("a feed of the dashboard broke off", "error", err)
		}
	}
}

// Describe implements [cluster.Self].
func (m *monitor) Describe() cluster.Node {
	self := cluster.Node{
		Name: m.name, Version: m.node.options.Version, Started: m.started, Ready: m.Ready(),
		Relayed: valueOf(m.node.metrics.relayed), Machines: map[trust.Role]int{},
	}
	for _, role := range roles {
		self.Machines[role] = int(valueOf(m.node.metrics.machines.WithLabelValues(string(role))))
	}
	return self
}

// Connected implements [cluster.Self].
func (m *monitor) Connected(q cluster.Query) (census cluster.Census) {
	text := strings.ToLower(q.Text)
	for _, s := range m.registry.all() {
		if s.loggedIn.Load() && s.ctx.Err() == nil && strings.Contains(strings.ToLower(s.member.name), text) {
			census.Matched++
			census.Keep(cluster.Connected{Name: s.member.name, Role: s.member.role, Account: s.member.at.Account, Node: m.name, Since: s.since},
				q.Limit)
		}
	}
	return census
}

// URL implements [dashboard.Relay].
func (m *monitor) URL() string { return m.node.url }

// Ready implements [dashboard.Relay].
func (m *monitor) Ready() bool { return m.node.store.Ready() }

// Absent implements [dashboard.Relay].
func (m *monitor) Absent(ctx context.Context, machine cluster.Address) bool {
	online, err := m.node.router.Online(ctx, machine)
	return !online && err == nil
}

// Unsettled lists the stored moves. One that is stored as under way, but whose
// driving machine is offline, is listed as stalled or parked.
func (m *monitor) Unsettled(ctx context.Context) []store.Move {
	moves := m.node.store.Moves.All()
	var probes errgroup.Group
	probes.SetLimit(maxProbes)
	for i := range moves {
		if driver, driven := moves[i].Driver(); driven && ctx.Err() == nil {
			probes.Go(func() error {
				if m.Absent(ctx, cluster.Address{Account: moves[i].Account, Machine: driver}) {
					moves[i].MarkUndriven()
				}
				return nil
			})
		}
	}
	_ = probes.Wait() // none fails
	return moves
}
