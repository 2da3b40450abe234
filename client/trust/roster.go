package trust

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A Role says what a machine may do.
type Role string

// The roles.
const (
	Personal Role = "personal" // may invite, remove, order moves and attach
	Cloud    Role = "cloud"    // only obeys orders
)

// A Machine is a member of an account.
type Machine struct {
	Name    string `json:"name"`
	Role    Role   `json:"role"`
	Key     Key    `json:"key"`
	SealKey []byte `json:"sealKey"` // HPKE, ML-KEM-768 with X25519
}

const sealKeySize = 1216

// Words that stand for a machine on the command line. A machine that is called
// "cloud" takes that word for itself.
const (
	Here     = "here"
	AnyCloud = "cloud"
)

var machineName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

func checkName(name string) error {
	switch {
	case !machineName.MatchString(name):
		return fmt.Errorf("%q cannot name a machine: use 1 to 63 letters, digits, dots, dashes or underscores, and start with a letter or digit", name)
	case strings.EqualFold(name, Here):
		return fmt.Errorf("%q cannot name a machine, because `--to here` means the one you are at: choose another name", name)
	}
	return nil
}

// An Entry changes a roster: it adds a machine or removes one.
type Entry struct {
	Previous Hash     `json:"previous,omitzero"`
	Add      *Machine `json:"add,omitempty"`
	Remove   Key      `json:"remove,omitzero"`
}

// Context implements [Statement].
func (Entry) Context() string { return "baton.roster-entry.v1" }

// A Chain is a roster as it is stored and sent, not yet verified.
type Chain []Signed[Entry]

// MaxEntries bounds a roster, so that it fits in one message.
const MaxEntries = 400

// ErrFork means that two rosters of one account tell different histories.
var ErrFork = errors.New("the roster has forked")

// A Roster is the verified history of an account. It never changes. The zero
// Roster has no account, and takes a personal machine that adds itself.
type Roster struct {
	chain   Chain
	heads   []Hash
	members []Machine
	removed []Machine
	changes []string
}

// Verify checks every entry of c.
func (c Chain) Verify() (Roster, error) {
	if len(c) == 0 {
		return Roster{}, errors.New("the roster is empty")
	}
	return Roster{}.Merge(c)
}

// Merge returns the longer of r and c, if it extends the other.
func (r Roster) Merge(c Chain) (Roster, error) {
	merged := r
	for i, entry := range c {
		var err error
		if i >= len(r.heads) {
			merged, err = merged.Append(entry)
		} else if hashOf(entry) != r.heads[i] {
			err = r.diverges(c[:i+1])
		}
		if err != nil {
			return r, err
		}
	}
	return merged, nil
}

// diverges explains a chain whose last entry is not ours. Only one that
// verifies is a fork: anybody can make up one that does not.
func (r Roster) diverges(c Chain) error {
	other, err := c.Verify()
	switch {
	case err != nil:
		return err
	case other.Account() != r.Account():
		return errors.New("the roster is of another account")
	}
	return fmt.Errorf("%w: change %d is %q here and %q elsewhere", ErrFork, len(c), r.changes[len(c)-1], other.changes[len(c)-1])
}

func hashOf(entry Signed[Entry]) Hash {
	return sha256.Sum256(append(entry.Signer[:], entry.message()...))
}

// Append returns r with one more entry.
func (r Roster) Append(signed Signed[Entry]) (Roster, error) {
	entry, err := signed.Open()
	if err != nil {
		return r, err
	}
	signer, _ := r.Machine(signed.Signer)
	if len(r.chain) == 0 && entry.Add != nil && entry.Add.Key == signed.Signer {
		signer = *entry.Add
	}
	next := r
	switch {
	case len(r.chain) == MaxEntries:
		err = fmt.Errorf("the roster has reached its limit of %d changes: open a new account", MaxEntries)
	case entry.Previous != r.Head():
		err = errors.New("a roster entry is out of place")
	case signer.Role != Personal:
		err = errors.New("only a personal machine of the account can change its roster")
	case entry.Add != nil && entry.Remove == Key{}:
		err = next.add(*entry.Add, signer)
	case entry.Add == nil:
		err = next.remove(entry.Remove, signer)
	default:
		err = errors.New("a roster entry both adds and removes")
	}
	if err != nil {
		return r, err
	}
	next.chain = grow(r.chain, signed)
	next.heads = grow(r.heads, hashOf(signed))
	return next, nil
}

// grow appends without touching an array that an earlier Roster shares.
func grow[S ~[]E, E any](s S, e E) S { return append(slices.Clip(s), e) }

func (r *Roster) add(m Machine, by Machine) error {
	if err := checkName(m.Name); err != nil {
		return err
	}
	if _, taken := r.Named(m.Name); taken {
		return fmt.Errorf("the account already has a machine called %q: join with another --name", m.Name)
	}
	if _, known := r.Ever(m.Key); known {
		return errors.New("the account has had a machine with this key")
	}
	if m.Role != Personal && m.Role != Cloud || len(m.SealKey) != sealKeySize {
		return fmt.Errorf("machine %q has an unknown role or kind of key", m.Name)
	}
	r.members = grow(r.members, m)
	r.changes = grow(r.changes, fmt.Sprintf("%s added the %s machine %s", by.Name, m.Role, m.Name))
	return nil
}

func (r *Roster) remove(key Key, by Machine) error {
	gone, ok := r.Machine(key)
	if !ok {
		return errors.New("a roster entry removes a machine that is not in it")
	}
	r.members = slices.DeleteFunc(slices.Clone(r.members), func(m Machine) bool { return m.Key == key })
	if !slices.ContainsFunc(r.members, func(m Machine) bool { return m.Role == Personal }) {
		return fmt.Errorf("%s is the last personal machine of the account: invite another before you remove it", gone.Name)
	}
	r.removed = grow(r.removed, gone)
	r.changes = grow(r.changes, fmt.Sprintf("%s removed the machine %s", by.Name, gone.Name))
	return nil
}

// Chain returns the entries, for storing or sending.
func (r Roster) Chain() Chain { return r.chain }

// Len is the number of entries.
func (r Roster) Len() int { return len(r.chain) }

// Changes describes each entry in words.
func (r Roster) Changes() []string { return r.changes }

// Account identifies the account: it is the hash of the first entry.
func (r Roster) Account() Hash {
	if len(r.heads) == 0 {
		return Hash{}
	}
	return r.heads[0]
}

// Head is the hash of the latest entry.
func (r Roster) Head() Hash {
	if len(r.heads) == 0 {
		return Hash{}
	}
	return r.heads[len(r.heads)-1]
}

// Knows reports whether head is the hash of one of the entries.
func (r Roster) Knows(head Hash) bool { return slices.Contains(r.heads, head) }

// Machines lists the members in the order in which they joined.
func (r Roster) Machines() []Machine { return r.members }

// Machine finds a member by key.
func (r Roster) Machine(key Key) (Machine, bool) {
	return find(r.members, func(m Machine) bool { return m.Key == key })
}

// Ever finds a machine by key, whether it is a member or was removed.
func (r Roster) Ever(key Key) (Machine, bool) {
	return find(slices.Concat(r.members, r.removed), func(m Machine) bool { return m.Key == key })
}

// Named finds a member by name, in any case.
func (r Roster) Named(name string) (Machine, bool) {
	return find(r.members, func(m Machine) bool { return strings.EqualFold(m.Name, name) })
}

func find(machines []Machine, match func(Machine) bool) (Machine, bool) {
	if i := slices.IndexFunc(machines, match); i >= 0 {
		return machines[i], true
	}
	return Machine{}, false
}
