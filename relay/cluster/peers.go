package cluster

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"baton/client/trust"
	"baton/daemon/durable"
	"baton/daemon/wait"
)

const (
	beatInterval = time.Second
	// beatLife is how long a silent node is taken to be there.
	beatLife = 5 * beatInterval
	// missedFor is how long a node that went without a word is remembered.
	missedFor = time.Hour

	beatSubject  = "baton.nodes.beat"
	querySubject = "baton.nodes.machines."
)

var (
	beatFormat   = durable.Format[beat]{Name: "baton.relay.beat", Version: 1}
	censusFormat = durable.Format[Census]{Name: "baton.relay.census", Version: 1}
)

// A Node is what a relay node tells the others of itself.
type Node struct {
	ID       string             `json:"id"` // new at each start
	Name     string             `json:"name"`
	Version  string             `json:"version"`
	Started  time.Time          `json:"started"`
	Ready    bool               `json:"ready"`
	Machines map[trust.Role]int `json:"machines"`
}

type beat struct {
	Node
	Leaving bool `json:"leaving,omitempty"`
	heard   time.Time
}

// A Connected is a machine with a connection to a node.
type Connected struct {
	Name    string     `json:"name"`
	Role    trust.Role `json:"role"`
	Account trust.Hash `json:"account"`
	Node    string     `json:"node"`
	Since   time.Time  `json:"since"`
}

// A Query asks for the first Limit machines whose name contains Text.
type Query struct {
	Text  string `json:"text"`
	Limit int    `json:"limit"`
}

// A Census answers a [Query].
type Census struct {
	Matched  int         `json:"matched"`
	Machines []Connected `json:"machines"`
}

// Keep puts a machine in its place by name, and keeps only the first limit.
func (c *Census) Keep(m Connected, limit int) {
	place, _ := slices.BinarySearchFunc(c.Machines, m, func(a, b Connected) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), a.Since.Compare(b.Since))
	})
	if place < limit {
		c.Machines = slices.Insert(c.Machines[:min(len(c.Machines), limit-1)], place, m)
	}
}

// Self is this node, as [Peers] need it.
type Self interface {
	// Describe leaves ID empty.
	Describe() Node
	Connected(Query) Census
}

// Peers are one node's view of all nodes, itself included. Each says once a
// second that it is there.
type Peers struct {
	conn *nats.Conn
	id   string
	self Self

	mu    sync.Mutex
	nodes map[string]beat
	// listening is since when this node has heard itself without a break, and so
	// would have heard any other.
	listening time.Time
}

// NewPeers returns a view that is empty until [Peers.Run] is called.
func NewPeers(conn *nats.Conn, self Self) *Peers {
	return &Peers{conn: conn, id: rand.Text(), self: self, nodes: map[string]beat{}}
}

// Run speaks and listens until ctx ends.
func (p *Peers) Run(ctx context.Context) error {
	for subject, handle := range map[string]nats.MsgHandler{
		querySubject + p.id: p.answer,
		beatSubject: func(m *nats.Msg) {
			if b, err := beatFormat.Unmarshal(m.Data); err == nil {
				p.hear(b, time.Now())
			}
		},
	} {
		subscription, err := p.conn.Subscribe(subject, handle)
		if err != nil {
			return err
		}
		defer subscription.Unsubscribe() //nolint:errcheck // fails only if NATS is closed, which ends it too
	}
	for p.announce(false); wait.For(ctx, beatInterval); {
		p.announce(false)
	}
	p.announce(true)
	return nil
}

func (p *Peers) announce(leaving bool) {
	b := beat{Node: p.self.Describe(), Leaving: leaving}
	b.ID = p.id
	if data, err := beatFormat.Marshal(b); err == nil {
		_ = p.conn.Publish(beatSubject, data) // the next one follows
	}
}

func (p *Peers) hear(b beat, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if b.ID == p.id && now.Sub(p.nodes[b.ID].heard) > beatLife {
		p.listening = now
	}
	// A node that has started since a silent one was last heard is taken to replace it.
	maps.DeleteFunc(p.nodes, func(_ string, known beat) bool {
		silent := now.Sub(known.heard)
		return silent > missedFor || silent > beatLife && b.Started.After(known.heard)
	})
	b.heard = now
	p.nodes[b.ID] = b
	if b.Leaving {
		delete(p.nodes, b.ID)
	}
}

// Missing lists the nodes that have fallen silent without a goodbye, and that none has replaced.
func (p *Peers) Missing() (nodes []Node) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range p.nodes {
		// A node that does not hear itself, or has only just begun to, cannot tell.
		if self := p.nodes[p.id]; self.heard.Sub(b.heard) > beatLife && self.heard.Sub(p.listening) > beatInterval {
			nodes = append(nodes, b.Node)
		}
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

// Nodes lists the nodes that are there, oldest first.
func (p *Peers) Nodes() []Node { return p.nodesAt(time.Now()) }

func (p *Peers) nodesAt(now time.Time) (nodes []Node) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, b := range p.nodes {
		if now.Sub(b.heard) <= beatLife {
			nodes = append(nodes, b.Node)
		}
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID)) })
	return nodes
}

// Leads reports whether this is the one node that reports on the shared store: the
// oldest that can use it, which rules out the smaller side of a split cluster.
// For a few seconds after the leader is lost, no node leads.
func (p *Peers) Leads() bool { return p.conn.IsConnected() && p.leads(time.Now()) }

func (p *Peers) leads(now time.Time) bool {
	nodes := slices.DeleteFunc(p.nodesAt(now), func(n Node) bool { return !n.Ready })
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(nodes) > 0 && nodes[0].ID == p.id && now.Sub(p.listening) >= 2*beatInterval
}

// Census asks every node for its machines. It leaves out those that have not
// answered when ctx ends.
func (p *Peers) Census(ctx context.Context, q Query) (all Census) {
	question, _ := json.Marshal(q) // a string and a number
	nodes := p.Nodes()
	answers := make([]Census, len(nodes))
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			if m, err := p.conn.RequestWithContext(ctx, querySubject+node.ID, question); err == nil {
				answers[i], _ = censusFormat.Unmarshal(m.Data) // an answer in a newer format counts as empty
			}
		})
	}
	asking.Wait()
	for _, answer := range answers {
		all.Matched += answer.Matched
		for _, m := range answer.Machines {
			all.Keep(m, q.Limit)
		}
	}
	return all
}

func (p *Peers) answer(m *nats.Msg) {
	var q Query
	if json.Unmarshal(m.Data, &q) != nil {
		return
	}
	if data, err := censusFormat.Marshal(p.self.Connected(q)); err == nil {
		_ = m.Respond(data) // the asker gives up by itself
	}
}
