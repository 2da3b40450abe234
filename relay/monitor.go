package relay

import (
	"cmp"
	"context"
	"errors"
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
	// followPause is the wait between two rounds of a monitor's chores.
	followPause = time.Second
	// replayPatience ends a reading of the history whose stream has gone from under it.
	replayPatience = 5 * time.Minute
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

// run keeps the history and the tally going, until the relay closes.
func (m *monitor) run() {
	ctx, history := m.node.ctx, m.node.store.History
	var chores sync.WaitGroup
	defer chores.Wait()
	chores.Go(func() { m.repeat(func() error { return m.Run(ctx) }) })
	chores.Go(m.tally)
	var feed *store.Feed
	m.repeat(func() error {
		err := store.ErrBehind
		if feed != nil {
			err = feed.Read(ctx, m.dashboard.Ended)
		}
		if errors.Is(err, store.ErrBehind) {
			err = m.dashboard.Replay(func(ended func(store.Ended)) (err error) {
				ctx, cancel := context.WithTimeout(ctx, replayPatience)
				defer cancel()
				feed, err = history.Replay(ctx, ended)
				return err
			})
		}
		if err != nil || !m.leads() {
			return err
		}
		return history.Pack(ctx)
	})
}

func (m *monitor) repeat(chore func() error) {
	for err := chore(); wait.For(m.node.ctx, followPause); err = chore() {
		if err != nil {
			m.node.log.Debug("a chore of the dashboard broke off", "error", err)
		}
	}
}

// tally adds what this node counts to the store. What the store does not take is left
// out, since it would later show as a burst that never was.
func (m *monitor) tally() {
	var stored store.Counts
	add := func(ctx context.Context) error {
		before := stored
		if stored = m.node.metrics.counts(); stored == before {
			return nil
		}
		return m.node.store.Tallies.Add(ctx, time.Now(), stored.Plus(-1, before))
	}
	ctx, cancel := outlast(m.node.ctx)
	defer cancel()
	m.repeat(func() error { return add(ctx) })
	_ = add(ctx) // the node is closing
}

// leads reports whether this is the one node that reports on the store, and tends it.
func (m *monitor) leads() bool { return m.node.options.NATS.URL == "" || m.Leads() }

// Describe implements [cluster.Self].
func (m *monitor) Describe() cluster.Node {
	self := cluster.Node{
		Name: m.name, Version: m.node.options.Version, Started: m.started, Ready: m.node.store.Ready(),
		Machines: map[trust.Role]int{},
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
		if s.loggedIn.Load() && s.ctx.Err() == nil && strings.Contains(strings.ToLower(s.member.name()), text) {
			census.Matched++
			census.Keep(cluster.Connected{Name: s.member.name(), Role: s.member.role, Account: s.member.at.Account, Node: m.name, Since: s.since},
				q.Limit)
		}
	}
	return census
}

// URL implements [dashboard.Relay].
func (m *monitor) URL() string { return m.node.url }

// Storage implements [dashboard.Relay].
func (m *monitor) Storage() dashboard.Storage {
	s, limits := m.node.store, m.node.options.Limits
	var parked int64
	for _, stored := range s.Moves.All() {
		parked += stored.ParkedBytes()
	}
	return dashboard.Storage{
		Ready: s.Ready(), Lost: s.Lost(), Capacity: s.Passes.Capacity(parked), AccountBytes: limits.ParkedBytes, AccountMoves: limits.Moves,
	}
}

// Accounts implements [dashboard.Relay].
func (m *monitor) Accounts(ctx context.Context) ([]store.Account, error) {
	return m.node.store.Accounts.All(ctx)
}

// Tally implements [dashboard.Relay].
func (m *monitor) Tally(ctx context.Context) (store.Tally, error) {
	return m.node.store.Tallies.Get(ctx)
}

// Search implements [dashboard.Relay].
func (m *monitor) Search(ctx context.Context, match func(store.Brief) bool, after store.Place, limit int) ([]store.Ended, int, error) {
	return m.node.store.History.Search(ctx, match, after, limit)
}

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
	probes.SetLimit(dashboard.MaxProbes)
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
