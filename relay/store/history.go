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

// Ended is a move whose outcome is known.
type Ended struct {
	Trace
	At     time.Time   `json:"at"`
	State  move.State  `json:"state"`
	Reason move.Reason `json:"reason,omitempty"`
}

// FrozenFor is how long the chat was frozen, less the time that it lay parked
// for a sleeping target, which says nothing of the relay's speed.
func (e Ended) FrozenFor() (d time.Duration, froze bool) {
	if e.Frozen.IsZero() {
		return 0, false
	}
	return max(e.At.Sub(e.Frozen)-e.Spent[move.PhaseParked], 0), true
}

// History holds the moves that have ended, on any node.
type History struct{ table table[Ended] }

// Add notes an outcome. Of all calls for one move, on any node, only one is first.
func (h History) Add(ctx context.Context, e Ended) (first bool, err error) {
	if _, err = h.table.create(ctx, moveKey(e.Move), e); errors.Is(err, ErrExists) {
		return false, nil
	}
	return err == nil, err
}

// A Feed reads a [History], each move once.
type Feed struct {
	js     jetstream.JetStream
	since  time.Time // when the first unread record was stored, at the earliest
	latest uint64
}

// Feed starts with the moves that ended after since, or with the latest few if
// those go back further. The rest is never read.
func (h History) Feed(since time.Time, latest uint64) *Feed {
	return &Feed{js: h.table.backend.js, since: since, latest: latest}
}

// Follow calls ended for each move, oldest first, until ctx ends or the feed breaks
// off. Called again, it goes on where it stopped.
func (f *Feed) Follow(ctx context.Context, ended func(Ended)) error {
	stream, err := f.js.Stream(ctx, "KV_"+historyBucket)
	if err != nil {
		return err
	}
	// Records are written once and expire in order, so their numbers have no gaps.
	if state := stream.CachedInfo().State; f.latest > 0 && state.Msgs > 0 {
		m, err := stream.GetMsg(ctx, max(state.FirstSeq, state.LastSeq-min(state.LastSeq, f.latest)+1))
		if err != nil {
			return err
		}
		if m.Time.Before(f.since) {
			f.since = m.Time
		}
	}
	f.latest = 0
	// After a break an ordered consumer goes on by sequence number, and would miss all
	// of a stream that was made anew. This one fails, and the next starts by time.
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: new(f.since), AckPolicy: jetstream.AckNonePolicy,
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
		f.since = about.Timestamp.Add(time.Nanosecond)
		// What does not decode is a newer node's record.
		if e, err := endedFormat.Unmarshal(m.Data()); err == nil {
			ended(e)
		}
	}
}
