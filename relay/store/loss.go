package store

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"baton/daemon/durable"
)

var (
	lossFormat    = durable.Format[loss]{Name: "baton.relay.loss", Version: 1}
	witnessFormat = durable.Format[time.Time]{Name: "baton.relay.witness", Version: 1}
)

// ErrLost is why a store that has lost its accounts is not used.
var ErrLost = errors.New("the store has lost its accounts: run `baton relay restore FILE`, or with no backup `baton relay restore --empty`")

// lossKey is among the accounts, so that the record comes and goes with them.
const lossKey = "loss"

// A loss is what one node tells all others, also those that start later.
type loss struct {
	Noticed time.Time `json:"noticed"`
	Ended   time.Time `json:"ended,omitzero"`
}

// A lossWatch notices that the store has lost its accounts. No account's record is ever
// deleted, so a store that once had one and is empty has been wiped or swapped. All
// else that it holds comes back from the machines, or can be done without.
type lossWatch struct {
	table           table[loss]
	accounts        *Accounts
	witness         string // a file outside the store, there once it has had an account
	witnessed, lost atomic.Bool
	mu              sync.Mutex // keeps a check from undoing the end of a loss with what it read before
}

// Lost reports whether the store has lost its accounts, and waits for [Store.Restore] or [Store.EndLoss].
func (s *Store) Lost() bool { return s.loss.lost.Load() }

func (w *lossWatch) load() error {
	_, err := witnessFormat.Load(w.witness)
	if w.witnessed.Store(err == nil); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

func (w *lossWatch) sawAccount() {
	if !w.witnessed.Swap(true) {
		if err := witnessFormat.Save(w.witness, time.Now()); err != nil {
			w.table.backend.log.Warn("this node would not notice a store that is wiped while it is stopped", "error", err)
		}
	}
}

// streamGone does not wait for the next check, since a cluster takes seconds to make its streams again.
func (w *lossWatch) streamGone(name string) {
	if name == "KV_"+accountBucket && w.witnessed.Load() {
		w.set(true)
	}
}

func (w *lossWatch) check(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	witnessed := w.witnessed.Load() // before asking, or the first account could come in between
	empty, err := w.accounts.Empty(ctx)
	if err != nil {
		return err
	}
	if empty && witnessed {
		w.set(true)
		if _, err := w.table.create(ctx, lossKey, loss{Noticed: time.Now()}); err != nil && !errors.Is(err, ErrExists) {
			return err
		}
	}
	l, err := w.table.get(ctx, lossKey)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	w.set(err == nil && l.Ended.IsZero())
	return nil
}

func (w *lossWatch) set(lost bool) {
	switch log := w.table.backend.log; {
	case w.lost.Swap(lost) == lost:
	case lost:
		log.Error("the relay serves nobody", "error", ErrLost)
	default:
		log.Info("the store is in use again")
	}
}

// EndLoss has all nodes take the store as it now is.
func (s *Store) EndLoss(ctx context.Context) error {
	w, now := &s.loss, time.Now()
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.table.upsert(ctx, lossKey, loss{Noticed: now, Ended: now}, func(l *loss) error {
		l.Ended = now
		return nil
	})
	if err == nil {
		w.set(false)
	}
	return err
}
