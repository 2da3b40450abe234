package store

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// ErrBehind means that a [Feed] has missed moves, or is of a history that has been replaced. Replay gives a new one.
var ErrBehind = errors.New("the feed has fallen behind the history")

// A Feed follows a [History], and gives each move once.
type Feed struct {
	history History
	seen    extent
	next    uint64
}

// An extent is how far a history reaches.
type extent struct {
	loose    jetstream.Stream
	restored time.Time // when a restore last ended, which may have added older moves
}

func (h History) extent(ctx context.Context) (e extent, err error) {
	l, err := h.losses.get(ctx, lossKey)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return e, err
	}
	e.restored = l.Ended
	e.loose, err = h.stream(ctx)
	return e, err
}

// Replay calls ended for every move so far, in no order, and returns a feed of the later ones.
func (h History) Replay(ctx context.Context, ended func(Ended)) (*Feed, error) {
	seen, err := h.extent(ctx)
	if err != nil {
		return nil, err
	}
	loose, last, err := h.scanLoose(ctx, ended)
	if err != nil {
		return nil, err
	}
	var batches []string
	err = h.scanIndexes(ctx, func(_ Brief, at shelf) {
		if at.line == 0 {
			batches = append(batches, at.batch)
		}
	})
	if err != nil {
		return nil, err
	}
	for _, batch := range batches {
		records, err := h.records(ctx, batch)
		if err != nil {
			return nil, err
		}
		for _, record := range records {
			if e, err := endedFormat.Unmarshal(record); err == nil && !loose[e.ID.String()] {
				ended(e)
			}
		}
	}
	return &Feed{history: h, seen: seen, next: max(last, seen.loose.CachedInfo().State.LastSeq) + 1}, nil
}

// Read calls ended for each move that it has not given yet.
func (f *Feed) Read(ctx context.Context, ended func(Ended)) error {
	now, err := f.history.extent(ctx)
	if err != nil {
		return err
	}
	info, before := now.loose.CachedInfo(), f.seen.loose.CachedInfo()
	if !now.restored.Equal(f.seen.restored) || !info.Created.Equal(before.Created) || info.State.FirstSeq > f.next {
		return ErrBehind
	}
	for ; f.next <= info.State.LastSeq; f.next++ {
		switch e, record, err := readLoose(ctx, now.loose, f.next); {
		case err == nil:
			ended(e)
		case record == nil: // one that does not decode is a newer node's
			return err
		}
	}
	return nil
}
