package link

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"baton/client/trust"
	"baton/daemon/durable"
)

const accountName = "account.json"

var accountFormat = durable.Format[accountFile]{Name: "baton.link.account", Version: 1}

type accountFile struct {
	Relay  string      `json:"relay"`
	CA     string      `json:"ca,omitempty"` // PEM
	Roster trust.Chain `json:"roster"`
	// Announced counts the roster's changes that the person has been shown.
	Announced int          `json:"announced"`
	Fork      string       `json:"fork,omitempty"`
	Invites   []invitation `json:"invites,omitempty"`
}

// An invitation is a code that this machine made.
type invitation struct {
	Code    trust.Code `json:"code"`
	Role    trust.Role `json:"role"`
	Expires time.Time  `json:"expires"`
	UsedBy  trust.Key  `json:"usedBy,omitzero"`
}

// An account is this machine's place in an account, at one moment.
type account struct {
	identity
	accountFile
	roster trust.Roster
}

var errNotJoined = errors.New("this machine has not joined a relay: run `baton join URL` with a code from `baton invite` or `baton relay invite`")

// self returns this machine's entry, or says why it is no member.
func (a account) self() (trust.Machine, error) {
	machine, member := a.roster.Machine(a.key)
	switch _, ever := a.roster.Ever(a.key); {
	case member:
		return machine, nil
	case ever:
		return machine, errors.New("this machine was removed from its account: run `baton join URL` with a new code")
	}
	return machine, errNotJoined
}

// active is self, and also fails while the roster cannot be trusted to start anything.
func (a account) active() (trust.Machine, error) {
	machine, err := a.self()
	if err == nil && a.Fork != "" {
		err = fmt.Errorf("%s. The relay has shown different machines different rosters, so this one starts nothing. Check `baton machines` on the others, then run `baton join` here with a new code",
			a.Fork)
	}
	return machine, err
}

// personal is active, for what only a personal machine may do.
func (a account) personal(verb string) (trust.Machine, error) {
	machine, err := a.active()
	if err == nil && machine.Role != trust.Personal {
		err = fmt.Errorf("a cloud machine cannot %s: do it from a personal machine", verb)
	}
	return machine, err
}

// name is a machine's name, even after its removal.
func (a account) name(key trust.Key) string {
	machine, _ := a.roster.Ever(key)
	return machine.Name
}

// A membership keeps the account on disk.
type membership struct {
	keysPath, accountPath string

	// changing serialises pairing and changes to the roster, which wait for the relay.
	changing sync.Mutex

	mu  sync.Mutex
	now account
}

func loadMembership(dir string) (*membership, error) {
	m := &membership{keysPath: filepath.Join(dir, "keys.json"), accountPath: filepath.Join(dir, accountName)}
	k, err := keysFormat.Load(m.keysPath)
	if errors.Is(err, os.ErrNotExist) {
		return m, m.reset()
	} else if err != nil {
		return nil, err
	}
	if m.now.identity, err = k.identity(); err != nil {
		return nil, err
	}
	if m.now.accountFile, err = accountFormat.Load(m.accountPath); errors.Is(err, os.ErrNotExist) {
		return m, nil
	} else if err != nil {
		return nil, err
	}
	if m.now.roster, err = m.now.Roster.Verify(); err != nil {
		return nil, fmt.Errorf("%s: %w", m.accountPath, err)
	}
	return m, nil
}

// reset gives the machine new keys, and with them no account.
func (m *membership) reset() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	k := newKeys()
	id, err := k.identity()
	if err != nil {
		return err
	}
	if err := keysFormat.Save(m.keysPath, k); err != nil {
		return err
	}
	m.now = account{identity: id}
	return nil
}

func (m *membership) get() account {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.now
}

// update stores the account as change leaves it, if change reports that it did anything.
func (m *membership) update(change func(*account) bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := m.now
	if !change(&next) {
		return nil
	}
	next.Roster = next.roster.Chain()
	if err := accountFormat.Save(m.accountPath, next.accountFile); err != nil {
		return err
	}
	m.now = next
	return nil
}
