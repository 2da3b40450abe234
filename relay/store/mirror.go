package store

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/nats-io/nats.go/jetstream"

	"baton/client/trust"
)

// A mirror is this node's copy of the stored moves, so that listing them costs
// no round trip. It may be a moment behind what other nodes wrote.
type mirror struct {
	mu       sync.Mutex
	accounts map[string]map[string]mirrored
	revision uint64 // the latest that the watcher has seen
}

type mirrored struct {
	Move
	revision uint64
}

// put records a move, unless the mirror has something newer.
func (m *mirror) put(move Move, revision uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	account, id := move.Account.String(), move.ID.String()
	if revision <= max(m.revision, m.accounts[account][id].revision) {
		return
	}
	if m.accounts[account] == nil {
		m.accounts[account] = map[string]mirrored{}
	}
	m.accounts[account][id] = mirrored{move, revision}
}

// saw notes an entry from the watcher, and drops the move that it deletes.
func (m *mirror) saw(entry jetstream.KeyValueEntry) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.revision = entry.Revision()
	account, id, _ := strings.Cut(entry.Key(), ".")
	if entry.Operation() != jetstream.KeyValuePut && m.accounts[account][id].revision < entry.Revision() {
		if delete(m.accounts[account], id); len(m.accounts[account]) == 0 {
			delete(m.accounts, account)
		}
	}
}

// watchMoves fills the mirror, and keeps it up to date until ctx ends.
func (s *Store) watchMoves(ctx context.Context) error {
	s.active.accounts = map[string]map[string]mirrored{}
	watcher, err := s.moves.kv.WatchAll(ctx)
	if err != nil {
		return err
	}
	loaded := make(chan error, 1)
	s.background.Go(func() {
		defer close(loaded)
		var faults error
		for entry := range watcher.Updates() {
			if entry == nil {
				loaded <- faults
				continue
			}
			if entry.Operation() == jetstream.KeyValuePut {
				if m, err := moveFormat.Unmarshal(entry.Value()); err != nil {
					faults = errors.Join(faults, err)
				} else {
					s.active.put(m, entry.Revision())
				}
			}
			s.active.saw(entry)
		}
	})
	return <-loaded
}

// AccountMoves lists an account's moves, in no order.
func (s *Store) AccountMoves(account trust.Hash) (moves []Move) {
	s.active.mu.Lock()
	defer s.active.mu.Unlock()
	for _, m := range s.active.accounts[account.String()] {
		moves = append(moves, m.Move)
	}
	return moves
}

// Moves lists the moves of all accounts, in no order.
func (s *Store) Moves() (moves []Move) {
	s.active.mu.Lock()
	defer s.active.mu.Unlock()
	for _, account := range s.active.accounts {
		for _, m := range account {
			moves = append(moves, m.Move)
		}
	}
	return moves
}
