package store

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"baton/client/trust"
	"baton/daemon/durable"
)

// A backup is gzip of one line with its time, and then a line for each record.
// The checksum that ends it is written last, so one that broke off does not open.
var (
	backupFormat = durable.Format[time.Time]{Name: "baton.relay.backup", Version: 1}
	recordFormat = durable.Format[record]{Name: "baton.relay.backup-record", Version: 1}
)

type record struct {
	Bucket string `json:"bucket"`
	Key    string `json:"key"`
	Value  []byte `json:"value"`
}

// backedUp lists the buckets of a backup. It has no codes, which would work a second time, and no moves,
// which their sources report again. The accounts come last: until a store has them, all of it is restored.
func (s *Store) backedUp() (buckets []string) {
	for _, stream := range s.streams {
		name, isBucket := strings.CutPrefix(stream.Name, "KV_")
		if isBucket && !slices.Contains([]string{codeBucket, moveBucket, accountBucket}, name) {
			buckets = append(buckets, name)
		}
	}
	return append(buckets, accountBucket)
}

// Backup writes what machines cannot bring back by themselves, while the store is in use.
func (s *Store) Backup(ctx context.Context, to io.Writer) error {
	packed, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // the level is valid
	if err := writeLine(packed, backupFormat, time.Now()); err != nil {
		return err
	}
	for _, bucket := range s.backedUp() {
		kv, err := fetch(ctx, &s.backend, s.backend.js.KeyValue, bucket)
		if err != nil {
			return err
		}
		err = scan(ctx, kv, func(entry jetstream.KeyValueEntry) error {
			if bucket == accountBucket && entry.Key() == lossKey {
				return nil
			}
			return writeLine(packed, recordFormat, record{bucket, entry.Key(), entry.Value()})
		}, jetstream.IgnoreDeletes())
		if err != nil {
			return err
		}
	}
	return packed.Close()
}

func writeLine[T any](w io.Writer, format durable.Format[T], v T) error {
	line, err := format.Marshal(v)
	if err == nil {
		_, err = w.Write(line)
	}
	return err
}

// A Backup is a backup that has been read to its end, and found whole.
type Backup struct {
	Made     time.Time
	Accounts int // that are not removed
	Packed   []byte
}

// OpenBackup checks what [Store.Backup] wrote.
func OpenBackup(packed []byte) (b Backup, err error) {
	b.Packed = packed
	b.Made, err = b.each(func(r record) error {
		if r.Bucket != accountBucket {
			return nil
		}
		a, err := accountFormat.Unmarshal(r.Value)
		if a.Removed.IsZero() {
			b.Accounts++
		}
		return err
	})
	if err != nil {
		return Backup{}, fmt.Errorf("this is not a whole file from `baton relay backup`: %w", err)
	}
	return b, nil
}

func (b Backup) each(visit func(record) error) (made time.Time, err error) {
	unpacked, err := gzip.NewReader(bytes.NewReader(b.Packed))
	if err != nil {
		return made, err
	}
	lines := bufio.NewScanner(unpacked)
	lines.Buffer(nil, 2*minPayload)
	lines.Scan()
	made, err = backupFormat.Unmarshal(lines.Bytes())
	for err == nil && lines.Scan() {
		var r record
		if r, err = recordFormat.Unmarshal(lines.Bytes()); err == nil {
			err = visit(r)
		}
	}
	return made, cmp.Or(lines.Err(), err)
}

// Restore adds the accounts that the store lacks, returns those of them that are open, and ends a loss.
// It undoes no removal or bar, of the store or the backup. A store with no account gets the history
// and the secrets too. A restore that broke off can be repeated.
func (s *Store) Restore(ctx context.Context, b Backup) (added []Account, err error) {
	if err := s.repair(ctx); err != nil { // the loss may be only moments old
		return nil, err
	}
	present, err := s.Accounts.All(ctx)
	if err != nil {
		return nil, err
	}
	buckets := s.backedUp()
	_, err = b.each(func(r record) error {
		if id, isAccount := accountID(r.Key); isAccount && r.Bucket == accountBucket {
			isNew, err := s.Accounts.restore(ctx, id, r.Value)
			if isNew {
				added = append(added, Account{ID: id})
			}
			return err
		} else if len(present) > 0 || !slices.Contains(buckets, r.Bucket) {
			return nil
		}
		return s.backend.write(ctx, func(ctx context.Context) error {
			_, err := s.backend.js.Publish(ctx, "$KV."+r.Bucket+"."+r.Key, r.Value)
			return err
		})
	})
	for i := 0; i < len(added) && err == nil; i++ {
		added[i], err = s.Accounts.Get(ctx, added[i].ID)
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(added, byAge)
	return added, s.EndLoss(ctx)
}

// restore reports whether it has added an open account.
func (s *Accounts) restore(ctx context.Context, id trust.Hash, value []byte) (added bool, err error) {
	saved, err := verifyAccount(value)
	if err != nil {
		return false, err
	}
	if _, err = s.table.entry(ctx, id.String()); errors.Is(err, ErrNotFound) {
		_, err = s.table.create(ctx, id.String(), saved.account)
		return err == nil && saved.Removed.IsZero(), err
	} else if !saved.Removed.IsZero() {
		return false, s.Remove(ctx, id)
	}
	err = s.change(ctx, id, func(a *account) error {
		a.Label = cmp.Or(a.Label, saved.Label)
		for _, machine := range saved.Barred {
			a.bar(machine)
		}
		return nil
	})
	if errors.Is(err, ErrRemoved) {
		err = nil
	}
	return false, err
}
