package store

import (
	"context"
	"errors"
	"time"
)

// ErrBehind means that a [Feed] has missed moves, or is of a history that has been replaced. Replay gives a new one.
var ErrBehind = errors.New("the feed has fallen behind the history")

// A Feed follows a [History], and gives each move once.
type Feed struct {
	history History
	made    time.Time // the stream that next counts in
	next    uint64
}

// Replay calls ended for every move so far, in no order, and returns a feed of the later ones.
func (h History) Replay(ctx context.Context, ended func(Ended)) (*Feed, error) {
	stream, err := h.stream(ctx)
	if err != nil {
		return nil, err
	}
	loose, last, err := h.scanLoose(ctx, ended)
	if err != nil {
		return nil, err
	}
	batches := map[string]bool{}
	if err := h.scanIndexes(ctx, func(_ Brief, at shelf) { batches[at.batch] = true }); err != nil {
		return nil, err
	}
	for batch := range batches {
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
	info := stream.CachedInfo()
	return &Feed{history: h, made: info.Created, next: max(last, info.State.LastSeq) + 1}, nil
}

// Read calls ended for each move that it has not given yet.
func (f *Feed) Read(ctx context.Context, ended func(Ended)) error {
	stream, err := f.history.stream(ctx)
	if err != nil {
		return err
	}
	info := stream.CachedInfo()
	if !info.Created.Equal(f.made) || info.State.FirstSeq > f.next {
		return ErrBehind
	}
	for ; f.next <= info.State.LastSeq; f.next++ {
		switch e, record, err := readLoose(ctx, stream, f.next); {
		case err == nil:
			ended(e)
		case record == nil: // one that does not decode is a newer node's
			return err
		}
	}
	return nil
}
