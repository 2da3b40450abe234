package store

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"baton/client/trust"
	"baton/daemon/wait"
)

// A watch follows the moves and the accounts. Unlike a signal between nodes, it
// loses nothing: JetStream sends again what did not arrive.
type watch struct {
	moves, accounts jetstream.KeyWatcher
	cancel          context.CancelFunc
}

// startWatching fills the mirror, and keeps it up to date until the store closes.
func (s *Store) startWatching(ctx context.Context) error {
	var seen uint64 // the latest change to an account
	w, err := s.openWatch(ctx, &seen)
	if err != nil {
		return err
	}
	s.background.Go(func() {
		for ; w != nil; w = s.reopenWatch(&seen) {
			s.follow(w, &seen)
			w.end()
		}
	})
	return nil
}

// reopenWatch tries until it has a watch, or returns nil once the store closes.
func (s *Store) reopenWatch(seen *uint64) *watch {
	for s.running.Err() == nil {
		if w, err := s.openWatch(s.running, seen); err == nil {
			return w
		}
		wait.For(s.running, checkInterval)
	}
	return nil
}

// watchAgain replaces the watch, whose server or streams may be gone. nats.go
// would notice only after ten seconds, and never if a stream starts again from 1.
func (s *Store) watchAgain() {
	s.rewatch.Ring()
}

func (s *Store) openWatch(ctx context.Context, seen *uint64) (_ *watch, err error) {
	watching, cancel := context.WithCancel(s.running)
	w := &watch{cancel: cancel}
	defer func() {
		if err != nil {
			w.end()
		}
	}()
	// The watchers outlive this call, so only its own steps get a deadline.
	loading, loaded := context.WithTimeout(ctx, patience)
	defer loaded()
	defer context.AfterFunc(loading, cancel)()

	accounts, err := s.js.Stream(ctx, "KV_"+accountBucket)
	if err != nil {
		return nil, err
	}
	if last := accounts.CachedInfo().State.LastSeq; s.answered.Load() == nil || last < *seen {
		*seen = last
	}
	if w.accounts, err = s.accounts.kv.WatchAll(watching, jetstream.MetaOnly(), jetstream.ResumeFromRevision(*seen+1)); err != nil {
		return nil, errors.Join(err, loading.Err())
	}
	s.active.doubt()
	if w.moves, err = s.moves.kv.WatchAll(watching); err != nil {
		return nil, errors.Join(err, loading.Err())
	}
	for entry := range w.moves.Updates() {
		if entry == nil {
			s.active.dropDoubted()
			return w, nil
		}
		s.mirror(entry)
	}
	return nil, errors.Join(errors.New("the watch broke off"), context.DeadlineExceeded)
}

// follow returns when the watch needs replacing.
func (s *Store) follow(w *watch, seen *uint64) {
	for {
		select {
		case <-s.rewatch:
			return
		case <-s.running.Done():
			return
		case entry, open := <-w.moves.Updates():
			if !open {
				return
			}
			s.mirror(entry)
		case entry, open := <-w.accounts.Updates():
			if !open {
				return
			}
			var id trust.Hash
			if entry != nil && id.UnmarshalText([]byte(entry.Key())) == nil && s.options.AccountChanged != nil {
				*seen = entry.Revision()
				s.options.AccountChanged(id)
			}
		}
	}
}

func (s *Store) mirror(entry jetstream.KeyValueEntry) {
	if entry.Operation() != jetstream.KeyValuePut {
		s.active.sawDelete(entry.Key(), entry.Revision())
	} else if m, err := moveFormat.Unmarshal(entry.Value()); err != nil {
		// A newer node wrote it, and can drive it.
		s.log.Warn("cannot read a stored move", "key", entry.Key(), "error", err)
	} else {
		s.active.sawPut(m, entry.Revision())
	}
}

func (w *watch) end() {
	w.cancel()
	for _, watcher := range []jetstream.KeyWatcher{w.moves, w.accounts} {
		if watcher != nil {
			endWatch(watcher)
		}
	}
}
