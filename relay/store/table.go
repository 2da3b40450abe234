package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"baton/daemon/durable"
)

// A table is a JetStream bucket of versioned records.
type table[T any] struct {
	backend *backend
	kv      jetstream.KeyValue
	format  durable.Format[T]
}

func (t table[T]) entry(ctx context.Context, key string) (jetstream.KeyValueEntry, error) {
	return fetch(ctx, t.backend, t.kv.Get, key)
}

func (t table[T]) get(ctx context.Context, key string) (v T, err error) {
	entry, err := t.entry(ctx, key)
	if err != nil {
		return v, err
	}
	return t.format.Unmarshal(entry.Value())
}

// create stores a new record. It may be repeated, as it is when an acknowledgement is lost.
func (t table[T]) create(ctx context.Context, key string, v T) (revision uint64, err error) {
	data, err := t.format.Marshal(v)
	if err != nil {
		return 0, err
	}
	err = t.backend.write(ctx, func(ctx context.Context) error {
		revision, err = t.kv.Create(ctx, key, data)
		return err
	})
	if !errors.Is(err, jetstream.ErrKeyExists) && !lostRace(err) {
		return revision, err
	}
	if entry, err := t.entry(ctx, key); err == nil && bytes.Equal(entry.Value(), data) {
		return entry.Revision(), nil
	}
	return 0, ErrExists
}

// update applies change to the current record, again if another node wrote first.
// It writes nothing if the record stays the same.
func (t table[T]) update(ctx context.Context, key string, change func(*T) error) (v T, revision uint64, err error) {
	for {
		entry, err := t.entry(ctx, key)
		if err != nil {
			return v, 0, err
		}
		if v, err = t.format.Unmarshal(entry.Value()); err != nil {
			return v, 0, err
		}
		if err := change(&v); err != nil {
			return v, 0, err
		}
		data, err := t.format.Marshal(v)
		if err != nil || bytes.Equal(data, entry.Value()) {
			return v, entry.Revision(), err
		}
		err = t.backend.write(ctx, func(ctx context.Context) error {
			revision, err = t.kv.Update(ctx, key, data, entry.Revision())
			return err
		})
		if !lostRace(err) {
			return v, revision, err
		}
	}
}

// upsert is update, of a first record that it stores if there is none.
func (t table[T]) upsert(ctx context.Context, key string, first T, change func(*T) error) error {
	for {
		if _, _, err := t.update(ctx, key, change); !errors.Is(err, ErrNotFound) {
			return err
		}
		if _, err := t.create(ctx, key, first); err != nil && !errors.Is(err, ErrExists) {
			return err
		}
	}
}

func lostRace(err error) bool {
	return hasCode(err, jetstream.JSErrCodeStreamWrongLastSequence, jetstream.JSErrCodeStreamWrongLastSequenceConstant)
}

func (t table[T]) delete(ctx context.Context, key string) error {
	return t.backend.write(ctx, func(ctx context.Context) error { return t.kv.Purge(ctx, key, jetstream.PurgeTTL(markerTime)) })
}

// entries lists the records, and the marks of those that were deleted.
func (t table[T]) entries(ctx context.Context, options ...jetstream.WatchOpt) (all []jetstream.KeyValueEntry, err error) {
	err = scan(ctx, t.kv, func(entry jetstream.KeyValueEntry) error {
		all = append(all, entry)
		return nil
	}, options...)
	if err != nil {
		return nil, err
	}
	return all, nil
}

// scan visits the entries of a bucket, in the order in which they were written.
func scan(ctx context.Context, kv jetstream.KeyValue, visit func(jetstream.KeyValueEntry) error, options ...jetstream.WatchOpt) error {
	watcher, err := kv.WatchAll(ctx, options...)
	if err != nil {
		return err
	}
	defer endWatch(watcher)
	for entry := range watcher.Updates() {
		if entry == nil {
			return nil
		} else if err := visit(entry); err != nil {
			return err
		}
	}
	return fmt.Errorf("the listing broke off: %w", context.DeadlineExceeded)
}

// endWatch stops a watcher, and frees its goroutine, which may wait to hand over an entry.
func endWatch(w jetstream.KeyWatcher) {
	go w.Stop()             //nolint:errcheck // it fails only to tell the server, after seconds, which forgets the watcher anyway
	for range w.Updates() { //nolint:revive // only drained
	}
}
