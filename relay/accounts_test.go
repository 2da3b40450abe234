package relay_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"baton/client/link"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
	"baton/relay"
	rt "baton/relay/relaytest"
)

func TestAccountsCannotSeeOrReachEachOther(t *testing.T) {
	site, at := limited(t, relay.Limits{})
	ours, theirs := site.Puppets(2), site.Puppets(2)
	conn := site.Connect(ours[0], at.URL)
	site.Connect(theirs[0], at.URL)
	ctx := t.Context()

	if online := rt.Must(relayproto.Online.Call(ctx, conn, protocol.Empty{}))(t); !slices.Equal(online, []trust.Key{ours[0].Key}) {
		t.Errorf("online are %v", online)
	}
	matches(t, errorOf(relayproto.Forward.Call(ctx, conn, relayproto.Segment{Peer: theirs[0].Key, Open: true})), "offline")
	matches(t, errorOf(relayproto.Drive.Call(ctx, conn, theirs[0].Order(theirs[1], rt.NewCargo(1)))), "not this machine's to give")
	matches(t, errorOf(relayproto.Drive.Call(ctx, conn, ours[0].Order(theirs[0], rt.NewCargo(1)))), "not between two machines of the account")
	matches(t, errorOf(relayproto.SyncRoster.Call(ctx, conn, relayproto.Roster{Chain: theirs[0].Roster.Chain()})), "of another account")
}

func TestTheOperatorRemovesAnAccount(t *testing.T) {
	site, at := limited(t, relay.Limits{})
	node, operator, ctx := site.Nodes[0], site.Nodes[0].Operator(), t.Context()
	code := site.Code()
	laptop := site.Join("laptop", code)
	desktop := site.Join("desktop", laptop.Invite(trust.Cloud))
	desktop.Sleep()
	laptop.AwaitPeer(desktop, false)
	laptop.Await(laptop.Move(laptop.Chat("fix", 100<<10), desktop), "parked")
	other := site.Connect(site.Puppets(1)[0], at.URL)

	accounts := rt.Must(operator.Accounts(ctx))(t)
	if first := accounts[0]; len(accounts) != 2 || len(first.Machines) != 2 || first.Moves != 1 ||
		first.ParkedBytes < 100<<10 {
		t.Fatalf("the accounts are %+v", accounts)
	}
	matches(t, errorOf(operator.RemoveAccount(ctx, "")), "too little of the account.s id")
	matches(t, errorOf(operator.RemoveAccount(ctx, "no/such/account")), "no account has the id")
	pass := node.Store().Passes.Of(node.Store().Moves.All()[0].Move)
	rt.Must(operator.RemoveAccount(ctx, accounts[0].ID[:8]))(t)

	rt.Eventually(t, "the laptop is told", func() bool { return found(laptop.Status().Problem, "has removed this account") })
	matches(t, errorOf(pass.LastPage(ctx)), "not found")
	if left := rt.Must(operator.Accounts(ctx))(t); len(left) != 1 || left[0].ID != accounts[1].ID {
		t.Errorf("the accounts are %+v", left)
	}
	rt.Must(relayproto.Online.Call(ctx, other, protocol.Empty{}))(t)

	// No code brings it back, also after a restart, and the one that was tried is not spent.
	node.Restart()
	unused := site.Code()
	for _, code := range []string{code, unused} {
		matches(t, errorOf(laptop.Link.Join(ctx, link.JoinParams{URL: node.URL(), Code: code})), "has removed this account")
	}
	desktop.Wake()
	rt.Eventually(t, "the desktop is told", func() bool { return found(desktop.Status().Problem, "has removed this account") })
	site.Join("other", unused)
}

func TestNodesShareAnAdminTokenFromAFile(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "token")
	rt.Check(t, os.WriteFile(file, []byte("0123456789abcdef\r\n"), 0o600))
	shared := func(o *relay.Options) { o.AdminTokenFile = file }
	one, two, own := rt.Start(t, shared).Nodes[0], rt.Start(t, shared).Nodes[0], rt.Start(t).Nodes[0]
	operator := one.Operator()
	operator.Address = two.AdminAddress()
	rt.Must(operator.Invite(t.Context(), ""))(t)
	operator.Address = own.AdminAddress()
	matches(t, errorOf(operator.Accounts(t.Context())), "token")

	rt.Check(t, os.WriteFile(file, []byte("short"), 0o600))
	one.Stop()
	matches(t, errorOf(relay.Open(t.Context(), one.Options)), "the token has 5 characters, and needs 16")
}

// twin starts a second link with a machine's keys, as a copied home would.
func twin(t *testing.T, of *rt.Machine) *rt.Machine {
	t.Helper()
	m := rt.NewMachine(t, "twin")
	m.Sleep()
	for _, name := range []string{"keys.json", "account.json"} {
		data := rt.Must(os.ReadFile(filepath.Join(of.Daemon.Home, "link", name)))(t)
		rt.Check(t, os.WriteFile(filepath.Join(m.Daemon.Home, "link", name), data, 0o600))
	}
	m.Wake()
	return m
}

func TestOfTwoLinksWithOneIdentityTheNewerStays(t *testing.T) {
	t.Parallel()
	site := rt.Start(t)
	laptop, desktop := site.Pair()
	newerStays(t, laptop, desktop)
}

func newerStays(t *testing.T, source, copied *rt.Machine) {
	t.Helper()
	second := twin(t, copied)
	rt.Eventually(t, "the first link is told", func() bool {
		return found(copied.Status().Problem, "another link with this machine's keys")
	})
	second.Name = copied.Name
	source.Lands(source.Move(source.Chat("for-the-twin", 1<<10), second), second)
	if copied.Status().Connected || !second.Status().Connected {
		t.Errorf("the first link is %+v, and the second %+v", copied.Status(), second.Status())
	}
}
