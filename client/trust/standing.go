package trust

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Grant puts the key of a standing code in the roster. That key can add any
// number of cloud machines, or one personal machine, and do nothing else.
type Grant struct {
	ID   string `json:"id"`
	Key  Key    `json:"key"`
	Role Role   `json:"role"`
	Made int64  `json:"made"` // Unix seconds
	// Proof ties the code's secret to the roster before the grant. Without it, a
	// removed machine could show a newcomer a history in which it made the code.
	Proof Hash `json:"proof"`
}

// A StandingCode is what a roster knows of one.
type StandingCode struct {
	Grant
	Maker Key
	Ended string // why it adds nothing any more

	previous Hash
}

// Kind is "reusable" or "recovery".
func (g Grant) Kind() string {
	if g.Role == Cloud {
		return "reusable"
	}
	return "recovery"
}

func (g Grant) String() string { return g.Kind() + " code " + g.ID }

func (c StandingCode) errEnded() error {
	return fmt.Errorf("the %s %s: get a new code with `baton invite`", c, c.Ended)
}

// Standing reports whether c works with no inviter online.
func (c Code) Standing() bool { return c.Account != Hash{} }

// Signer is the private key of a standing code.
func (c Code) Signer() ed25519.PrivateKey {
	seed := c.derive("baton.standing-key.v1", c.Account)
	return ed25519.NewKeyFromSeed(seed[:])
}

const grantContext = "baton.standing-grant.v1"

// Grant makes the entry by which a standing code follows r.
func (c Code) Grant(r Roster, role Role, now time.Time) Entry {
	return Entry{Grant: &Grant{ID: c.ID, Key: KeyOf(c.Signer()), Role: role, Made: now.Unix(), Proof: c.derive(grantContext, r.Tip(), role)}}
}

// In finds a standing code in a roster from anywhere, and verifies that this is the roster that it was made for.
func (c Code) In(r Roster) (StandingCode, error) {
	code, ok := r.Code(KeyOf(c.Signer()))
	if !ok || r.Account() != c.Account || code.Proof != c.derive(grantContext, code.previous, code.Role) {
		return code, errors.New("the relay shows an account that did not make this code, so nothing was joined")
	}
	return code, nil
}

// Enrol returns r with m added by a standing code, in the role that the code was made for.
func (c Code) Enrol(r Roster, m Machine) (Roster, error) {
	code, err := c.In(r)
	if err != nil {
		return r, err
	}
	if m.Role = code.Role; m.Role == Personal {
		return r.Change(c.Signer(), Entry{Add: &m})
	}
	last, _ := find(r.recent(), func(use change) bool { return use.name == strings.ToLower(m.Name) })
	return r.Append(Sign(c.Signer(), Entry{Previous: r.Head(), Turn: last.turn + 1, Add: &m}))
}

// Codes lists the standing codes that still work, oldest first.
func (r Roster) Codes() []StandingCode {
	return slices.DeleteFunc(slices.Clone(r.codes), func(c StandingCode) bool { return c.Ended != "" })
}

// Code finds a standing code by key, even if it has ended.
func (r Roster) Code(key Key) (StandingCode, bool) {
	return find(r.codes, func(c StandingCode) bool { return c.Key == key })
}

// Reusable reports whether a cloud machine can join, or replace one, with nobody online.
func (r Roster) Reusable() bool {
	return slices.ContainsFunc(r.Codes(), func(c StandingCode) bool { return c.Role == Cloud })
}

// AddedBy lists the members that a reusable code added.
func (r Roster) AddedBy(code Key) (machines []Machine) {
	for i, use := range r.changes {
		if m, member := r.Machine(use.machine); member && r.chain[i].Signer == code {
			machines = append(machines, m)
		}
	}
	return machines
}

func (r *Roster) grant(g Grant, by Machine, previous Hash) (string, error) {
	if !ValidCodeID(g.ID) || g.Role != Personal && g.Role != Cloud {
		return "", errors.New("a standing code has an unknown role or kind of id")
	}
	if r.HasHad(g.Key) || slices.ContainsFunc(r.codes, func(c StandingCode) bool { return c.ID == g.ID }) {
		return "", errors.New("by chance another code starts the same way: run the command again")
	}
	r.codes = grow(r.codes, StandingCode{Grant: g, Maker: by.Key, previous: previous})
	return fmt.Sprintf("%s made the %s", by.Name, g), nil
}

func (r *Roster) revoke(key Key, by Machine) (string, error) {
	ended := r.end(func(c StandingCode) bool { return c.Key == key }, "was revoked")
	if len(ended) == 0 {
		return "", errors.New("a roster entry revokes a code that is not in it")
	}
	return fmt.Sprintf("%s revoked the %s", by.Name, ended[0]), nil
}

// end ends the codes that match, and names them.
func (r *Roster) end(match func(StandingCode) bool, why string) (ended []string) {
	r.codes = slices.Clone(r.codes)
	for i, code := range r.codes {
		if code.Ended == "" && match(code) {
			r.codes[i].Ended, ended = why, append(ended, code.String())
		}
	}
	return ended
}

const (
	// maxTurn keeps the sum of all turns within an int of 32 bits.
	maxTurn = 1 << 22
	// spareEntries are closed to reusable codes, so that a leaked one can always be revoked.
	spareEntries = 100
)

// reuse returns r after a use of a reusable code, which replaces a cloud machine of
// the same name. Of two uses for one name the later turn wins, in whichever order they come.
func (r Roster) reuse(code StandingCode, entry Entry, signed Signed[Entry], use change) (_ Roster, err error) {
	if entry.Previous != r.Head() || entry.Turn < 1 || entry.Turn > maxTurn {
		return r, errOutOfPlace
	}
	use.turn, use.name, use.machine = entry.Turn, strings.ToLower(entry.Add.Name), entry.Add.Key
	next := r
	if old, taken := r.Named(use.name); taken && old.Role == Cloud {
		next.members, use.replaced = without(r.members, r.index(old.Key)), true
		if i := slices.IndexFunc(r.recent(), func(c change) bool { return c.name == use.name }); i < 0 {
			next.removed = grow(r.removed, old)
		} else if last := r.recent()[i]; cmp.Or(cmp.Compare(use.turn, last.turn), bytes.Compare(use.hash[:], last.hash[:])) > 0 {
			next.chain, next.changes = without(r.chain, r.fixed()+i), without(r.changes, r.fixed()+i)
		} else {
			return r, nil
		}
	}
	if len(next.chain) >= MaxEntries-spareEntries {
		return r, fmt.Errorf("the roster has %d changes, and a reusable code adds to one of fewer than %d: use a code from `baton invite --cloud`",
			len(r.chain), MaxEntries-spareEntries)
	}
	if use.text, err = next.add(*entry.Add, "the "+code.String()); err != nil {
		return r, err
	}
	next.chain, next.changes = grow(next.chain, signed), grow(next.changes, use)
	return next, nil
}

// uses counts the uses of reusable codes since the head, forgotten ones too.
func (r Roster) uses() (n int) {
	for _, use := range r.recent() {
		n += use.turn
	}
	return n
}
