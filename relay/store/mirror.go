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
	revision uint64 // 0 while a new watch has not confirmed the move
}

// advance notes how far the watch has got.
func (m *mirror) advance(revision uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watched = revision
}

// put records a write, unless a later one is known, or the watch has got past it.
func (m *mirror) put(move Move, revision uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	account, id := move.Account.String(), move.ID.String()
	if revision < max(m.watched, m.accounts[account][id].revision) {
		return
	}
	if m.accounts == nil {
		m.accounts = map[string]map[string]mirrored{}
	}
	if m.accounts[account] == nil {
		m.accounts[account] = map[string]mirrored{}
	}
	m.accounts[account][id] = mirrored{move, revision}
}

// delete drops a move, unless it was written again after that revision.
func (m *mirror) delete(key string, revision uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.deleteLocked(key, revision)
}

func (m *mirror) deleteLocked(key string, revision uint64) {
	account, id, _ := strings.Cut(key, ".")
	if m.accounts[account][id].revision < revision {
		delete(m.accounts[account], id)
		if len(m.accounts[account]) == 0 {
			delete(m.accounts, account)
		}
	}
}

// unconfirm prepares for a new watch, which is not told what was deleted long ago.
// The moves that it does not confirm are then dropped.
func (m *mirror) unconfirm() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.watched = 0
	for _, moves := range m.accounts {
		for id, move := range moves {
			moves[id] = mirrored{Move: move.Move}
		}
	}
}

func (m *mirror) dropUnconfirmed() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for account, moves := range m.accounts {
		for id := range moves {
			m.deleteLocked(account+"."+id, 1)
		}
	}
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
