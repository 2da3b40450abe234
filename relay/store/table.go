package store

import (
	"bytes"
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"baton/daemon/durable"
)

// A table is a JetStream bucket of versioned records.
type table[T any] struct {
	backend *backend
	kv      jetstream.KeyValue
	format  durable.Format[T]
}

func (t table[T]) entry(ctx context.Context, key string) (entry jetstream.KeyValueEntry, err error) {
	err = t.backend.read(ctx, func(ctx context.Context) error {
		entry, err = t.kv.Get(ctx, key)
		return err
	})
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		err = ErrNotFound
	}
	return entry, err
}

func (t table[T]) get(ctx context.Context, key string) (v T, err error) {
	entry, err := t.entry(ctx, key)
	if err != nil {
		return v, err
	}
	return t.format.Unmarshal(entry.Value())
}

func (t table[T]) create(ctx context.Context, key string, v T) (revision uint64, err error) {
	data, err := t.format.Marshal(v)
	if err != nil {
		return 0, err
	}
	tries := 0
	err = t.backend.write(ctx, func(ctx context.Context) error {
		tries++
		revision, err = t.kv.Create(ctx, key, data)
		return err
	})
	if !errors.Is(err, jetstream.ErrKeyExists) && !lostRace(err) {
		return revision, err
	}
	if tries > 1 { // it may be our own record, whose acknowledgement was lost
		if entry, err := t.entry(ctx, key); err == nil && bytes.Equal(entry.Value(), data) {
			return entry.Revision(), nil
		}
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

// upsert is update, from the zero record if there is none.
func (t table[T]) upsert(ctx context.Context, key string, change func(*T) error) error {
	for {
		if _, _, err := t.update(ctx, key, change); !errors.Is(err, ErrNotFound) {
			return err
		}
		var v T
		if err := change(&v); err != nil {
			return err
		}
		if _, err := t.create(ctx, key, v); !errors.Is(err, ErrExists) {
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

// each calls f for every record.
func (t table[T]) each(ctx context.Context, f func(T) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watcher, err := t.kv.WatchAll(ctx, jetstream.IgnoreDeletes())
	if err != nil {
		return err
	}
	defer endWatch(watcher)
	for entry := range watcher.Updates() {
		if entry == nil {
			return nil
		}
		v, err := t.format.Unmarshal(entry.Value())
		if err == nil {
			err = f(v)
		}
		if err != nil {
			return err
		}
	}
	return errors.Join(errors.New("the listing broke off"), ctx.Err())
}

// endWatch stops a watcher, and frees its goroutine, which may wait to hand over an entry.
func endWatch(w jetstream.KeyWatcher) {
	go w.Stop()             //nolint:errcheck // it fails only to tell the server, after seconds, which forgets the watcher anyway
	for range w.Updates() { //nolint:revive // only drained
	}
}
