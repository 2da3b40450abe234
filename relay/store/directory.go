package store

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"baton/client/trust"
)

// An Account is an account as its operator sees it.
type Account struct {
	ID       trust.Hash
	Label    string
	Opened   time.Time
	Removed  time.Time // zero while it is open
	Machines []Machine // none once it is removed
}

// A Machine is a member of an [Account].
type Machine struct {
	Name   string
	Role   trust.Role
	Key    trust.Key
	Code   string // the id of the reusable code that added it, unless that has ended
	Barred bool
	Sighting
}

// A directory is the little of each account that a node keeps in memory.
type directory struct {
	mu     sync.Mutex
	labels map[trust.Hash]string
	listed map[trust.Hash]listed // spares the next listing each roster's signatures
}

type listed struct {
	Account
	stamp stamp
}

func (d *directory) setLabel(id trust.Hash, label string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.labels == nil {
		d.labels = map[trust.Hash]string{}
	}
	d.labels[id] = label
}

// Label returns an account's label, also after its removal. It asks no server,
// and has a change a moment after it was made.
func (s *Accounts) Label(id trust.Hash) string {
	s.directory.mu.Lock()
	defer s.directory.mu.Unlock()
	return s.directory.labels[id]
}

// Attr names an account in a log line.
func (s *Accounts) Attr(id trust.Hash) slog.Attr { return Account{ID: id, Label: s.Label(id)}.Attr() }

// Attr names the account in a log line.
func (a Account) Attr() slog.Attr {
	if a.Label == "" {
		return slog.Any("account", a.ID)
	}
	return slog.Group("", "account", a.ID, "label", a.Label)
}

// All lists every account, removed ones too, oldest first.
func (s *Accounts) All(ctx context.Context) ([]Account, error) {
	entries, err := s.table.entries(ctx, jetstream.IgnoreDeletes(), jetstream.MetaOnly())
	if err != nil {
		return nil, err
	}
	seen, err := s.sightings.all(ctx)
	if err != nil {
		return nil, err
	}
	s.directory.mu.Lock()
	before, now := s.directory.listed, make(map[trust.Hash]listed, len(entries))
	s.directory.mu.Unlock()

	var accounts []Account
	for _, entry := range entries {
		id, isAccount := accountID(entry.Key())
		if !isAccount {
			continue
		}
		if now[id] = before[id]; now[id].stamp != stampOf(entry) {
			if now[id], err = s.list(ctx, id); err != nil {
				return nil, err
			}
		}
		accounts = append(accounts, now[id].with(seen[id]))
	}
	slices.SortFunc(accounts, byAge)

	s.directory.mu.Lock()
	defer s.directory.mu.Unlock()
	s.directory.listed = now
	return accounts, nil
}

// Get reads one account, also one that was removed.
func (s *Accounts) Get(ctx context.Context, id trust.Hash) (Account, error) {
	a, err := s.list(ctx, id)
	if err != nil {
		return Account{}, err
	}
	seen, err := s.sightings.of(ctx, id)
	return a.with(seen), err
}

func (a Account) with(seen sightings) Account {
	a.Machines = slices.Clone(a.Machines)
	for i, m := range a.Machines {
		a.Machines[i].Sighting = seen[m.Key]
	}
	return a
}

func byAge(a, b Account) int { return a.Opened.Compare(b.Opened) }

func accountID(key string) (id trust.Hash, isAccount bool) {
	err := id.UnmarshalText([]byte(key))
	return id, err == nil
}

func (s *Accounts) list(ctx context.Context, id trust.Hash) (listed, error) {
	entry, err := s.table.entry(ctx, id.String())
	if err != nil {
		return listed{}, err
	}
	stored, err := verifyAccount(entry.Value())
	a := Account{ID: id, Label: stored.Label, Opened: stored.Opened, Removed: stored.Removed}
	codes := reusableCodes(stored.roster)
	for _, m := range stored.roster.Machines() {
		a.Machines = append(a.Machines, Machine{
			Name: m.Name, Role: m.Role, Key: m.Key, Code: codes[m.Key].ID, Barred: slices.Contains(stored.Barred, m.Key),
		})
	}
	return listed{a, stampOf(entry)}, err
}

// Empty reports whether the store is new: it has no account, and has never had one.
func (s *Accounts) Empty(ctx context.Context) (bool, error) {
	stream, err := fetch(ctx, s.table.backend, s.table.backend.js.Stream, "KV_"+accountBucket)
	return err == nil && stream.CachedInfo().State.Msgs == 0, err
}
