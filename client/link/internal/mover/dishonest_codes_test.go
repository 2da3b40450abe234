package mover_test

import (
	"crypto/ed25519"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"baton/client/link"
	"baton/client/link/linktest"
	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
)

func (p *plot) standingCode(role trust.Role) trust.Code {
	p.Helper()
	invitation, err := p.A.Link().InviteStanding(p.ctx, role)
	p.must(err)
	code, err := trust.ParseCode(invitation.Code)
	p.must(err)
	return code
}

// boot joins an empty disk under a name.
func (p *plot) boot(disk, name string, code trust.Code) *linktest.Machine {
	p.Helper()
	m := p.Add(disk)
	_, err := m.Link().Join(p.ctx, link.JoinParams{URL: linktest.URL, Code: code.Text(), Name: name})
	p.must(err)
	synctest.Wait()
	return m
}

func intruder(role trust.Role) *trust.Machine {
	return &trust.Machine{Name: "intruder", Role: role, Key: trust.KeyOf(strangersKey()), SealKey: make([]byte, 1216)}
}

// expectUnmoved has the relay show B a roster with one more entry, in both forms that one can have.
func (p *plot) expectUnmoved(what string, r trust.Roster, key ed25519.PrivateKey, entry trust.Entry) {
	p.Helper()
	list := func() []link.Machine {
		machines, err := p.B.Link().Machines(p.ctx)
		p.must(err)
		return machines
	}
	before := list()
	for turn, previous := range []trust.Hash{r.Tip(), r.Head()} {
		entry.Turn, entry.Previous = turn, previous
		chain := append(slices.Clone(r.Chain()), trust.Sign(key, entry))
		_, err := relayproto.RosterChanged.Call(p.ctx, p.Relay.Link(p.B), relayproto.Roster{Chain: chain})
		p.must(err)
		if after := list(); !slices.Equal(before, after) {
			p.Errorf("%s: B now has %v", what, after)
		}
	}
}

func TestNothingInTheCloudAddsAPersonalMachineOrGivesAnOrder(t *testing.T) {
	hatch(t, func(p *plot) {
		code := p.standingCode(trust.Cloud)
		vm := p.boot("vm", "vm", code)
		r, victim := p.Relay.Roster(), trust.KeyOf(p.forger(p.A).Key())
		_, genuine := p.order(p.A, p.B)
		for who, key := range map[string]ed25519.PrivateKey{"the code": code.Signer(), "its machine": p.forger(vm).Key(), "the relay": strangersKey()} {
			p.expectUnmoved(who+" adds", r, key, trust.Entry{Add: intruder(trust.Personal)})
			p.expectUnmoved(who+" removes", r, key, trust.Entry{Remove: victim})
			p.expectUnmoved(who+" renames", r, key, trust.Entry{Rename: &trust.Rename{Key: victim, Name: "other"}})

			order, err := genuine.Source.Order.Open()
			p.must(err)
			order.ID[0]++
			forged := *genuine
			forged.Source.Move, forged.Target.Move = order.ID, order.ID
			p.expectIgnored(trust.Sign(key, order), forged)
		}
		p.expectUnmoved("the machine adds its like", r, p.forger(vm).Key(), trust.Entry{Add: intruder(trust.Cloud)})
		p.expectUnmoved("the relay adds a cloud machine", r, strangersKey(), trust.Entry{Add: intruder(trust.Cloud)})
	})
}

func TestARevokedOrSpentCodeAddsNothing(t *testing.T) {
	hatch(t, func(p *plot) {
		reusable, recovery := p.standingCode(trust.Cloud), p.standingCode(trust.Personal)
		before := p.Relay.Roster()
		_, err := p.A.Link().Revoke(p.ctx, reusable.ID)
		p.must(err)
		p.boot("d", "d", recovery)
		for what, r := range map[string]trust.Roster{"now": p.Relay.Roster(), "dated back": before} {
			p.expectUnmoved("revoked, "+what, r, reusable.Signer(), trust.Entry{Add: intruder(trust.Cloud)})
			p.expectUnmoved("spent, "+what, r, recovery.Signer(), trust.Entry{Add: intruder(trust.Personal)})
		}
	})
}

func TestARelayCannotLeadAStandingCodeIntoAnotherRoster(t *testing.T) {
	hatch(t, func(p *plot) {
		d, thief := p.Add("d"), p.forger(p.C).Key()
		shared := p.Relay.Roster()
		_, err := p.A.Link().Remove(p.ctx, "c")
		p.must(err)
		code := p.standingCode(trust.Cloud)
		copied := trust.Entry{Grant: &p.Relay.Roster().Codes()[0].Grant}
		own, err := p.ownAccount(*intruder(trust.Personal)).Change(strangersKey(), copied)
		p.must(err)
		unremoved, err := shared.Change(thief, copied)
		p.must(err)
		for _, forged := range []trust.Roster{own, unremoved} {
			p.Relay.Show(d, forged)
			_, err := d.Link().Join(p.ctx, link.JoinParams{URL: linktest.URL, Code: code.Text(), Name: "d"})
			if status, _ := d.Link().Status(p.ctx); err == nil || !strings.Contains(err.Error(), "did not make this code") || status.Relay != "" {
				p.Errorf("joining gives %v, and the status %+v", err, status)
			}
		}
	})
}

func TestAMoveToAMachineThatIsThenReplacedIsGivenBack(t *testing.T) {
	hatch(t, func(p *plot) {
		code := p.standingCode(trust.Cloud)
		report, _ := p.order(p.A, p.boot("vm", "vm", code))
		p.boot("disk2", "vm", code)
		p.expectEnd(p.A, report, p.A, move.ReasonUnauthorized)
	})
}

func TestAMachineThatLeavesKeepsItsChatButNotOneThatIsReleased(t *testing.T) {
	hatch(t, func(p *plot) {
		report, m := p.order(p.A, p.B)
		p.released(m)
		if _, err := p.A.Link().Leave(p.ctx); err == nil || !strings.Contains(err.Error(), "--force") {
			p.Fatalf("leaving gives %v", err)
		}
		p.expectEnd(p.A, report, p.B, "")

		report, _ = p.order(p.B, p.C)
		_, err := p.B.Link().Leave(p.ctx)
		p.must(err)
		time.Sleep(time.Minute)
		p.expectOwners(p.B)
		if heard := p.Heard("queued " + report.MoveID); heard != 1 {
			p.Errorf("the queued prompt ran %d times", heard)
		}
	})
}
