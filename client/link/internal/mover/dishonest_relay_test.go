package mover_test

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"baton/client/link"
	"baton/client/link/linktest"
	"baton/client/move"
	"baton/client/trust"
	"baton/daemon/jsonrpc"
)

// pages has the target check the move, and takes a whole pass from the source.
func (p *plot) pages(m *linktest.Move, final bool) (pages []move.Page) {
	p.Helper()
	chat, err := m.Source.Describe(p.ctx)
	p.must(err)
	have, err := m.Target.Check(p.ctx, chat)
	p.must(err)
	page, err := m.Source.Open(p.ctx, move.Request{Inventory: have, Final: final})
	for pages = append(pages, page); err == nil && !page.Last; pages = append(pages, page) {
		page, err = m.Source.Read(p.ctx, page.Pass, page.Index+1)
	}
	p.must(err)
	return pages
}

func (p *plot) write(m *linktest.Move, pages []move.Page) error {
	for _, page := range pages {
		if _, err := m.Target.Write(p.ctx, page); err != nil {
			return err
		}
	}
	return nil
}

// released takes a move as far as the release, which the target has not seen.
func (p *plot) released(m *linktest.Move) []byte {
	p.Helper()
	p.must(p.write(m, p.pages(m, true)))
	release, err := m.Source.Release(p.ctx)
	p.must(err)
	return release
}

func (p *plot) expectRefusal(err error, want move.Reason) {
	p.Helper()
	if refusal, refused := errors.AsType[*move.Refusal](err); !refused || refusal.Reason != want {
		p.Fatalf("got %v, want a refusal for the reason %q", err, want)
	}
}

func strangersKey() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)) }

func TestChangedPagesAreRefused(t *testing.T) {
	for name, change := range map[string]func(pages, otherMove []move.Page){
		"a flipped bit":         func(pages, _ []move.Page) { pages[1].Data[100] ^= 1 },
		"two swapped":           func(pages, _ []move.Page) { pages[1].Data, pages[2].Data = pages[2].Data, pages[1].Data },
		"a truncated page":      func(pages, _ []move.Page) { pages[1].Data = pages[1].Data[:1000] },
		"an empty page":         func(pages, _ []move.Page) { pages[1].Data = nil },
		"a truncated pass":      func(pages, _ []move.Page) { pages[1].Last = true },
		"one in a later place":  func(pages, _ []move.Page) { pages[2].Data = pages[1].Data },
		"one of another pass":   func(pages, _ []move.Page) { pages[0].Pass = "another" },
		"those of another move": func(pages, otherMove []move.Page) { copy(pages, otherMove) },
	} {
		t.Run(name, func(t *testing.T) {
			hatch(t, func(p *plot) {
				p.fatten()
				unchanged := p.watch(p.B)
				first, m := p.order(p.A, p.B)
				otherMove := p.pages(m, true)
				_, err := p.A.Link().Cancel(p.ctx, link.CancelParams{Move: first.MoveID})
				p.must(err)
				p.expectEnd(p.A, first, p.A, move.ReasonCancelled)

				report, m := p.order(p.A, p.B)
				pages := p.pages(m, true)
				release, err := m.Source.Release(p.ctx)
				p.must(err)
				change(pages, otherMove)
				p.expectRefusal(p.write(m, pages), move.ReasonCorrupt)
				if _, err := m.Target.Finish(p.ctx, release); err == nil {
					p.Error("the target finished a pass that is not whole")
				}
				_, err = move.GiveUp(p.ctx, m.Source, m.Target, &move.Refusal{Reason: move.ReasonCorrupt})
				p.must(err)
				p.expectEnd(p.A, report, p.A, move.ReasonCorrupt)
				unchanged()
			})
		})
	}
}

func TestRepeatedPagesAreNotAppliedTwice(t *testing.T) {
	hatch(t, func(p *plot) {
		p.fatten()
		report, m := p.order(p.A, p.B)
		for _, page := range p.pages(m, true) {
			p.must(p.write(m, []move.Page{page}))
			if p.write(m, []move.Page{page}) == nil {
				p.Errorf("page %d was taken twice", page.Index)
			}
		}
		p.expectEnd(p.A, report, p.B, "")
	})
}

func TestEarlierPassCannotStandForTheReleasedOne(t *testing.T) {
	hatch(t, func(p *plot) {
		report, m := p.order(p.A, p.B)
		earlier := p.pages(m, false)
		p.say(p.A, "a prompt that the earlier pass lacks")
		release := p.released(m)
		p.must(p.write(m, earlier))
		if _, err := m.Target.Finish(p.ctx, release); err == nil {
			p.Error("the target signed a receipt for the earlier pass")
		}
		p.expectOwners()
		p.expectEnd(p.A, report, p.B, "")
		if heard := p.Heard("a prompt that the earlier pass lacks"); heard != 1 {
			p.Errorf("the later prompt ran %d times", heard)
		}
	})
}

// forgeries returns ways to fake a statement that only signer may make.
func forgeries[T trust.Statement](
	p *plot, statement T, signer *linktest.Machine, others ...*linktest.Machine,
) (fakes []trust.Signed[T]) {
	key := p.forger(signer).Key()
	stranger, changed := trust.Sign(strangersKey(), statement), trust.Sign(key, statement)
	impostor := stranger
	impostor.Signer, changed.Body = trust.KeyOf(key), changed.Body+" "
	for _, m := range others {
		fakes = append(fakes, trust.Sign(p.forger(m).Key(), statement))
	}
	return append(fakes, stranger, impostor, changed)
}

func (p *plot) encode(v any) []byte {
	data, err := json.Marshal(v)
	p.must(err)
	return data
}

func (p *plot) addMachine(name string, role trust.Role, inviter *linktest.Machine) *linktest.Machine {
	p.Helper()
	invitation, err := inviter.Link().Invite(p.ctx, role)
	p.must(err)
	m := p.Add(name)
	_, err = m.Link().Join(p.ctx, link.JoinParams{URL: linktest.URL, Code: invitation.Code, Name: name})
	p.must(err)
	return m
}

// expectIgnored checks that neither end acts on an order.
func (p *plot) expectIgnored(order trust.Signed[trust.Order], m linktest.Move) {
	p.Helper()
	m.Source.Order, m.Target.Order = &order, &order
	_, err := m.Source.Describe(p.ctx)
	p.expectRefusal(err, move.ReasonUnauthorized)
	_, err = m.Target.Check(p.ctx, move.Description{})
	if _, refused := errors.AsType[*move.Refusal](err); !refused {
		p.Errorf("the target answers %v", err)
	}
}

func TestForgedOrderStartsNothing(t *testing.T) {
	hatch(t, func(p *plot) {
		cloud := p.addMachine("cloudy", trust.Cloud, p.A)
		sourceUnchanged, targetUnchanged := p.watch(p.A), p.watch(p.B)
		genuine, err := p.forger(p.C).Order(p.chat, "a", "b", 0)
		p.must(err)
		order, err := genuine.Open()
		p.must(err)
		m, err := p.Relay.Take(genuine)
		p.must(err)
		for _, fake := range forgeries(p, order, p.C, cloud) {
			p.expectIgnored(fake, *m)
		}
		misdirected := *m
		misdirected.Source.Link, misdirected.Target.Link = p.Relay.Link(p.B), p.Relay.Link(p.C)
		p.expectIgnored(genuine, misdirected)
		sourceUnchanged()
		targetUnchanged()

		_, err = m.Run(p.ctx)
		p.must(err)
		p.expectOwners(p.B)
	})
}

func TestForgedReleaseLandsNothing(t *testing.T) {
	hatch(t, func(p *plot) {
		report, m := p.order(p.A, p.B)
		var genuine trust.Signed[trust.Release]
		p.must(json.Unmarshal(p.released(m), &genuine))
		release, err := genuine.Open()
		p.must(err)
		ofAnotherMove := release
		ofAnotherMove.ID[0]++
		for _, fake := range append(forgeries(p, release, p.A, p.B, p.C), trust.Sign(p.forger(p.A).Key(), ofAnotherMove)) {
			_, err := m.Target.Finish(p.ctx, p.encode(fake))
			p.expectRefusal(err, move.ReasonUnauthorized)
			p.expectOwners()
		}
		p.expectEnd(p.A, report, p.B, "")
	})
}

func TestForgedReceiptSettlesNothing(t *testing.T) {
	hatch(t, func(p *plot) {
		report, m := p.order(p.A, p.B)
		release := p.released(m)
		order, err := m.Order.Open()
		p.must(err)
		fakes := [][]byte{nil, release}
		for _, landed := range []bool{true, false} {
			receipt := trust.Receipt{Scope: order.Scope, Landed: landed}
			for _, fake := range forgeries(p, receipt, p.B, p.A, p.C) {
				fakes = append(fakes, p.encode(fake))
			}
			receipt.ID[0]++
			fakes = append(fakes, p.encode(trust.Sign(p.forger(p.B).Key(), receipt)))
		}
		for _, fake := range fakes {
			_, err := m.Source.Settle(p.ctx, fake)
			p.expectRefusal(err, move.ReasonUnauthorized)
		}
		result, err := m.Source.Withdraw(p.ctx, move.ReasonFailed.Refuse("the target refused, honestly"))
		time.Sleep(30 * 24 * time.Hour)
		if err != nil || result.State != move.Moving {
			p.Errorf("withdrawing a released move gives %+v, %v", result, err)
		}
		p.expectOwners()
		p.expectEnd(p.A, report, p.B, "") // and the order's expiry no longer counts (R6)
	})
}

func TestReplayedMoveDoesNothing(t *testing.T) {
	hatch(t, func(p *plot) {
		out, m := p.order(p.A, p.B)
		pages := p.pages(m, true)
		release, err := m.Source.Release(p.ctx)
		p.must(err)
		p.expectEnd(p.A, out, p.B, "")
		back, _ := p.order(p.B, p.A)
		p.expectEnd(p.B, back, p.A, "")

		for _, age := range []time.Duration{0, 40 * 24 * time.Hour} { // by then the journals have dropped the move
			time.Sleep(age)
			for _, machine := range p.Machines {
				machine.Crash(linktest.Fate{Crash: linktest.PowerCut, Down: time.Second})
			}
			time.Sleep(time.Minute)
			sourceUnchanged, targetUnchanged := p.watch(p.A), p.watch(p.B)
			result, err := m.Run(p.ctx)
			if err != nil || result.State != move.Landed {
				p.Errorf("after %v the move reads %+v, %v", age, result.State, err)
			}
			_ = p.write(m, pages) // refused or not, it must change nothing
			receipt, err := m.Target.Finish(p.ctx, release)
			p.must(err)
			_, err = m.Source.Settle(p.ctx, receipt)
			p.must(err)
			p.expectOwners(p.A)
			sourceUnchanged()
			targetUnchanged()
		}
	})
}

func TestOnlyTheSourcesClockExpiresAnOrder(t *testing.T) {
	for name, c := range map[string]struct {
		skew, heldBack time.Duration
		reason         move.Reason
	}{
		"the orderer is a day ahead":       {skew: 24 * time.Hour},
		"the orderer is 50 minutes behind": {skew: -50 * time.Minute},
		"the orderer is two hours behind":  {skew: -2 * time.Hour, reason: move.ReasonExpired},
		"the relay holds the order back":   {heldBack: 2 * time.Hour, reason: move.ReasonExpired},
	} {
		t.Run(name, func(t *testing.T) {
			hatch(t, func(p *plot) {
				order, err := p.forger(p.C).Order(p.chat, "a", "b", c.skew)
				p.must(err)
				m, err := p.Relay.Take(order)
				p.must(err)
				time.Sleep(c.heldBack)
				result, err := m.Run(p.ctx)
				if err != nil || result.Reason != c.reason {
					p.Fatalf("the move ended %s %q, %v", result.State, result.Reason, err)
				}
				if c.reason == "" {
					p.expectOwners(p.B)
				} else {
					p.expectOwners(p.A)
				}
			})
		})
	}
}

// ownAccount returns a roster that the relay has made up, with any further machines in it.
func (p *plot) ownAccount(first trust.Machine, more ...trust.Machine) (roster trust.Roster) {
	first.Key = trust.KeyOf(strangersKey())
	for _, m := range append([]trust.Machine{first}, more...) {
		var err error
		roster, err = roster.Append(trust.Sign(strangersKey(), trust.Entry{Previous: roster.Head(), Add: &m}))
		p.must(err)
	}
	return roster
}

func TestKeySwappedAtPairingJoinsNobody(t *testing.T) {
	type admit = func(trust.Application) (trust.Welcome, error)
	for name, meddle := range map[string]func(*plot, trust.Application, trust.Machine, admit) (trust.Welcome, error){
		"the applicant's": func(p *plot, a trust.Application, applicant trust.Machine, admit admit) (trust.Welcome, error) {
			a.Machine, a.Roster = trust.KeyOf(strangersKey()), p.ownAccount(applicant).Chain()
			return admit(a)
		},
		"the inviter's": func(p *plot, a trust.Application, applicant trust.Machine, admit admit) (trust.Welcome, error) {
			welcome, err := admit(a)
			inviter, _ := p.Relay.Roster().Named("a")
			welcome.Roster = p.ownAccount(inviter, applicant).Chain()
			return welcome, err
		},
	} {
		t.Run(name, func(t *testing.T) {
			hatch(t, func(p *plot) {
				p.Relay.Pairing = func(a trust.Application, admit admit) (trust.Welcome, error) {
					own, err := a.Roster.Verify()
					if err != nil {
						return trust.Welcome{}, err
					}
					return meddle(p, a, own.Machines()[0], admit)
				}
				invitation, err := p.A.Link().Invite(p.ctx, trust.Personal)
				p.must(err)
				join := link.JoinParams{URL: linktest.URL, Code: invitation.Code, Name: "d"}
				d := p.Add("d")
				if _, err := d.Link().Join(p.ctx, join); err == nil || !strings.Contains(err.Error(), trust.ErrWrongCode.Error()) {
					p.Errorf("joining gives %v", err)
				}
				status, err := d.Link().Status(p.ctx)
				if _, admitted := p.Relay.Roster().Ever(trust.KeyOf(strangersKey())); err != nil || admitted || status.Relay != "" {
					p.Errorf("the relay's key was admitted: %t; the applicant has %+v, %v", admitted, status, err)
				}
				p.Relay.Pairing = nil
				_, err = d.Link().Join(p.ctx, join) // the code is not spent
				p.must(err)
			})
		})
	}
}

func TestForkedRosterStartsNothing(t *testing.T) {
	hatch(t, func(p *plot) {
		p.Relay.KeepApart(p.B)
		_, err := p.B.Link().Remove(p.ctx, "c")
		p.must(err)
		p.addMachine("d", trust.Personal, p.A)
		p.Relay.Reunite(p.B)
		unchanged := p.watch(p.B)

		status, err := p.B.Link().Status(p.ctx)
		if err != nil || !strings.Contains(status.Problem, trust.ErrFork.Error()) {
			p.Errorf("B's status is %+v, %v", status, err)
		}
		if _, err := p.B.Link().Invite(p.ctx, trust.Personal); err == nil {
			p.Error("B still invites")
		}
		report, _ := p.order(p.A, p.B)
		p.expectEnd(p.A, report, p.A, move.ReasonUnauthorized)
		unchanged()
	})
}

// A relay can hide a removal from a machine, but only by keeping it from working
// with any machine that knows.
func TestHiddenRemovalStopsAtAnInformedMachine(t *testing.T) {
	hatch(t, func(p *plot) {
		thief := p.forger(p.C)
		p.Relay.KeepApart(p.B)
		_, err := p.A.Link().Remove(p.ctx, "c")
		p.must(err)

		steal := func(from string) (move.Result, error) {
			order, err := thief.Order(p.chat, from, map[string]string{"a": "b", "b": "a"}[from], 0)
			p.must(err)
			m, err := p.Relay.Take(order)
			p.must(err)
			return m.Run(p.ctx)
		}
		if result, err := steal("a"); err != nil || result.Reason != move.ReasonUnauthorized {
			p.Errorf("the informed machine answers %+v, %v", result, err)
		}
		report, m := p.order(p.A, p.B)
		if result, err := m.Run(p.ctx); err == nil {
			p.Errorf("the machine in the dark went along with a newer roster: %+v", result)
		}
		p.Relay.Reunite(p.B)
		p.expectEnd(p.A, report, p.B, "")
		if result, err := steal("b"); err != nil || result.Reason != move.ReasonUnauthorized {
			p.Errorf("the machine that has now heard answers %+v, %v", result, err)
		}
		p.expectOwners(p.B)
	})
}

func TestMoveReleasedToARemovedMachineNeedsForce(t *testing.T) {
	hatch(t, func(p *plot) {
		report, m := p.order(p.A, p.B)
		p.released(m)
		receipt, err := m.Target.Forget(p.ctx, nil)
		p.must(err)
		_, err = p.A.Link().Remove(p.ctx, "b")
		p.must(err)
		_, err = m.Source.Settle(p.ctx, receipt)
		p.expectRefusal(err, move.ReasonUnauthorized)
		p.expectOwners()

		report, err = p.A.Link().Cancel(p.ctx, link.CancelParams{Move: report.MoveID, Force: true})
		p.must(err)
		p.expectOwners(p.A)
		if report.Reason != move.ReasonForced || p.Heard("queued "+report.MoveID) > 0 {
			p.Errorf("the move ended for the reason %q, and its queue must be held", report.Reason)
		}
	})
}

func TestRelaySeesNothingOfTheChat(t *testing.T) {
	hatch(t, func(p *plot) {
		var mu sync.Mutex
		var seen []byte
		p.Relay.Tap(func(f jsonrpc.Frame) {
			mu.Lock()
			defer mu.Unlock()
			seen = slices.Concat(seen, f.Text, f.Page)
		})
		chat, err := p.A.Daemon().Chat(p.ctx, p.chat)
		p.must(err)
		refused, err := p.A.Link().Order(p.ctx, link.OrderParams{Chat: p.chat, To: "b", Cwd: "/no/such-folder"})
		p.must(err)
		p.say(p.A, "queued "+refused.MoveID)
		refused = p.expectEnd(p.A, refused, p.A, move.ReasonFolder)
		if !strings.Contains(refused.Error, "such-folder") {
			p.Errorf("the person is told %q", refused.Error)
		}
		report, _ := p.order(p.A, p.B)
		p.expectEnd(p.A, report, p.B, "")

		mu.Lock()
		defer mu.Unlock()
		if !bytes.Contains(seen, []byte(report.MoveID)) {
			p.Fatal("the tap has not seen the move")
		}
		for _, secret := range []string{
			p.chat, *chat.AgentSessionID, chat.Name, "heron", "queued", "project", "such-folder", "session.json",
		} {
			if bytes.Contains(seen, []byte(secret)) {
				p.Errorf("the relay saw %q", secret)
			}
		}
	})
}
