package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go/jetstream"

	"baton/daemon/durable"
)

const (
	// batchSize keeps a batch far below the size of a message, and quick to open for one move.
	batchSize = 256
	// looseTime is the least time that an ended move stays loose.
	looseTime = time.Minute
)

// Each value of a batch is a line in its format, and then a line for each move: its
// record as it was stored, all compressed together, or its [Brief].
var (
	recordsFormat = durable.Format[batchHead]{Name: "baton.relay.batch-records", Version: 1}
	indexFormat   = durable.Format[batchHead]{Name: "baton.relay.batch-index", Version: 1}
)

type batchHead struct {
	Moves int `json:"moves"`
}

// A shelf is where a packed move is.
type shelf struct {
	batch string
	line  int
}

// Pack packs the oldest loose records, until fewer than two batches of them are left. It may be cut
// off or run on two nodes at once: a batch ends at a fixed number, so it is made again with the same key.
func (h History) Pack(ctx context.Context) error {
	for {
		stream, err := h.stream(ctx)
		if err != nil {
			return err
		}
		state := stream.CachedInfo().State
		end := (state.FirstSeq/batchSize + 1) * batchSize
		if state.LastSeq < end+batchSize {
			return nil
		}
		// The last is read first, since it is the one that may be too young.
		last, _, err := readLoose(ctx, stream, end-1)
		if err != nil || time.Since(last.At) < looseTime {
			return err
		}
		var records, index []byte
		for number := state.FirstSeq; number < end; number++ {
			e, record, err := readLoose(ctx, stream, number)
			if err != nil {
				return err
			}
			records, index = append(records, record...), e.Brief().appendLine(index)
		}
		if err := h.putBatch(ctx, last.ID.String(), records, index); err != nil {
			return err
		}
		if err := stream.Purge(ctx, jetstream.WithPurgeSequence(end)); err != nil {
			return err
		}
	}
}

// readLoose reads a record by its number. Records are written once and leave in order, so the numbers have no gaps.
func readLoose(ctx context.Context, stream jetstream.Stream, number uint64) (e Ended, record []byte, err error) {
	m, err := stream.GetMsg(ctx, number)
	if err != nil {
		return e, nil, err
	}
	e, err = endedFormat.Unmarshal(m.Data)
	return e, m.Data, err
}

// putBatch stores the index last, since that is how a batch is found.
func (h History) putBatch(ctx context.Context, batch string, records, index []byte) error {
	put := func(bucket jetstream.KeyValue, format durable.Format[batchHead], body []byte) error {
		head, _ := format.Marshal(batchHead{Moves: bytes.Count(index, []byte("\n"))}) // a number
		return h.loose.backend.write(ctx, func(ctx context.Context) error {
			_, err := bucket.Put(ctx, batch, append(head, body...))
			return err
		})
	}
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(256<<10)) // the options are valid
	if err := put(h.batches, recordsFormat, encoder.EncodeAll(records, nil)); err != nil {
		return err
	}
	return put(h.indexes, indexFormat, index)
}

func bodyOf(entry jetstream.KeyValueEntry, format durable.Format[batchHead]) ([]byte, error) {
	head, body, _ := bytes.Cut(entry.Value(), []byte("\n"))
	_, err := format.Unmarshal(head)
	return body, err
}

// scanIndexes visits every packed move.
func (h History) scanIndexes(ctx context.Context, visit func(Brief, shelf)) error {
	return scan(ctx, h.indexes, func(entry jetstream.KeyValueEntry) error {
		index, err := bodyOf(entry, indexFormat)
		if err != nil {
			return err
		}
		at := shelf{batch: entry.Key()}
		for line := range strings.Lines(string(index)) {
			visit(parseBrief(line), at)
			at.line++
		}
		return nil
	})
}

// records returns a batch's records, or none if it has expired.
func (h History) records(ctx context.Context, batch string) ([][]byte, error) {
	entry, err := fetch(ctx, h.loose.backend, h.batches.Get, batch)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	packed, err := bodyOf(entry, recordsFormat)
	if err != nil {
		return nil, err
	}
	decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // the option is valid
	defer decoder.Close()
	records, err := decoder.DecodeAll(packed, nil)
	if err != nil {
		return nil, fmt.Errorf("damaged %s: %w", recordsFormat.Name, err)
	}
	return bytes.Split(bytes.TrimSpace(records), []byte("\n")), nil
}
