package store

import (
	"strings"
	"sync"

	"baton/client/trust"
)

// A mirror is this node's copy of the stored moves, so that listing them costs
// no round trip. It has this node's writes at once, and others' a moment later.
type mirror struct {
	mu       sync.Mutex
	accounts map[string]map[string]mirrored // by the two parts of a move's key
	watched  uint64                         // the latest revision from the watch
}

type mirrored struct {
	Move
	revision uint64
}

// advance notes how far the watch has got.
func (m *mirror) advance(revision uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watched = revision
}

// set records a write, or with nil a deletion, unless a later one is known or the watch has got past it.
func (m *mirror) set(key string, move *Move, revision uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	account, id, _ := strings.Cut(key, ".")
	switch moves := m.accounts[account]; {
	case revision < max(m.watched, moves[id].revision):
	case move == nil:
		if delete(moves, id); len(moves) == 0 {
			delete(m.accounts, account)
		}
	case moves == nil:
		m.accounts[account] = map[string]mirrored{id: {*move, revision}}
	default:
		moves[id] = mirrored{*move, revision}
	}
}

// replace takes over what a mirror that nobody else uses holds.
func (m *mirror) replace(with *mirror) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.accounts, m.watched = with.accounts, with.watched
}

// Of lists an account's moves, in no order.
func (s *Moves) Of(account trust.Hash) (moves []Move) {
	s.mirror.mu.Lock()
	defer s.mirror.mu.Unlock()
	for _, m := range s.mirror.accounts[account.String()] {
		moves = append(moves, m.Move)
	}
	return moves
}

// All lists the moves of all accounts, in no order.
func (s *Moves) All() (moves []Move) {
	s.mirror.mu.Lock()
	defer s.mirror.mu.Unlock()
	for _, account := range s.mirror.accounts {
		for _, m := range account {
			moves = append(moves, m.Move)
		}
	}
	return moves
}
