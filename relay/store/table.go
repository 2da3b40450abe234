package store

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"baton/daemon/durable"
)

// A table is a JetStream bucket of versioned records.
type table[T any] struct {
	kv     jetstream.KeyValue
	format durable.Format[T]
}

func (t table[T]) get(ctx context.Context, key string) (v T, revision uint64, err error) {
	entry, err := t.kv.Get(ctx, key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return v, 0, ErrNotFound
	} else if err != nil {
		return v, 0, err
	}
	v, err = t.format.Unmarshal(entry.Value())
	return v, entry.Revision(), err
}

func (t table[T]) create(ctx context.Context, key string, v T) (revision uint64, err error) {
	data, err := t.format.Marshal(v)
	if err != nil {
		return 0, err
	}
	if revision, err = t.kv.Create(ctx, key, data); errors.Is(err, jetstream.ErrKeyExists) {
		return 0, ErrExists
	}
	return revision, err
}

// errUnchanged, from a change function, skips the write.
var errUnchanged = errors.New("unchanged")

// update applies change to the current record, again if another node wrote first.
func (t table[T]) update(ctx context.Context, key string, change func(*T) error) (v T, revision uint64, err error) {
	for {
		if v, revision, err = t.get(ctx, key); err != nil {
			return v, 0, err
		}
		if err := change(&v); errors.Is(err, errUnchanged) {
			return v, revision, nil
		} else if err != nil {
			return v, 0, err
		}
		data, err := t.format.Marshal(v)
		if err != nil {
			return v, 0, err
		}
		if revision, err = t.kv.Update(ctx, key, data, revision); !lostRace(err) {
			return v, revision, err
		}
	}
}

func lostRace(err error) bool {
	e, ok := errors.AsType[*jetstream.APIError](err)
	return ok && (e.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || e.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant)
}

// each calls f for every record.
func (t table[T]) each(ctx context.Context, f func(T) error) error {
	watcher, err := t.kv.WatchAll(ctx, jetstream.IgnoreDeletes())
	if err != nil {
		return err
	}
	defer watcher.Stop() //nolint:errcheck // the listing is complete or has failed already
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
