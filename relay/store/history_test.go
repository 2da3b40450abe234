package store

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go/jetstream"

	"baton/client/move"
	"baton/client/trust"
)

// remember stores moves that ended a minute apart, the first at a given time.
func remember(t *testing.T, h History, n int, first time.Time) (moves []Ended) {
	t.Helper()
	for i := range n {
		e := Ended{At: first.Add(time.Duration(i) * time.Minute), State: move.Landed}
		e.Trace = Trace{Move: trust.Move{ID: uuid.New()}, From: fmt.Sprint("From", i%3), Started: e.At}
		_, err := h.loose.create(t.Context(), moveKey(e.Move), e)
		check(t, err)
		moves = append(moves, e)
	}
	return moves
}

func TestPackingChangesNoAnswer(t *testing.T) {
	t.Parallel()
	const expired = 10
	s, ctx := open(t, Options{}), t.Context()
	h := s.History
	behind, err := h.Replay(ctx, func(Ended) {})
	check(t, err)
	moves := slices.Concat(
		remember(t, h, expired, time.Now().Add(-HistoryTime-time.Hour)), remember(t, h, 2*batchSize, time.Now().Add(-24*time.Hour)))
	var want []uuid.UUID
	for _, e := range slices.Backward(moves[expired:]) {
		if e.From == "From1" {
			want = append(want, e.ID)
		}
	}
	verify := func(when string) *Feed {
		var got []uuid.UUID
		for after := (Place{At: math.MaxInt64}); ; {
			page, matched, err := h.Search(ctx, func(b Brief) bool { return b.From == "from1" }, after, 70)
			if check(t, err); matched != len(want) {
				t.Fatalf("%s, %d moves match, want %d", when, matched, len(want))
			} else if len(page) == 0 {
				break
			}
			for _, e := range page {
				got, after = append(got, e.ID), e.Brief().Place
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s, the pages have %d moves that are not the %d, newest first", when, len(got), len(want))
		}
		for _, e := range []Ended{moves[0], moves[len(moves)-1]} {
			e.Resumes++ // as another attempt would tell of it
			if first, err := h.Add(ctx, e); first || err != nil {
				t.Errorf("%s, a move ended a second time (%v)", when, err)
			}
		}
		replayed := 0
		feed, err := h.Replay(ctx, func(Ended) { replayed++ })
		if check(t, err); replayed != len(moves) {
			t.Errorf("%s, %d of %d moves were replayed", when, replayed, len(moves))
		}
		return feed
	}
	verify("loose")

	// A node dies between storing a batch and purging its records.
	var records, index []byte
	for _, e := range moves[:batchSize-1] {
		record, _ := endedFormat.Marshal(e)
		records, index = append(records, record...), e.Brief().appendLine(index)
	}
	check(t, h.putBatch(ctx, moves[batchSize-2].ID.String(), records, index))
	midRestore := verify("half packed")

	check(t, h.Pack(ctx))
	check(t, s.EndLoss(ctx)) // as a restore does, during which this node has packed
	if err := midRestore.Read(ctx, func(Ended) {}); !errors.Is(err, ErrBehind) {
		t.Errorf("a feed from before a restore gave %v", err)
	}
	feed := verify("packed")
	if loose, _, _ := h.scanLoose(ctx, func(Ended) {}); len(loose) != len(moves)-(batchSize-1) {
		t.Errorf("%d moves are still loose", len(loose))
	}
	if err := behind.Read(ctx, func(Ended) {}); !errors.Is(err, ErrBehind) {
		t.Errorf("a feed that missed a batch gave %v", err)
	}
	remember(t, h, 3, time.Now())
	for _, want := range []int{3, 0} {
		read := 0
		if check(t, feed.Read(ctx, func(Ended) { read++ })); read != want {
			t.Errorf("the feed gave %d moves, want %d", read, want)
		}
	}
}

func TestAStoredBatchOpens(t *testing.T) {
	t.Parallel()
	h, ctx := open(t, Options{}).History, t.Context()
	read := func(name string) []byte {
		data, err := os.ReadFile("testdata/formats/baton.relay." + name)
		check(t, err)
		return data
	}
	for file, bucket := range map[string]jetstream.KeyValue{"batch-records.v1.bin": h.batches, "batch-index.v1.txt": h.indexes} {
		_, err := bucket.Put(ctx, "one", read(file))
		check(t, err)
	}
	record := read("ended-move.v1.json")
	want, err := endedFormat.Unmarshal(record)
	check(t, err)
	var briefs []Brief
	check(t, h.scanIndexes(ctx, func(b Brief, _ shelf) { briefs = append(briefs, b) }))
	records, err := h.records(ctx, "one")
	if check(t, err); !slices.Equal(briefs, []Brief{want.Brief()}) || len(records) != 1 || !bytes.HasPrefix(record, records[0]) {
		t.Errorf("the batch has %+v and %s", briefs, records)
	}
}

func TestATraceStaysShort(t *testing.T) {
	trace, at := Trace{Progress: move.Progress{Phase: move.PhaseCopy}}, time.Now()
	for range 1000 {
		trace.Enter(move.PhaseStalled, at)
		trace.Enter(move.PhaseCheck, at)
	}
	trace.Enter(move.PhaseFinish, at)
	trace.Enter("", at)
	if s := trace.Steps; len(s) != maxSteps || s[0].Phase != move.PhaseCopy || s[maxSteps-1].Phase != move.PhaseFinish {
		t.Errorf("the steps are %v", s)
	}
}
