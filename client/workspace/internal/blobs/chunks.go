package blobs

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/cespare/xxhash/v2"
)

// A large file is cut where its bytes say so, and an insertion moves no cut but its
// neighbours. A chunk has about twice minChunk bytes.
const (
	minChunk = 32 << 10
	maxChunk = 256 << 10
	cutMask  = (minChunk - 1) << 49 // the top bits depend on the most bytes
)

// gear gives each byte its share in the rolling hash.
var gear = func() (table [256]uint64) {
	for i := range table {
		table[i] = xxhash.Sum64([]byte{byte(i)})
	}
	return table
}()

// firstCut returns the length of data's first chunk.
func firstCut(data []byte) int {
	var hash uint64
	end := min(len(data), maxChunk)
	for i := minChunk; i < end; i++ {
		if hash = hash<<1 + gear[data[i]]; hash&cutMask == 0 {
			return i + 1
		}
	}
	return end
}

// A chunk is known by a fast hash. A collision cannot do harm, since whoever puts a file together checks its id.
type chunk struct {
	Sum  uint64
	Size uint32
}

// Chunks lists a file's chunks in order.
type Chunks []byte

const chunkRecord = 12

// all yields each chunk with its place in the file.
func (list Chunks) all() iter.Seq2[int64, chunk] {
	return func(yield func(int64, chunk) bool) {
		var at int64
		for record := range slices.Chunk(list[:len(list)-len(list)%chunkRecord], chunkRecord) {
			c := chunk{binary.BigEndian.Uint64(record), binary.BigEndian.Uint32(record[8:])}
			if !yield(at, c) {
				return
			}
			at += int64(c.Size)
		}
	}
}

// A chunker cuts what is written to it.
type chunker struct {
	found   func(chunk, []byte) error // may be nil
	chunks  Chunks
	pending []byte
}

func (c *chunker) Write(p []byte) (int, error) {
	if c.pending = append(c.pending, p...); len(c.pending) < 4*maxChunk {
		return len(p), nil
	}
	return len(p), c.cut(maxChunk)
}

// cut takes chunks off until at most rest bytes are pending.
func (c *chunker) cut(rest int) (err error) {
	data := c.pending
	for len(data) > rest && err == nil {
		n := firstCut(data)
		next := chunk{xxhash.Sum64(data[:n]), uint32(n)}
		c.chunks = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(c.chunks, next.Sum), next.Size)
		if c.found != nil {
			err = c.found(next, data[:n])
		}
		data = data[n:]
	}
	c.pending = append(c.pending[:0], data...)
	return err
}
