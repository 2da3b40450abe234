package store

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A History reads the moves that end on any node, each once.
type History struct {
	store  *Store
	since  time.Time // when the first unread record was stored, at the earliest
	latest uint64
}

// History starts with the moves that ended after since, or with the latest few if
// those go back further. The rest is never read.
func (s *Store) History(since time.Time, latest uint64) *History {
	return &History{store: s, since: since, latest: latest}
}

// Follow calls f for each move, oldest first, until ctx ends or the feed breaks
// off. Called again, it goes on where it stopped.
func (h *History) Follow(ctx context.Context, f func(Ended)) error {
	stream, err := h.store.js.Stream(ctx, "KV_"+historyBucket)
	if err != nil {
		return err
	}
	// Records are written once and expire in order, so their numbers have no gaps.
	if state := stream.CachedInfo().State; h.latest > 0 && state.Msgs > 0 {
		m, err := stream.GetMsg(ctx, max(state.FirstSeq, state.LastSeq-min(state.LastSeq, h.latest)+1))
		if err != nil {
			return err
		}
		if m.Time.Before(h.since) {
			h.since = m.Time
		}
	}
	h.latest = 0
	// An ordered consumer would mend itself by number, and so miss all of a stream
	// that starts again from 1. This one fails, and the next starts by time.
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: new(h.since), AckPolicy: jetstream.AckNonePolicy,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullHeartbeat(2*time.Second), jetstream.WithMessagesErrOnMissingHeartbeat(true))
	if err != nil {
		return err
	}
	defer messages.Stop()
	for next := uint64(1); ; next++ {
		m, err := messages.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		about, err := m.Metadata()
		if err != nil {
			return err
		}
		if about.Sequence.Consumer != next {
			return errors.New("a record was lost on its way")
		}
		h.since = about.Timestamp.Add(time.Nanosecond)
		// What does not decode is a newer node's record.
		if e, err := endedFormat.Unmarshal(m.Data()); err == nil {
			f(e)
		}
	}
}
