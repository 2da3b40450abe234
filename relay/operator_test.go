package relay_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"baton/client/move"
	"baton/client/relayproto"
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
	matches(t, errorOf(accomplice.Connect(ctx, at)), "or code that added it")
	site.Connect(owner, at.URL)

	t.Log("the owner may know of what the barred machine signed before, as after a restore of an older backup")
	owner.Roster = accomplice.Roster
	site.Connect(owner, at.URL)
}

func TestNoMoveStartsToABarredMachine(t *testing.T) {
	t.Parallel()
	site := rt.Start(t)
	laptop, desktop := site.Pair()
	admin := site.Nodes[0].Operator()
	rt.Must(admin.BarMachine(t.Context(), rt.Must(admin.Machines(t.Context()))(t)[1].Key))(t)
	laptop.AwaitPeer(desktop, false)

	chat := laptop.Chat("fix", 1<<10)
	matches(t, laptop.Await(laptop.Move(chat, desktop), move.GivenBack).Error, "has barred desktop")
	if !laptop.Holds(chat) {
		t.Error("the chat is not usable on its source")
	}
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
	for _, label := range []string{"two\nlines", "\x1b[2J", "\u202eright to left", "a\u2028b", "\u200b \u2060", strings.Repeat("é", 101)} {
		matches(t, errorOf(admin.Invite(t.Context(), label)), "label")
	}
	if made := rt.Must(admin.Invite(t.Context(), ` 設計 "team" <b> `))(t); made.Label != `設計 "team" <b>` {
		t.Errorf("the label is %q", made.Label)
	}
}

func TestEachActIsLoggedWithItsLabelAndNoMetricHasIt(t *testing.T) {
	t.Parallel()
	file := rt.Must(os.Create(filepath.Join(t.TempDir(), "log")))(t)
	t.Cleanup(func() { file.Close() })
	node := rt.Start(t, func(o *relay.Options) { o.Log = slog.New(slog.NewTextHandler(file, nil)) }).Nodes[0]
	admin, ctx, p := node.Operator(), t.Context(), rt.Must(rt.NewPuppets(1))(t)[0]
	made, spare := rt.Must(admin.Invite(ctx, "Sales"))(t), rt.Must(admin.Invite(ctx, "Spare"))(t)
	rt.Must(admin.RevokeCode(ctx, strings.ToLower(spare.Code)))(t)
	rt.Check(t, p.Open(ctx, relayproto.Relay{URL: node.URL()}, made.Code))
	id := p.Roster.Account().String()
	rt.Must(admin.LabelAccount(ctx, id, "Support"))(t)
	rt.Must(admin.BarMachine(ctx, p.Key.String()))(t)
	backup := rt.Must(admin.Backup(ctx))(t)
	if _, metrics := rt.Get(t, "http://"+node.AdminAddress()+"/metrics"); strings.Contains(metrics, "Support") {
		t.Error("a metric has the label")
	}
	rt.Must(admin.RemoveAccount(ctx, id))(t)
	rt.Must(admin.Restore(ctx, &backup))(t)

	log := string(rt.Must(os.ReadFile(file.Name()))(t))
	for _, want := range []string{
		`"code made" code=` + made.ID + ` label=Sales operator=127.0.0.1:`, `"code revoked" code=` + spare.ID + ` label=Spare`,
		`"account opened" account=` + id + ` label=Sales`, `"account labelled" account=` + id + ` label=Support was=Sales`,
		`"machine barred" account=` + id + ` label=Support machine=puppet0`, `"account removed" account=` + id + ` label=Support`,
		`"backup made"`, `"backup restored"`,
	} {
		if !strings.Contains(log, want) {
			t.Errorf("the log lacks %s:\n%s", want, log)
		}
	}
	if strings.Contains(log, spare.Code[len(spare.ID):]) || strings.Contains(log, admin.Token) {
		t.Errorf("the log has a secret:\n%s", log)
	}
	admin.Token = operator.ViewToken(admin.Token)
	matches(t, errorOf(admin.Backup(ctx)), "token is missing or wrong")
}
