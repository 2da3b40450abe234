package store

import (
	"context"
	"errors"
	"sort"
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
	since  time.Time
	latest uint64
	made   time.Time // the stream that next counts in
	next   uint64
}

// Feed starts with the moves that ended after since, or with the latest few if
// those go back further. The rest is never read.
func (h History) Feed(since time.Time, latest uint64) *Feed {
	return &Feed{js: h.table.backend.js, since: since, latest: latest}
}

// Read calls ended for each move that it has not given yet, oldest first.
func (f *Feed) Read(ctx context.Context, ended func(Ended)) error {
	stream, err := f.js.Stream(ctx, "KV_"+historyBucket)
	if err != nil {
		return err
	}
	// Records are written once and expire in order, so their numbers have no gaps.
	info := stream.CachedInfo()
	if !info.Created.Equal(f.made) {
		old := sort.Search(int(info.State.Msgs)-int(f.latest), func(i int) bool {
			m, err := stream.GetMsg(ctx, info.State.FirstSeq+uint64(i))
			return err != nil || m.Time.After(f.since)
		})
		f.made, f.next = info.Created, info.State.FirstSeq+uint64(old)
	}
	for f.next = max(f.next, info.State.FirstSeq, 1); f.next <= info.State.LastSeq; f.next++ {
		m, err := stream.GetMsg(ctx, f.next)
		if err != nil {
			return err
		}
		if e, err := endedFormat.Unmarshal(m.Data); err == nil { // what does not decode is a newer node's record
			ended(e)
		}
	}
	return nil
}
