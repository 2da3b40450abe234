package relaytest

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/durable"
	"baton/relay/store"
)

// Account opens an account with a label, and a puppet for each name.
func (s *Site) Account(label string, names ...string) []*Puppet {
	s.t.Helper()
	puppets := Must(namedPuppets(names))(s.t)
	code := Must(s.Nodes[0].Operator().Invite(s.t.Context(), label))(s.t).Code
	Check(s.t, puppets[0].Open(s.t.Context(), relayproto.Relay{URL: s.Nodes[0].URL()}, code))
	return puppets
}

// Crowd opens accounts with labels such as "payments 03". Each has a laptop first, and two more machines.
func (s *Site) Crowd(n int) (accounts [][]*Puppet) {
	s.t.Helper()
	teams := []string{"payments", "search", "mobile", "platform", "design", "data", "support", "security"}
	desks := []string{"desktop", "studio", "workstation"}
	for i := range n {
		label := fmt.Sprintf("%s %02d", teams[i%len(teams)], i/len(teams)+1)
		accounts = append(accounts, s.Account(label, "laptop", desks[i%len(desks)], fmt.Sprint("builder-", i+1)))
	}
	return accounts
}

// Remember restarts a node with n moves of these accounts in its embedded store, and returns the oldest. They
// ended in the last 29 days, the last of them an hour ago, and every twentieth was given back for its folder.
func (n *Node) Remember(moves int, accounts [][]*Puppet) (oldest store.Ended) {
	t := n.site.t
	t.Helper()
	n.Stop()
	defer n.Restart()
	s := Must(store.Open(t.Context(), store.Options{
		Dir: filepath.Join(n.Options.Data, "store"), ParkTime: n.Options.Limits.ParkTime, Log: slog.New(slog.DiscardHandler),
	}))(t)
	defer s.Close()

	// Straight into the bucket, as every release has written them: History.Add would look for each first.
	bucket := Must(Must(jetstream.New(s.Conn()))(t).KeyValue(t.Context(), "baton_history"))(t)
	format := durable.Format[store.Ended]{Name: "baton.relay.ended-move", Version: 1}
	random, gap := rand.New(rand.NewPCG(1, 2)), 29*24*time.Hour/time.Duration(moves)
	for i := range moves {
		at := time.Now().Add(-time.Hour - gap*time.Duration(moves-1-i))
		if i < moves-1 {
			at = at.Add(-time.Duration(random.Int64N(int64(min(8*gap, 12*time.Hour)))))
		}
		e := pastMove(random, accounts[i%len(accounts)], at, i%20 == 19)
		Must(bucket.Put(t.Context(), e.Account.String()+"."+e.ID.String(), Must(format.Marshal(e))(t)))(t)
		if i == 0 {
			oldest = e
		}
	}
	return oldest
}

func pastMove(random *rand.Rand, machines []*Puppet, at time.Time, refused bool) (e store.Ended) {
	from, to := machines[0], machines[1+random.IntN(len(machines)-1)]
	if random.IntN(3) == 0 {
		from, to = to, from
	}
	e.Trace = store.Trace{
		Move: trust.Move{Account: from.Roster.Account(), ID: uuid.New(), Source: from.Key, Target: to.Key},
		From: from.Name, To: to.Name, Started: at, Since: at, Bytes: random.Int64N(40e6), Progress: move.Progress{Phase: move.PhaseCheck},
	}
	e.State, e.Reason = move.GivenBack, move.ReasonFolder
	phases := []move.Phase{""}
	if !refused {
		e.State, e.Reason, e.Progress.Wire = move.Landed, "", e.Bytes/4
		phases = []move.Phase{move.PhaseCopy, move.PhaseWait, move.PhaseFreeze, move.PhaseFinish, move.PhaseCommit, ""}
	}
	for _, phase := range phases {
		took := time.Duration(20+random.IntN(120)) * time.Millisecond
		if e.Progress.Phase == move.PhaseCopy {
			took += time.Duration(e.Bytes) * 40
		}
		at = at.Add(took)
		if e.Enter(phase, at); phase == move.PhaseFreeze {
			e.Frozen = at
		}
	}
	e.At = at
	return e
}
