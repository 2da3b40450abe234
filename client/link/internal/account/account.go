// Package account owns what a machine stores of its account: its private keys,
// its relay, its copy of the roster and its open invitations.
package account

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/durable"
)

// FileName is the file that a machine has once it has joined.
const FileName = "account.json"

var accountFormat = durable.Format[File]{Name: "baton.link.account", Version: 2}

// A File is an account as it is stored.
type File struct {
	Relay string `json:"relay"`
	CA    string `json:"ca,omitempty"` // PEM
	// User and Password are for basic authentication in front of the relay.
	User     string      `json:"user,omitempty"`
	Password string      `json:"password,omitempty"`
	Chain    trust.Chain `json:"roster"`
	// Mark is how much of the roster the person has been shown.
	trust.Mark
	Fork    string   `json:"fork,omitempty"`
	Invites []Invite `json:"invites,omitempty"`
}

// An Invite is a code that this machine made.
type Invite struct {
	Code    trust.Code `json:"code"`
	Role    trust.Role `json:"role"`
	Expires time.Time  `json:"expires"`
	UsedBy  trust.Key  `json:"usedBy,omitzero"`
}

// An Account is this machine's place in an account, at one moment.
type Account struct {
	identity
	File
	Roster trust.Roster
	// Proxy is the one that the machine joined through. It is not stored, since a laptop changes networks.
	Proxy string
}

// Route is the way to the account's relay.
func (a Account) Route() relayproto.Relay {
	return relayproto.Relay{URL: a.Relay, CA: a.CA, User: a.User, Password: a.Password, Proxy: a.Proxy}
}

// ErrNotJoined means that the machine has never been in an account.
var ErrNotJoined = errors.New("this machine has not joined a relay: run `baton join URL` with a code from `baton invite` or `baton relay invite`")

// Self returns this machine's entry, or says why it is no member.
func (a Account) Self() (trust.Machine, error) {
	machine, member := a.Roster.Machine(a.Key)
	switch {
	case member:
		return machine, nil
	case a.Roster.Len() > 0:
		return machine, errors.New("this machine was removed from its account, or replaced: run `baton join URL` with a new code")
	}
	return machine, ErrNotJoined
}

// Active is Self, and also fails while the roster cannot be trusted to start anything.
func (a Account) Active() (trust.Machine, error) {
	machine, err := a.Self()
	if err == nil && a.Fork != "" {
		err = fmt.Errorf("%s. The relay has shown different machines different rosters, so this one starts nothing. Check `baton machines` on the others, then run `baton join` here with a new code",
			a.Fork)
	}
	return machine, err
}

// Personal is Active, for what only a personal machine may do.
func (a Account) Personal(verb string) (trust.Machine, error) {
	machine, err := a.Active()
	if err == nil && machine.Role != trust.Personal {
		err = fmt.Errorf("a cloud machine cannot %s: do it from a personal machine", verb)
	}
	return machine, err
}

// Name is a machine's name, even after its removal.
func (a Account) Name(key trust.Key) string {
	machine, _ := a.Roster.Ever(key)
	return machine.Name
}

// Invite finds a code that this machine made.
func (a Account) Invite(id string) (Invite, bool) {
	if i := slices.IndexFunc(a.Invites, func(i Invite) bool { return i.Code.ID == id }); i >= 0 {
		return a.Invites[i], true
	}
	return Invite{}, false
}

// A Store keeps the account on disk.
type Store struct {
	keysPath, accountPath string

	mu  sync.Mutex
	now Account
}

// Load reads the account in dir, and gives a new machine its keys.
func Load(dir string) (*Store, error) {
	s := &Store{keysPath: filepath.Join(dir, "keys.json"), accountPath: filepath.Join(dir, FileName)}
	k, err := keysFormat.Load(s.keysPath)
	if errors.Is(err, os.ErrNotExist) {
		return s, s.Reset()
	} else if err != nil {
		return nil, err
	}
	s.now.identity = k.identity()
	if s.now.File, err = accountFormat.Load(s.accountPath); errors.Is(err, os.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	if s.now.Roster, err = s.now.Chain.Verify(); err != nil {
		return nil, fmt.Errorf("%s: %w", s.accountPath, err)
	}
	return s, nil
}

// Reset gives the machine new keys, and with them no account.
func (s *Store) Reset() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var k keys
	rand.Read(k.Signing[:])
	rand.Read(k.Sealing[:])
	if err := keysFormat.Save(s.keysPath, k); err != nil {
		return err
	}
	s.now = Account{identity: k.identity()}
	return durable.RemoveAll(s.accountPath)
}

// Get returns the account as it is now.
func (s *Store) Get() Account {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.now
}

// Update stores the account as change leaves it, if change reports that it did anything.
func (s *Store) Update(change func(*Account) bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := s.now
	if !change(&next) {
		return nil
	}
	next.Chain = next.Roster.Chain()
	if err := accountFormat.Save(s.accountPath, next.File); err != nil {
		return err
	}
	s.now = next
	return nil
}
