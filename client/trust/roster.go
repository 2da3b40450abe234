package trust

import (
	"bytes"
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

// IsName reports whether text has the form of a machine's name.
func IsName(text string) bool { return machineName.MatchString(text) }

func checkName(name string) error {
	switch {
	case !IsName(name):
		return fmt.Errorf("%q cannot name a machine: use 1 to 63 letters, digits, dots, dashes or underscores, and start with a letter or digit", name)
	case strings.EqualFold(name, Here):
		return fmt.Errorf("%q cannot name a machine, because `--to here` means the one you are at: choose another name", name)
	}
	return nil
}

// A Chain is a roster as it is stored and sent, not yet verified.
type Chain []Signed[Entry]

// MaxEntries bounds a roster, so that it fits in one message.
const MaxEntries = 400

// ErrFork means that two rosters of one account tell different histories.
var ErrFork = errors.New("the roster has forked")

// A Roster is the verified history of an account. It never changes. The zero
// Roster has no account, and takes a personal machine that adds itself.
//
// Its entries form a chain, and last for good. The exception is the uses of reusable
// codes since the latest lasting entry. Only the newest for each name is kept, so
// replacing a machine every day takes no room. The next lasting entry fixes them.
type Roster struct {
	chain   Chain
	changes []change // one for each entry of chain
	heads   []Hash   // of the lasting entries
	members []Machine
	removed []Machine
	codes   []StandingCode // also those that have ended
}

// Verify checks every entry of c.
func (c Chain) Verify() (r Roster, err error) {
	if len(c) == 0 {
		return r, errors.New("the roster is empty")
	}
	return r.appendAll(c)
}

func (r Roster) appendAll(c Chain) (next Roster, err error) {
	next = r
	for _, entry := range c {
		if next, err = next.Append(entry); err != nil {
			return r, err
		}
	}
	return next, nil
}

// Merge returns whichever of r and c has more lasting entries, if it extends the
// other. So no use of a code can stand in the way of revoking it. If they have the
// same, the result has the uses of both.
func (r Roster) Merge(c Chain) (Roster, error) {
	if len(c) <= len(r.chain) && c.Equal(r.chain[:len(c)]) {
		return r, nil
	}
	other, err := c.Verify() // anybody can make up a fork that does not verify
	switch {
	case err != nil:
		return r, err
	case other.Head() == r.Head():
		return r.appendAll(other.chain[other.fixed():])
	case r.Len() == 0 || other.Knows(r.Head()):
		return other, nil
	case r.Knows(other.Head()):
		return r, nil
	case other.Account() != r.Account():
		return r, errors.New("the roster is of another account")
	}
	same := 0
	for r.heads[same] == other.heads[same] {
		same++
	}
	return r, fmt.Errorf("%w: change %d is %q here and %q elsewhere", ErrFork, same+1, r.describe(r.heads[same]), other.describe(other.heads[same]))
}

// Equal reports whether c and other have the same entries in the same order.
func (c Chain) Equal(other Chain) bool { return slices.EqualFunc(c, other, Signed[Entry].Equal) }

// Chain returns the entries, for storing or sending.
func (r Roster) Chain() Chain { return r.chain }

// Len is the number of entries. A roster can change and keep its Len, but not its [Roster.Tip].
func (r Roster) Len() int { return len(r.chain) }

// Account identifies the account: it is the hash of the first entry.
func (r Roster) Account() Hash {
	if len(r.heads) == 0 {
		return Hash{}
	}
	return r.heads[0]
}

// Head is the hash of the latest lasting entry.
func (r Roster) Head() Hash {
	if len(r.heads) == 0 {
		return Hash{}
	}
	return r.heads[len(r.heads)-1]
}

// Tip is a hash of the whole roster: its head, and the uses since in any order.
func (r Roster) Tip() Hash {
	if len(r.recent()) == 0 {
		return r.Head()
	}
	var hashes [][]byte
	for _, use := range r.recent() {
		hashes = append(hashes, use.hash[:])
	}
	slices.SortFunc(hashes, bytes.Compare)
	return sha256.Sum256(bytes.Join(hashes, nil)) // each of them names the head
}

// fixed counts the entries up to the head.
func (r Roster) fixed() int {
	n := len(r.changes)
	for n > 0 && r.changes[n-1].turn > 0 {
		n--
	}
	return n
}

// recent returns the uses of reusable codes since the head.
func (r Roster) recent() []change { return r.changes[r.fixed():] }

// Knows reports whether head is the hash of a lasting entry.
func (r Roster) Knows(head Hash) bool { return slices.Contains(r.heads, head) }

// Machines lists the members in the order in which they joined.
func (r Roster) Machines() []Machine { return r.members }

// Machine finds a member by key.
func (r Roster) Machine(key Key) (Machine, bool) {
	return find(r.members, func(m Machine) bool { return m.Key == key })
}

// Ever finds a machine by key, whether it is a member or was removed. One that a
// reusable code added and another use replaced may be forgotten.
func (r Roster) Ever(key Key) (Machine, bool) {
	return find(slices.Concat(r.members, r.removed), func(m Machine) bool { return m.Key == key })
}

// Named finds a member by name, in any case.
func (r Roster) Named(name string) (Machine, bool) {
	return find(r.members, func(m Machine) bool { return strings.EqualFold(m.Name, name) })
}

func find[T any](all []T, match func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(all, match); i >= 0 {
		return all[i], true
	}
	return found, false
}
