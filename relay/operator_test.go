package relay_test

import (
	"strings"
	"testing"
	"time"

	"baton/client/trust"
	"baton/relay"
	"baton/relay/operator"
	rt "baton/relay/relaytest"
)

func TestABarredMachineCannotComeBackUnderAnotherKey(t *testing.T) {
	site, at := limited(t, relay.Limits{})
	admin, ctx := site.Nodes[0].Operator(), t.Context()
	puppets := rt.Must(rt.NewPuppets(3))(t) // the first has signed every entry
	stolen, owner, accomplice := puppets[0], puppets[1], puppets[2]
	stolen.Roster = rt.Must(stolen.Roster.Chain()[:2].Verify())(t)
	owner.Roster = stolen.Roster
	rt.Check(t, stolen.Open(ctx, at, site.Code()))
	conn := site.Connect(stolen, at.URL)

	matches(t, errorOf(admin.BarMachine(ctx, operator.ShortID(stolen.Key.String())[:4])), "too little of the machine's key")
	rt.Must(admin.BarMachine(ctx, operator.ShortID(stolen.Key.String())))(t)
	rt.Receive(t, "the hang-up", conn.Done())
	matches(t, errorOf(stolen.Connect(ctx, at)), "has barred this machine")
	matches(t, errorOf(accomplice.Connect(ctx, at)), "or the one that added it")
	site.Connect(owner, at.URL)
}

func TestMachinesAreSeenWithTheirVersion(t *testing.T) {
	t.Parallel()
	site := rt.Start(t)
	node, laptop := site.Nodes[0], site.Join("laptop", site.Code())
	if n := node.Metric(`baton_clients_connected{version="other"}`); n != 1 {
		t.Errorf("%v machines are counted", n)
	}
	before := time.Now()
	node.Stop()
	laptop.Sleep()
	node.Restart()
	machines := rt.Must(node.Operator().Machines(t.Context()))(t)
	if m := machines[0]; m.Online || m.Version != "test" || m.LastSeen.Before(before) || m.Role != trust.Personal {
		t.Errorf("after %v, the machine is %+v", before, m)
	}
}

func TestLabelsAreOneShortLine(t *testing.T) {
	t.Parallel()
	admin := rt.Start(t).Nodes[0].Operator()
	for _, label := range []string{"two\nlines", "\x1b[2J", "\u202eright to left", "a\u2028b", strings.Repeat("é", 101)} {
		matches(t, errorOf(admin.Invite(t.Context(), label)), "label")
	}
	if made := rt.Must(admin.Invite(t.Context(), ` 設計 "team" <b> `))(t); made.Label != `設計 "team" <b>` {
		t.Errorf("the label is %q", made.Label)
	}
}
