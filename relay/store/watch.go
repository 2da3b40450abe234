package store

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"baton/client/trust"
	"baton/daemon/wait"
)

// A watcher keeps the mirror of the moves up to date, and reports changes to accounts.
// Unlike a signal between nodes, it loses nothing: JetStream sends again what did not arrive.
type watcher struct {
	backend  *backend
	moves    *Moves
	accounts *Accounts
	changed  func(trust.Hash)
	seen     uint64 // the revision of the latest change to an account

	// Of the watch that is open.
	moveFeed, accountFeed jetstream.KeyWatcher
	cancel                context.CancelFunc
}

// run follows the open watch, and the ones that replace it, until ctx ends.
func (w *watcher) run(ctx context.Context) {
	for {
		w.follow(ctx)
		w.close()
		for w.open(ctx, ctx) != nil {
			if !wait.For(ctx, checkInterval) {
				return
			}
		}
	}
}

// open fills the mirror within ctx, and leaves a watch that lasts while running does.
func (w *watcher) open(ctx, running context.Context) (err error) {
	running, w.cancel = context.WithCancel(running)
	defer func() {
		if err != nil {
			w.close()
		}
	}()
	ctx, loaded := context.WithTimeout(ctx, patience)
	defer loaded()
	defer context.AfterFunc(ctx, w.cancel)()

	accounts, err := w.backend.js.Stream(ctx, "KV_"+accountBucket)
	if err != nil {
		return err
	}
	// The first watch starts at the end, and so does one on a stream that was made anew.
	w.seen = min(w.seen, accounts.CachedInfo().State.LastSeq)
	if w.accountFeed, err = w.accounts.table.kv.WatchAll(running, jetstream.MetaOnly(), jetstream.ResumeFromRevision(w.seen+1)); err != nil {
		return errors.Join(err, ctx.Err())
	}
	w.moves.mirror.unconfirm()
	if w.moveFeed, err = w.moves.table.kv.WatchAll(running); err != nil {
		return errors.Join(err, ctx.Err())
	}
	for entry := range w.moveFeed.Updates() {
		if entry == nil {
			w.moves.mirror.dropUnconfirmed()
			return nil
		}
		w.mirror(entry)
	}
	return errors.Join(errors.New("the watch broke off"), context.DeadlineExceeded)
}

// follow returns when the watch needs replacing.
func (w *watcher) follow(ctx context.Context) {
	for {
		select {
		case <-w.backend.reset: // nats.go would take ten seconds to notice, and never notices a stream made anew
			return
		case <-ctx.Done():
			return
		case entry, open := <-w.moveFeed.Updates():
			if !open {
				return
			}
			w.mirror(entry)
		case entry, open := <-w.accountFeed.Updates():
			if !open {
				return
			}
			var id trust.Hash
			if entry != nil && id.UnmarshalText([]byte(entry.Key())) == nil && w.changed != nil {
				w.seen = entry.Revision()
				w.changed(id)
			}
		}
	}
}

func (w *watcher) mirror(entry jetstream.KeyValueEntry) {
	w.moves.mirror.advance(entry.Revision())
	if entry.Operation() != jetstream.KeyValuePut {
		w.moves.mirror.delete(entry.Key(), entry.Revision())
	} else if m, err := moveFormat.Unmarshal(entry.Value()); err != nil {
		// A newer node wrote it, and can drive it.
		w.backend.log.Warn("cannot read a stored move", "key", entry.Key(), "error", err)
	} else {
		w.moves.mirror.put(m, entry.Revision())
	}
}

func (w *watcher) close() {
	w.cancel()
	for _, feed := range []jetstream.KeyWatcher{w.moveFeed, w.accountFeed} {
		if feed != nil {
			endWatch(feed)
		}
	}
	w.moveFeed, w.accountFeed = nil, nil
}
