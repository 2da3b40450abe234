package trust

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// grant returns r with a standing code that m made.
func (m member) grant(r Roster, role Role) (Roster, Code) {
	code := NewCode()
	code.Account = r.Account()
	return must(m.change(r, code.Grant(r, role, time.Now()))), code
}

// disk is the nth machine that boots under a name.
func disk(name string, n int) member {
	m := newMember(fmt.Sprint(n, "/", name), Cloud)
	m.Name = name
	return m
}

func memberNames(r Roster) (names []string) {
	for _, m := range r.Machines() {
		names = append(names, m.Name)
	}
	return names
}

func TestAStandingCodeOnlyAddsItsRole(t *testing.T) {
	r, reusable := laptop.grant(account(laptop, vm), Cloud)
	r, recovery := laptop.grant(r, Personal)
	cloud, box := KeyOf(reusable.Signer()), disk("box", 1)
	_, other := laptop.grant(r, Personal)
	for _, code := range []Code{reusable, recovery} {
		wrong := map[Code]*Machine{reusable: &stranger.Machine, recovery: &box.Machine}[code]
		for what, entry := range map[string]Entry{
			"adds the other role": {Add: wrong},
			"removes":             {Remove: vm.Key},
			"renames":             {Rename: &Rename{vm.Key, "x"}},
			"makes a code":        other.Grant(r, Personal, time.Now()),
			"revokes":             {Revoke: cloud},
		} {
			entry.Turn = 1
			_, err := r.Change(code.Signer(), entry)
			wantError(t, what, err, "can only add a")
		}
		m := Move{Account: r.Account(), Source: laptop.Key, Target: vm.Key}
		order := Sign(code.Signer(), Order{Scope: r.Scope(m)})
		_, err := r.Order(order)
		wantError(t, "an order", err, "not in the account")
		_, err = r.PastOrder(order)
		wantError(t, "a past order", err, "not from a personal machine")
	}
	_, err := reusable.Enrol(r, disk("Laptop", 1).Machine)
	wantError(t, "replacing a personal machine", err, "already has a machine")
	_, err = recovery.Enrol(r, disk("vm", 1).Machine)
	wantError(t, "a recovery code replaces", err, "already has a machine")
	_, err = vm.change(r, other.Grant(r, Cloud, time.Now()))
	wantError(t, "a cloud machine makes a code", err, "only a personal machine")
}

func TestACodeThatHasEndedAddsNothing(t *testing.T) {
	r, reusable := laptop.grant(account(laptop, desktop), Cloud)
	r, recovery := laptop.grant(r, Personal)
	for want, tc := range map[string]struct {
		code  Code
		after Roster
	}{
		"was revoked":              {reusable, must(desktop.change(r, Entry{Revoke: KeyOf(reusable.Signer())}))},
		"has been used":            {recovery, must(recovery.Enrol(r, newMember("new", Personal).Machine))},
		"that made it was removed": {recovery, must(desktop.change(r, Entry{Remove: laptop.Key}))},
	} {
		_, err := tc.code.Enrol(tc.after, stranger.Machine)
		wantError(t, "a use", err, want)

		// Nor does a use that is dated back, with or without the entry that ended the code.
		early := must(tc.code.Enrol(r, stranger.Machine)).Chain()
		for _, chain := range []Chain{early, append(slices.Clone(early), tc.after.Chain()[r.Len():]...)} {
			if merged, _ := tc.after.Merge(chain); merged.Tip() != tc.after.Tip() {
				t.Errorf("%s: it added %v", want, memberNames(merged))
			}
		}
	}
}

func TestANewcomerTakesOnlyTheRosterThatMadeItsCode(t *testing.T) {
	shared := account(laptop, desktop)
	r, code := laptop.grant(must(laptop.change(shared, Entry{Remove: desktop.Key})), Cloud)
	copied := Entry{Grant: &r.Codes()[0].Grant}
	for what, forged := range map[string]Roster{
		"another account":                  must(stranger.change(account(stranger), copied)),
		"the history of a removed machine": must(desktop.change(shared, copied)),
		"the account before the code":      shared,
	} {
		_, err := code.Enrol(forged, vm.Machine)
		wantError(t, what, err, "did not make this code")
	}
	if again, err := ParseCode(code.Text()); again != code || err != nil {
		t.Errorf("the code reads back as %v, %v", again, err)
	}
}

func TestYearsOfDailyReplacementsTakeNoRoom(t *testing.T) {
	t.Parallel()
	const days = 3 * 365
	start, code := laptop.grant(account(laptop, vm), Cloud)
	r := start
	for day := range days {
		r = must(code.Enrol(r, disk("vm", day).Machine))
	}
	if stored, _ := json.Marshal(r.Chain()); r.Len() != start.Len()+1 || len(stored) > 8<<10 {
		t.Errorf("the roster has %d entries in %d bytes", r.Len(), len(stored))
	}
	slept := must(start.Merge(r.Chain()))
	if now, _ := slept.Named("vm"); now.Key != disk("vm", days-1).Key {
		t.Error("a machine that slept throughout does not have the latest")
	}
	want := fmt.Sprintf("the reusable code %s added the cloud machine vm %d times, each in place of the one before", code.ID, days)
	if news := slept.Since(start.Mark()); !slices.Equal(news, []string{want}) {
		t.Errorf("it is told %q", news)
	}
}

func TestALeakedCodeCannotFillTheRoster(t *testing.T) {
	t.Parallel()
	r, code := laptop.grant(account(laptop), Cloud)
	var err error
	for n := 0; err == nil; n++ {
		r, err = code.Enrol(r, disk(fmt.Sprint("m", n), 0).Machine)
	}
	wantError(t, "the last use", err, "a reusable code adds to one of fewer than")
	if _, err := laptop.change(r, Entry{Revoke: KeyOf(code.Signer())}); err != nil {
		t.Error(err)
	}
}

// Copies of a roster take uses apart and meet in any order. They must end alike,
// and each must announce every machine that it ever took as a member.
func TestCopiesOfARosterConverge(t *testing.T) {
	t.Parallel()
	for seed := range uint64(8) {
		random := rand.New(rand.NewPCG(seed, 0))
		start, code := laptop.grant(account(laptop, vm), Cloud)
		copies := []Roster{start, start, start}
		set := func(i int, next Roster) {
			if told, changed := next.Since(copies[i].Mark()), next.Tip() != copies[i].Tip(); changed != (len(told) > 0) {
				t.Fatalf("seed %d: changed is %t, and the news are %q", seed, changed, told)
			}
			copies[i] = next
		}
		for step := range 25 {
			switch i := random.IntN(3); random.IntN(5) {
			case 0: // only one copy is the laptop's
				set(0, must(laptop.change(copies[0], Entry{Rename: &Rename{laptop.Key, fmt.Sprint("laptop", step)}})))
			case 1, 2:
				set(i, must(code.Enrol(copies[i], disk([]string{"vm", "VM", "box"}[random.IntN(3)], step).Machine)))
			default:
				set(i, must(copies[i].Merge(copies[random.IntN(3)].Chain())))
			}
		}
		for _, i := range []int{1, 2, 0, 1} {
			set(i, must(copies[i].Merge(copies[(i+2)%3].Chain())))
		}
		for _, r := range copies {
			if loaded := must(r.Chain().Verify()); loaded.Tip() != copies[0].Tip() || !slices.Equal(memberNames(loaded), memberNames(r)) {
				t.Fatalf("seed %d: one has %v, and another %v", seed, memberNames(loaded), memberNames(copies[0]))
			}
		}
	}
}

func TestAStatementWaitsForTheUsesThatItsSignerKnows(t *testing.T) {
	r, code := laptop.grant(account(laptop), Cloud)
	first, second := disk("vm", 1), disk("vm", 2)
	old := must(code.Enrol(r, first.Machine))
	now := must(code.Enrol(old, second.Machine))
	m := Move{Account: r.Account(), Source: laptop.Key, Target: second.Key}
	if _, err := old.Order(Sign(laptop.private, Order{Scope: now.Scope(m)})); !errors.Is(err, ErrBehind) {
		t.Errorf("an order for the new machine: %v", err)
	}
	m.Target = first.Key
	_, err := Said(now, first.Key, m, Sign(first.private, Receipt{Scope: old.Scope(m)}))
	wantError(t, "the word of the replaced one", err, "not in the account")
}
