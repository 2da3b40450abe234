// Package pass owns the format in which one link brings another's copy of a
// bundle up to date.
//
// The target lists the hashes of the blocks that it has. A pass is then a list
// of files, each with the prefix that the target keeps and the bytes that follow,
// as one compressed stream. So a first copy, the tail after a freeze, a resume
// and a return trip are the same thing. The package knows nothing of keys.
//
// Each end hashes only bytes that it has read or written itself during the move,
// and reads a file again if anything else has changed it since. So equal digests
// mean equal files. The source reads its append-only log just once.
//
//	send.go     the source: planning, compression, the size of a page
//	receive.go  the target: applying a pass to its staging folder
//	plan.go     which bytes a pass holds, and in what order
//	hashes.go, stamp.go   block hashes and the digest; whether a file has changed
package pass

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"maps"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// blockSize is the unit in which copies are compared.
const blockSize = 1 << 20

// Blocks describes one file by the hashes of its blocks. The last may be short.
type Blocks struct {
	Size   int64  `json:"size"`
	Hashes []byte `json:"hashes"`
}

// hash returns the hash of block i, or nil if there is none.
func (b Blocks) hash(i int64) []byte {
	if end := (i + 1) * sha256.Size; end <= int64(len(b.Hashes)) {
		return b.Hashes[end-sha256.Size : end]
	}
	return nil
}

// An Inventory describes a copy of a bundle, by path.
type Inventory map[string]Blocks

// Digest identifies the whole bundle. The salt keeps anybody who lacks it from
// testing a guess at the content.
func (inv Inventory) Digest(salt []byte) [sha256.Size]byte {
	mac := hmac.New(sha256.New, salt)
	for _, path := range slices.Sorted(maps.Keys(inv)) {
		fmt.Fprintf(mac, "%q %d\n", path, inv[path].Size)
		mac.Write(inv[path].Hashes)
	}
	return [sha256.Size]byte(mac.Sum(nil))
}

// A hasher holds the block hashes of a file's first size bytes.
type hasher struct {
	size int64
	full []byte    // of the whole blocks
	tail hash.Hash // of the bytes after them
}

// An opener opens a file for each read, so that no file stays open between calls.
type opener func() (*os.File, error)

func newHasher() *hasher { return &hasher{tail: sha256.New()} }

func (h *hasher) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(int64(len(rest)), blockSize-h.size%blockSize)
		h.tail.Write(rest[:n])
		h.size, rest = h.size+n, rest[n:]
		if h.size%blockSize == 0 {
			h.full = h.tail.Sum(h.full)
			h.tail.Reset()
		}
	}
	return len(p), nil
}

func (h *hasher) blocks() Blocks {
	hashes := slices.Clone(h.full)
	if h.size%blockSize != 0 {
		hashes = h.tail.Sum(hashes)
	}
	return Blocks{Size: h.size, Hashes: hashes}
}

// seek makes h cover exactly size bytes of file, and reads only what it lacks.
func (h *hasher) seek(file opener, size int64) error {
	if size < h.size {
		whole := size / blockSize
		h.size, h.full = whole*blockSize, h.full[:whole*sha256.Size]
		h.tail.Reset()
	}
	if err := h.read(file, min(size, (h.size+blockSize-1)/blockSize*blockSize)); err != nil {
		return err
	}
	if err := h.readBlocks(file, (size-h.size)/blockSize); err != nil {
		return err
	}
	return h.read(file, size)
}

// readBlocks hashes the next n blocks on all cores. h must end at a block's end.
func (h *hasher) readBlocks(file opener, n int64) error {
	hashes := make([][]byte, n)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range n {
		group.Go(func() error {
			block := &hasher{size: h.size + i*blockSize, tail: sha256.New()}
			err := block.read(file, block.size+blockSize)
			hashes[i] = block.full
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	h.size, h.full = h.size+n*blockSize, append(h.full, slices.Concat(hashes...)...)
	return nil
}

// read hashes the bytes of file from h.size up to size.
func (h *hasher) read(file opener, size int64) error {
	if size == h.size {
		return nil
	}
	f, err := file()
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.CopyN(h, io.NewSectionReader(f, h.size, size-h.size), size-h.size)
	return err
}

// keepCommon makes h cover as much of the first size bytes of file as the other copy has.
func (h *hasher) keepCommon(file opener, size int64, other Blocks) error {
	if err := h.seek(file, min(size, max(other.Size, 0))); err != nil {
		return err
	}
	ours, same := h.blocks(), int64(0)
	for ours.hash(same) != nil && slices.Equal(ours.hash(same), other.hash(same)) {
		same++
	}
	return h.seek(file, min(same*blockSize, h.size))
}
