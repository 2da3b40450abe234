package trust

import (
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// An Entry makes one change to a roster.
type Entry struct {
	// Previous is the roster's tip, or its head in the use of a reusable code.
	Previous Hash `json:"previous,omitzero"`
	// Turn counts the uses of reusable codes for one name since the head, this one included.
	Turn int `json:"turn,omitempty"`

	Add    *Machine `json:"add,omitempty"`
	Remove Key      `json:"remove,omitzero"`
	Rename *Rename  `json:"rename,omitempty"`
	Grant  *Grant   `json:"grant,omitempty"`
	Revoke Key      `json:"revoke,omitzero"`
}

// A Rename gives a member another name.
type Rename struct {
	Key  Key    `json:"key"`
	Name string `json:"name"`
}

// Context implements [Statement].
func (Entry) Context() string { return "baton.roster-entry.v1" }

// changes counts what e asks for.
func (e Entry) changes() int {
	asked := []bool{e.Add != nil, e.Remove != Key{}, e.Rename != nil, e.Grant != nil, e.Revoke != Key{}}
	return len(slices.DeleteFunc(asked, func(is bool) bool { return !is }))
}

// Change returns r with a lasting entry that key signs.
func (r Roster) Change(key ed25519.PrivateKey, entry Entry) (Roster, error) {
	entry.Previous = r.Tip()
	return r.Append(Sign(key, entry))
}

var errOutOfPlace = errors.New("a roster entry is out of place")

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
	code, byCode := r.Code(signed.Signer)
	next, made := r, change{hash: sha256.Sum256(append(signed.Signer[:], signed.message()...))}
	switch {
	case entry.changes() != 1:
		err = errors.New("a roster entry must make exactly one change")
	case byCode && code.Ended != "":
		err = code.errEnded()
	case byCode && (entry.Add == nil || entry.Add.Role != code.Role):
		err = fmt.Errorf("the %s can only add a %s machine", code, code.Role)
	case byCode && code.Role == Cloud:
		return r.reuse(code, entry, signed, made)
	case !byCode && signer.Role != Personal:
		err = errors.New("only a personal machine of the account can change its roster")
	case len(r.chain) == MaxEntries:
		err = fmt.Errorf("the roster has reached its limit of %d changes: open a new account", MaxEntries)
	case entry.Previous != r.Tip():
		err = errOutOfPlace
	case byCode:
		next.end(func(c StandingCode) bool { return c.Key == code.Key }, "has been used")
		made.text, err = next.add(*entry.Add, "the "+code.String())
	case entry.Add != nil:
		made.text, err = next.add(*entry.Add, signer.Name)
	case entry.Rename != nil:
		made.text, err = next.rename(*entry.Rename, signer)
	case entry.Grant != nil:
		made.text, err = next.grant(*entry.Grant, signer, entry.Previous)
	case entry.Revoke != Key{}:
		made.text, err = next.revoke(entry.Revoke, signer)
	default:
		made.text, err = next.remove(entry.Remove, signer)
	}
	if err != nil {
		return r, err
	}
	next.chain, next.changes, next.heads = grow(r.chain, signed), grow(r.changes, made), grow(r.heads, made.hash)
	return next, nil
}

// grow appends without touching an array that an earlier Roster shares.
func grow[S ~[]E, E any](s S, e E) S { return append(slices.Clip(s), e) }

// without is grow's counterpart.
func without[S ~[]E, E any](s S, i int) S { return slices.Concat(s[:i], s[i+1:]) }

func (r *Roster) add(m Machine, by string) (string, error) {
	if err := checkName(m.Name); err != nil {
		return "", err
	}
	if _, taken := r.Named(m.Name); taken {
		return "", fmt.Errorf("the account already has a machine called %q: join with another --name", m.Name)
	}
	if r.HasHad(m.Key) {
		return "", errors.New("the account has had a machine with this key")
	}
	if m.Role != Personal && m.Role != Cloud || len(m.SealKey) != sealKeySize {
		return "", fmt.Errorf("machine %q has an unknown role or kind of key", m.Name)
	}
	r.members = grow(r.members, m)
	return fmt.Sprintf("%s added the %s machine %s", by, m.Role, m.Name), nil
}

// HasHad reports whether key is, or was, that of a machine or a code.
func (r Roster) HasHad(key Key) bool {
	_, machine := r.Ever(key)
	_, code := r.Code(key)
	return machine || code
}

func (r Roster) index(key Key) int {
	return slices.IndexFunc(r.members, func(m Machine) bool { return m.Key == key })
}

// remove also ends the codes that the machine made, or a thief could come back by one.
func (r *Roster) remove(key Key, by Machine) (string, error) {
	i := r.index(key)
	if i < 0 {
		return "", errors.New("a roster entry removes a machine that is not in it")
	}
	gone := r.members[i]
	r.members, r.removed = without(r.members, i), grow(r.removed, gone)
	if !slices.ContainsFunc(r.members, func(m Machine) bool { return m.Role == Personal }) {
		return "", fmt.Errorf("%s is the last personal machine of the account: invite another before you remove it", gone.Name)
	}
	text := fmt.Sprintf("%s removed the machine %s", by.Name, gone.Name)
	if ended := r.end(func(c StandingCode) bool { return c.Maker == key }, "ended when the machine that made it was removed"); len(ended) > 0 {
		text += ", which ends the " + strings.Join(ended, " and the ")
	}
	return text, nil
}

func (r *Roster) rename(to Rename, by Machine) (string, error) {
	i := r.index(to.Key)
	if i < 0 {
		return "", errors.New("a roster entry renames a machine that is not in it")
	}
	if other, taken := r.Named(to.Name); taken && other.Key != to.Key {
		return "", fmt.Errorf("the account already has a machine called %q: choose another name", other.Name)
	}
	text := fmt.Sprintf("%s renamed the machine %s to %s", by.Name, r.members[i].Name, to.Name)
	r.members = slices.Clone(r.members)
	r.members[i].Name = to.Name
	return text, checkName(to.Name)
}
