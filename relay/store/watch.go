package store

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"baton/client/trust"
	"baton/daemon/wait"
)

// A watcher keeps the mirror of the moves and the accounts' labels up to date, and reports changes to accounts.
// Unlike a signal between nodes, it loses nothing: JetStream sends again what did not arrive.
type watcher struct {
	backend  *backend
	moves    *Moves
	accounts *Accounts
	loss     *lossWatch
	changed  func(trust.Hash)

	// The latest revisions that it knows of.
	lastMove, lastAccount uint64
	accountsMade          time.Time // the stream that lastAccount counts in
}

// run follows from where load left off, and starts again after each break, until ctx ends.
func (w *watcher) run(ctx context.Context) {
	for {
		w.follow(ctx)
		wait.For(ctx, retryPause)
		for w.load(ctx) != nil {
			if !wait.For(ctx, checkInterval) {
				return
			}
		}
	}
}

// load fills the mirror anew, since a watch is not told what was deleted long ago.
func (w *watcher) load(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	accounts, err := w.backend.js.Stream(ctx, "KV_"+accountBucket)
	if err != nil {
		return err
	}
	if info := accounts.CachedInfo(); !info.Created.Equal(w.accountsMade) || info.State.LastSeq < w.lastAccount {
		w.lastAccount, w.accountsMade = 0, info.Created
	}
	entries, err := w.moves.table.entries(ctx)
	if err != nil {
		return err
	}
	loaded := mirror{accounts: map[string]map[string]mirrored{}}
	for _, entry := range entries {
		w.apply(&loaded, entry)
	}
	w.lastMove = loaded.watched
	w.moves.mirror.replace(&loaded)
	return nil
}

// follow returns when the watch needs replacing.
func (w *watcher) follow(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	unanswered := time.AfterFunc(patience, cancel)
	defer unanswered.Stop()
	accounts, err := w.accounts.table.kv.WatchAll(ctx, jetstream.ResumeFromRevision(w.lastAccount+1))
	if err != nil {
		return
	}
	defer endWatch(accounts)
	moves, err := w.moves.table.kv.WatchAll(ctx, jetstream.ResumeFromRevision(w.lastMove+1))
	if err != nil {
		return
	}
	defer endWatch(moves)
	unanswered.Stop()

	for open := true; open; {
		var entry jetstream.KeyValueEntry
		select {
		case <-w.backend.reset: // nats.go would take ten seconds to notice, and never notices a stream made anew
			return
		case <-ctx.Done():
			return
		case entry, open = <-moves.Updates():
			if entry != nil {
				w.apply(&w.moves.mirror, entry)
			}
		case entry, open = <-accounts.Updates():
			if entry != nil {
				w.applyAccount(entry)
			}
		}
	}
}

func (w *watcher) applyAccount(entry jetstream.KeyValueEntry) {
	w.lastAccount = entry.Revision()
	id, isAccount := accountID(entry.Key())
	if !isAccount {
		return
	}
	w.loss.sawAccount()
	if a, err := accountFormat.Unmarshal(entry.Value()); err == nil {
		w.accounts.directory.setLabel(id, a.Label)
	}
	if w.changed != nil {
		w.changed(id)
	}
}

func (w *watcher) apply(to *mirror, entry jetstream.KeyValueEntry) {
	to.advance(entry.Revision())
	if entry.Operation() != jetstream.KeyValuePut {
		to.set(entry.Key(), nil, entry.Revision())
	} else if m, err := moveFormat.Unmarshal(entry.Value()); err != nil {
		// A newer node wrote it, and can drive it.
		w.backend.log.Warn("cannot read a stored move", "key", entry.Key(), "error", err)
	} else {
		to.set(entry.Key(), &m, entry.Revision())
	}
}
