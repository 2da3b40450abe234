package store

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"baton/client/move"
	"baton/daemon/durable"
)

var endedFormat = durable.Format[Ended]{Name: "baton.relay.ended-move", Version: 1}

// Abandoned is the state of a move whose source was removed before it said how the move ended.
const Abandoned move.State = "abandoned"

// Ended is a move that the relay has nothing more to do for.
type Ended struct {
	Trace
	At     time.Time   `json:"at"`
	State  move.State  `json:"state"`
	Reason move.Reason `json:"reason,omitempty"`
}

// FrozenFor is how long the chat was frozen, less the time that it lay parked
// for a sleeping target, which says nothing of the relay's speed.
func (e Ended) FrozenFor() (d time.Duration, froze bool) {
	if e.Frozen.IsZero() || e.State == Abandoned {
		return 0, false
	}
	return max(e.At.Sub(e.Frozen)-e.Spent[move.PhaseParked], 0), true
}

// History holds the moves that have ended, on any node. The latest are loose, a record
// each. The rest are packed in batches, since a server keeps every record's key in memory.
type History struct {
	loose table[Ended]
	// A batch has a value in each, under the id of its last move. Apart, a search loads no records that it does not show.
	batches, indexes jetstream.KeyValue
	losses           table[loss]
}

// Add notes an outcome. Of all calls for one move, on any node, only one is first.
func (h History) Add(ctx context.Context, e Ended) (first bool, err error) {
	if time.Since(e.Started) > looseTime {
		if known, err := h.has(ctx, e); known || err != nil {
			return false, err
		}
	}
	if _, err = h.loose.create(ctx, moveKey(e.Move), e); errors.Is(err, ErrExists) {
		return false, nil
	}
	return err == nil, err
}

// has looks where a record is first, and then where it goes, so it misses none that is being packed.
func (h History) has(ctx context.Context, e Ended) (found bool, err error) {
	if _, err = h.loose.entry(ctx, moveKey(e.Move)); !errors.Is(err, ErrNotFound) {
		return err == nil, err
	}
	want := e.Brief()
	err = h.loose.backend.read(ctx, func(ctx context.Context) error {
		return h.scanIndexes(ctx, func(b Brief, _ shelf) { found = found || b.ID == want.ID && b.Account == want.Account })
	})
	return found, err
}

func (h History) stream(ctx context.Context) (jetstream.Stream, error) {
	return h.loose.backend.js.Stream(ctx, "KV_"+historyBucket)
}

// scanLoose visits the loose records, and returns their moves' ids and the last one's number.
// A scan of the batches must come after it, and skip those ids: they may have been packed meanwhile.
func (h History) scanLoose(ctx context.Context, visit func(Ended)) (ids map[string]bool, last uint64, err error) {
	ids = map[string]bool{}
	err = scan(ctx, h.loose.kv, func(entry jetstream.KeyValueEntry) error {
		last = entry.Revision()
		if e, err := endedFormat.Unmarshal(entry.Value()); err == nil { // what does not decode is a newer node's record
			ids[e.ID.String()] = true
			visit(e)
		}
		return nil
	})
	return ids, last, err
}
