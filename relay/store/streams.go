package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// HistoryTime is how long a move that has ended can be found.
const HistoryTime = 30 * 24 * time.Hour

// How long things are kept, and how much of them.
const (
	historyBytes = 256 << 20
	maxBatches   = 2048
	codeTime     = 24 * time.Hour
	// markerTime is how long the mark of a deleted record stays for watchers to see.
	markerTime = time.Hour
)

const (
	accountBucket  = "baton_accounts"
	codeBucket     = "baton_codes"
	moveBucket     = "baton_moves"
	historyBucket  = "baton_history"
	batchBucket    = "baton_archive"
	indexBucket    = "baton_index"
	tallyBucket    = "baton_tally"
	secretBucket   = "baton_secrets"
	sightingBucket = "baton_sightings"
	parkedStream   = "baton_parked"
)

// streams describes all that the store has in JetStream. The buckets are spelt
// out as streams, because nats.go makes every bucket with direct reads, which any
// follower may answer with what it had a moment ago. Here only a leader answers.
func streams(o Options) []jetstream.StreamConfig {
	bucket := func(name string, age time.Duration) jetstream.StreamConfig {
		return jetstream.StreamConfig{
			Name: "KV_" + name, Subjects: []string{"$KV." + name + ".>"}, MaxAge: age,
			AllowRollup: true, DenyDelete: true, AllowMsgTTL: true, Discard: jetstream.DiscardNew,
		}
	}
	moves := bucket(moveBucket, max(HistoryTime, o.ParkTime))
	moves.SubjectDeleteMarkerTTL = markerTime // or a move that expires would stay in every mirror
	history := bucket(historyBucket, HistoryTime)
	history.MaxBytes, history.Discard = historyBytes, jetstream.DiscardOld
	// Bounded by number, since NATS sets a stream's MaxBytes aside, on every replica.
	packed := func(name string) jetstream.StreamConfig {
		config := bucket(name, HistoryTime)
		config.MaxMsgs, config.Discard = maxBatches, jetstream.DiscardOld
		return config
	}
	parked := jetstream.StreamConfig{
		Name: parkedStream, Subjects: []string{parkedSubjects + ">"},
		MaxAge: o.ParkTime, MaxBytes: cmp.Or(o.ParkedBytes, -1), Discard: jetstream.DiscardNew,
	}
	streams := []jetstream.StreamConfig{
		bucket(accountBucket, 0), bucket(codeBucket, codeTime), bucket(secretBucket, 0), bucket(sightingBucket, 0), moves,
		history, packed(batchBucket), packed(indexBucket), bucket(tallyBucket, 0), parked,
	}
	for i := range streams {
		streams[i].MaxMsgsPerSubject, streams[i].Replicas, streams[i].AllowDirect = 1, o.NATS.Replicas, o.NATS.Replicas == 1
	}
	return streams
}

// createStreams makes the streams that are missing, and brings the others' settings up to
// date. Each is waited for alone: a new stream drops requests until it has a leader,
// and starting over each time would keep nodes that start together waiting on each other.
func (b *backend) createStreams(ctx context.Context, streams []jetstream.StreamConfig) error {
	for _, config := range streams {
		err := b.await(ctx, func(ctx context.Context) error {
			_, err := b.js.CreateOrUpdateStream(ctx, config)
			return err
		})
		if err != nil {
			return fmt.Errorf("stream %s: %w", config.Name, err)
		}
	}
	return nil
}

// restoreStreams makes the streams again if somebody has deleted one, and tells gone of each first.
func (b *backend) restoreStreams(ctx context.Context, streams []jetstream.StreamConfig, gone func(stream string)) error {
	for _, config := range streams {
		_, err := b.js.Stream(ctx, config.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			b.log.Error("a stream is gone, and starts again empty", "stream", config.Name)
			gone(config.Name)
			_, err = b.js.CreateStream(ctx, config)
			b.reset.Ring()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
