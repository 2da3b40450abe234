package trust

import (
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"
)

type member struct {
	Machine
	private ed25519.PrivateKey
}

func newMember(name string, role Role) member {
	private := ed25519.NewKeyFromSeed(bytes.Repeat([]byte(name), ed25519.SeedSize)[:ed25519.SeedSize])
	return member{Machine{Name: name, Role: role, Key: KeyOf(private), SealKey: make([]byte, sealKeySize)}, private}
}

var (
	laptop   = newMember("laptop", Personal)
	desktop  = newMember("desktop", Personal)
	vm       = newMember("vm", Cloud)
	stranger = newMember("stranger", Personal)
)

func (m member) change(r Roster, e Entry) (Roster, error) {
	return r.Change(m.private, e)
}

func must(r Roster, err error) Roster {
	if err != nil {
		panic(err)
	}
	return r
}

func account(founder member, others ...member) Roster {
	r := must(founder.change(Roster{}, Entry{Add: &founder.Machine}))
	for _, m := range others {
		r = must(founder.change(r, Entry{Add: &m.Machine}))
	}
	return r
}

func wantError(t *testing.T, what string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s: got %v, want %q", what, err, want)
	}
}

func TestRosterRefuses(t *testing.T) {
	r := must(laptop.change(account(laptop, desktop, vm), Entry{Remove: desktop.Key}))
	renamed := func(name string) *Machine {
		m := stranger.Machine
		m.Name = name
		return &m
	}
	for what, tc := range map[string]struct {
		by    member
		entry Entry
		want  string
	}{
		"a stranger adds itself":        {stranger, Entry{Add: &stranger.Machine}, "only a personal machine"},
		"a cloud machine invites":       {vm, Entry{Add: &stranger.Machine}, "only a personal machine"},
		"a removed machine invites":     {desktop, Entry{Add: &stranger.Machine}, "only a personal machine"},
		"a removed key returns":         {laptop, Entry{Add: &desktop.Machine}, "has had a machine with this key"},
		"a name in another case":        {laptop, Entry{Add: renamed("VM")}, "already has a machine"},
		"a name with an escape":         {laptop, Entry{Add: renamed("a\x1b[2J")}, "cannot name a machine"},
		"a reserved name":               {laptop, Entry{Add: renamed("Here")}, "--to here"},
		"the last personal machine":     {laptop, Entry{Remove: laptop.Key}, "last personal machine"},
		"an unknown machine is removed": {laptop, Entry{Remove: stranger.Key}, "not in it"},
		"two changes in one":            {laptop, Entry{Add: &stranger.Machine, Remove: vm.Key}, "exactly one change"},
	} {
		_, err := tc.by.change(r, tc.entry)
		wantError(t, what, err, tc.want)
	}
	_, err := r.Append(r.Chain()[1])
	wantError(t, "a replayed entry", err, "out of place")
}

func TestMergeTakesOnlyAnExtension(t *testing.T) {
	base := account(laptop, desktop)
	longer := must(laptop.change(base, Entry{Add: &vm.Machine}))
	if merged := must(base.Merge(longer.Chain())); merged.Head() != longer.Head() {
		t.Error("an extension was not taken")
	}
	if merged := must(longer.Merge(base.Chain())); merged.Head() != longer.Head() {
		t.Error("a prefix rolled the roster back")
	}

	forked := must(desktop.change(base, Entry{Remove: laptop.Key}))
	if merged, err := longer.Merge(forked.Chain()); !errors.Is(err, ErrFork) || merged.Head() != longer.Head() {
		t.Errorf("a fork gave %v", err)
	}
	// Nobody outside the account can make it look forked.
	madeUp := append(slices.Clone(base.Chain()), Sign(stranger.private, Entry{Previous: base.Head(), Add: &stranger.Machine}))
	for _, chain := range []Chain{madeUp, account(stranger).Chain()} {
		if _, err := longer.Merge(chain); err == nil || errors.Is(err, ErrFork) {
			t.Errorf("a made-up chain gave %v", err)
		}
	}
}

func TestStatementsCountOnlyForTheirMove(t *testing.T) {
	r := account(laptop, desktop, vm)
	m := Move{Account: r.Account(), ID: uuid.New(), Source: laptop.Key, Target: vm.Key}
	order := Sign(desktop.private, Order{Scope: r.Scope(m)})
	if _, err := r.Order(order); err != nil {
		t.Fatal(err)
	}
	_, err := r.Order(Sign(vm.private, Order{Scope: r.Scope(m)}))
	wantError(t, "an order from the cloud", err, "cannot order")

	after := must(laptop.change(r, Entry{Remove: desktop.Key}))
	_, err = after.Order(order)
	wantError(t, "an order from a removed machine", err, "desktop was removed")
	if _, err := after.PastOrder(order); err != nil {
		t.Errorf("its move cannot be ended: %v", err)
	}

	receipt := Sign(vm.private, Receipt{Scope: r.Scope(m)})
	if _, err := Said(after, vm.Key, m, receipt); err != nil {
		t.Errorf("a receipt on an older roster: %v", err)
	}
	if _, err := Said(r, vm.Key, m, Sign(vm.private, Receipt{Scope: after.Scope(m)})); !errors.Is(err, ErrBehind) {
		t.Errorf("a receipt on a newer roster: %v", err)
	}
	other, flipped := m, receipt
	other.ID, flipped.Body = uuid.New(), strings.Replace(receipt.Body, `"landed":false`, `"landed":true`, 1)
	_, err = Said(r, vm.Key, other, receipt)
	wantError(t, "a receipt for another move", err, "another move")
	_, err = Said(r, laptop.Key, m, receipt)
	wantError(t, "a receipt from the wrong end", err, "wrong machine")
	_, err = Said(r, vm.Key, m, flipped)
	wantError(t, "a changed receipt", err, "bad signature")
	_, err = Said(r, vm.Key, m, Signed[Release](receipt))
	wantError(t, "a receipt as a release", err, "bad signature")
}

func TestCodeAsPeopleTypeIt(t *testing.T) {
	want := Code{ID: "01ABC", Secret: "DEFGHJKMNPQRSTVWXYZ1"}
	for _, typed := range []string{
		want.Text(),
		"01abc defgh jkmnp qrstv wxyz1",
		"\ufeff OlABC\u2013DEFGH\u00a0JKMNP-QRSTV-WXYZI\r\n",
		`"01ABCDEFGHJKMNPQRSTVWXYZ1".`,
	} {
		if got, err := ParseCode(typed); got != want || err != nil {
			t.Errorf("ParseCode(%q) = %v, %v", typed, got, err)
		}
	}
	_, err := ParseCode(want.Text() + "2")
	wantError(t, "a long code", err, "this one has 26")
	_, err = ParseCode(strings.Replace(want.Text(), "V", "U", 1))
	wantError(t, "a U", err, "no 'U'")
}

func TestPairingAuthenticatesBothSides(t *testing.T) {
	code := NewCode()
	application := code.Apply(desktop.Key, account(desktop))
	if _, err := code.Applicant(application); err != nil {
		t.Fatal(err)
	}
	swapped := application
	swapped.Machine, swapped.Roster = stranger.Key, account(stranger).Chain()
	if _, err := code.Applicant(swapped); !errors.Is(err, ErrWrongCode) {
		t.Errorf("a swapped applicant: %v", err)
	}

	welcome := code.Welcome(desktop.Key, account(laptop, desktop))
	if _, err := code.Welcomed(desktop.Key, welcome); err != nil {
		t.Fatal(err)
	}
	for what, forged := range map[string]Welcome{
		"another account":         {Roster: account(stranger, desktop).Chain(), Proof: welcome.Proof},
		"the application, echoed": {Roster: application.Roster, Proof: application.Proof},
	} {
		if _, err := code.Welcomed(desktop.Key, forged); !errors.Is(err, ErrWrongCode) {
			t.Errorf("%s: %v", what, err)
		}
	}
}

func FuzzParseCode(f *testing.F) {
	f.Add("01abc defgh jkmnp qrstv wxyz1")
	f.Fuzz(func(t *testing.T, typed string) {
		code, err := ParseCode(typed)
		if err != nil {
			return
		}
		if again, err := ParseCode(code.Text()); again != code || err != nil || !ValidCodeID(code.ID) {
			t.Fatalf("%q reads as %v, and that as %v, %v", typed, code, again, err)
		}
	})
}

func FuzzChain(f *testing.F) {
	genuine := account(laptop, desktop, vm)
	seed, _ := json.Marshal(genuine.Chain())
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		var chain Chain
		if json.Unmarshal(data, &chain) != nil {
			return
		}
		if merged, _ := genuine.Merge(chain); merged.Head() != genuine.Head() {
			t.Fatalf("%s changed the roster", data)
		}
	})
}
