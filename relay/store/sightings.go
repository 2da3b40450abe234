package store

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"baton/client/trust"
	"baton/daemon/durable"
)

var sightingsFormat = durable.Format[sightings]{Name: "baton.relay.sightings", Version: 1}

// A Sighting is when a machine was last known to be connected, and what it ran.
type Sighting struct {
	Seen    time.Time `json:"seen"`
	Version string    `json:"version,omitempty"`
}

// sightings are those of one account.
type sightings map[trust.Key]Sighting

func (s sightings) add(later sightings) {
	for machine, sighting := range later {
		if sighting.Seen.After(s[machine].Seen) {
			s[machine] = sighting
		}
	}
}

// Sightings are saved in the background, an account at a time, so that no login waits for a disk.
type Sightings struct {
	table    table[sightings]
	accounts *Accounts

	mu      sync.Mutex
	unsaved map[trust.Hash]sightings
}

// Note records that a machine is connected now. It does not wait.
func (s *Sightings) Note(account trust.Hash, machine trust.Key, version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unsaved[account] == nil {
		s.unsaved[account] = sightings{}
	}
	s.unsaved[account][machine] = Sighting{time.Now().Round(0), version}
}

func (s *Sightings) pending() map[trust.Hash]sightings {
	s.mu.Lock()
	defer s.mu.Unlock()
	copied := make(map[trust.Hash]sightings, len(s.unsaved))
	for id, noted := range s.unsaved {
		copied[id] = maps.Clone(noted)
	}
	return copied
}

// save stores what has been noted. After a failure, the rest waits for the next call.
func (s *Sightings) save(ctx context.Context) {
	for id, noted := range s.pending() {
		roster, err := s.accounts.Roster(ctx, id)
		if err == nil {
			err = s.table.upsert(ctx, id.String(), noted, func(stored *sightings) error {
				stored.add(noted)
				maps.DeleteFunc(*stored, func(machine trust.Key, _ Sighting) bool {
					_, member := roster.Machine(machine)
					return !member
				})
				return nil
			})
		}
		if ctx.Err() != nil || isTransient(err) {
			return
		}
		s.mu.Lock()
		if maps.Equal(s.unsaved[id], noted) {
			delete(s.unsaved, id)
		}
		s.mu.Unlock()
	}
}

// of returns what is stored of an account, and what this node has yet to store.
func (s *Sightings) of(ctx context.Context, id trust.Hash) (sightings, error) {
	seen := sightings{}
	s.mu.Lock()
	seen.add(s.unsaved[id])
	s.mu.Unlock()
	stored, err := s.table.get(ctx, id.String())
	if seen.add(stored); errors.Is(err, ErrNotFound) {
		err = nil
	}
	return seen, err
}

// all is of, for every account.
func (s *Sightings) all(ctx context.Context) (map[trust.Hash]sightings, error) {
	all := s.pending()
	entries, err := s.table.entries(ctx, jetstream.IgnoreDeletes())
	for _, entry := range entries {
		if stored, err := s.table.format.Unmarshal(entry.Value()); err == nil { // what does not decode is a newer node's record
			id, _ := accountID(entry.Key())
			stored.add(all[id])
			all[id] = stored
		}
	}
	return all, err
}
