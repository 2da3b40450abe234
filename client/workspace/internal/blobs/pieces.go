package blobs

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// A Piece is a stretch of a large blob. It is taken from an earlier blob, or from
// one in the receiver's stock: a file that it has already.
type Piece struct {
	From string `json:"from,omitempty"` // "" for the ref's own bytes
	At   int64  `json:"at,omitempty"`
	Size int64  `json:"size"`
}

// Streams reports whether a file is too large to be compared with an older version in memory.
func Streams(size int64, older string) bool { return size > MaxDelta || older == "" && size > Large }

// Extend opens a file that holds refs, to add more.
func Extend(path string, refs []Ref) (*Writer, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, durable.FileMode)
	if err != nil {
		return nil, err
	}
	w := &Writer{file: f, out: bufio.NewWriter(f), refs: slices.Clone(refs), has: map[string]bool{}, size: Stored(refs)}
	for _, ref := range refs {
		w.has[ref.ID] = true
	}
	w.flushed = w.size
	end, err := f.Seek(0, io.SeekEnd)
	if err == nil && end < w.size {
		err = fmt.Errorf("%s is incomplete", path)
	} else if err == nil && end > w.size {
		err = w.takeBack()
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return w, nil
}

// Stored returns how many bytes refs take in their file.
func Stored(refs []Ref) (n int64) {
	for _, ref := range refs {
		n += ref.Size
	}
	return n
}

// Stocked returns the blobs that refs expect in the receiver's stock.
func Stocked(refs []Ref) (ids []string) {
	seen := map[string]bool{"": true}
	for _, ref := range refs {
		for _, piece := range ref.Pieces {
			if !seen[piece.From] {
				ids, seen[piece.From] = append(ids, piece.From), true
			}
		}
		seen[ref.ID] = true
	}
	return ids
}

// AddLarge is [Writer.Add] for a file that [Streams]. It leaves out each chunk of
// a version that has been added before, or is in the receiver's stock.
func (w *Writer) AddLarge(f File, older string, inStock func(id string) bool) (tree.Entry, error) {
	has := func(id string) bool { return w.has[id] || inStock(id) }
	e, known := f.known()
	var ref Ref
	var err error
	if known && (e.ID == older || has(e.ID)) {
		f.Close()
	} else {
		e, ref, err = w.addChunks(f, has)
	}
	switch {
	case err == nil && e.ID == older:
		return e, w.takeBack()
	case err == nil && inStock(e.ID):
		ref, err = Ref{Pieces: []Piece{{From: e.ID, Size: f.Size}}}, w.takeBack()
	}
	ref.ID = e.ID
	return e, w.end(ref, err)
}

func (w *Writer) addChunks(f File, has func(id string) bool) (e tree.Entry, ref Ref, err error) {
	useful := slices.DeleteFunc(slices.Clone(f.versions), func(v Version) bool { return !has(v.ID) })
	places := map[chunk]Piece{}
	for _, v := range useful {
		for at, c := range v.Chunks.all() {
			places[c] = Piece{v.ID, at, int64(c.Size)}
		}
	}
	f.versions = append(useful, f.versions...) // the catalog keeps the first
	e, err = f.read(func(c chunk, data []byte) (err error) {
		piece, ok := places[c]
		if !ok {
			piece = Piece{At: ref.Size, Size: int64(c.Size)}
			ref.Size += piece.Size
			_, err = w.out.Write(data)
		}
		if n := len(ref.Pieces) - 1; n >= 0 && ref.Pieces[n].From == piece.From && ref.Pieces[n].At+ref.Pieces[n].Size == piece.At {
			ref.Pieces[n].Size += piece.Size
		} else {
			ref.Pieces = append(ref.Pieces, piece)
		}
		return err
	})
	return e, ref, err
}

// ErrNotInStock means that a blob needs a file that the receiver no longer has.
var ErrNotInStock = errors.New("only its changes were sent, and the copy here has changed since: move the chat again")

// A located is a blob in a reader.
type located struct {
	Ref
	stored *io.SectionReader
	size   int64       // of its content, unless it has Older
	starts []int64     // of its pieces
	from   []*supplier // for its pieces
}

// A supplier has the content of a blob. One that stands for a file of the stock has none until that is found.
type supplier struct {
	io.ReaderAt
	blob *located // nil in the stock
}

// locate checks a ref's pieces, and ties them to the blobs that have been loaded.
func (r *Reader) locate(ref Ref, file *os.File) (*located, error) {
	blob := &located{Ref: ref, stored: io.NewSectionReader(file, ref.Offset, ref.Size)}
	if len(ref.Pieces) == 0 {
		blob.size = ref.Size
	}
	own := &supplier{ReaderAt: blob.stored}
	for _, piece := range ref.Pieces {
		if piece.At < 0 || piece.At > protocol.MaxBundleBytes || piece.Size <= 0 || piece.Size > protocol.MaxBundleBytes-blob.size {
			return nil, fmt.Errorf("the content %q has a bad piece", ref.ID)
		}
		from := own
		if earlier := r.blobs[piece.From]; earlier != nil && piece.From != "" {
			from = &supplier{earlier.content(), earlier}
		} else if piece.From != "" {
			from = cmp.Or(r.stock[piece.From], &supplier{})
			r.stock[piece.From] = from
		}
		blob.starts, blob.from = append(blob.starts, blob.size), append(blob.from, from)
		blob.size += piece.Size
	}
	return blob, nil
}

func (b *located) content() *io.SectionReader {
	if len(b.Pieces) == 0 {
		return io.NewSectionReader(b.stored, 0, b.size)
	}
	return io.NewSectionReader(b, 0, b.size)
}

// ReadAt reads from a blob's pieces, within its size.
func (b *located) ReadAt(p []byte, at int64) (n int, err error) {
	i, exact := slices.BinarySearch(b.starts, at)
	if !exact {
		i--
	}
	for ; n < len(p); i++ {
		skip := at + int64(n) - b.starts[i]
		part := p[n:][:min(int64(len(p)-n), b.Pieces[i].Size-skip)]
		if b.from[i].ReaderAt == nil {
			return n, ErrNotInStock
		} else if got, err := b.from[i].ReadAt(part, b.Pieces[i].At+skip); errors.Is(err, io.EOF) && got < len(part) {
			return n, ErrNotInStock
		} else if got < len(part) {
			return n, err
		}
		n += len(part)
	}
	return n, nil
}

// Wants reports whether a blob that r has takes pieces from this one in the stock.
func (r *Reader) Wants(id string) bool { return r.stock[id] != nil && r.stock[id].ReaderAt == nil }

// Supply gives r the file of the stock that it [Reader.Wants]. It stays open, so it may then be replaced.
func (r *Reader) Supply(id, path string) error {
	f, err := os.Open(path)
	if err == nil {
		r.files, r.stock[id].ReaderAt = append(r.files, f), f
	}
	return err
}

// Lacks reports whether a blob needs a file of the stock that has not been supplied.
func (r *Reader) Lacks(id string) bool {
	seen := map[*located]bool{nil: true}
	var lacks func(*located) bool
	lacks = func(b *located) bool {
		if seen[b] {
			return false
		}
		seen[b] = true
		return slices.ContainsFunc(b.from, func(s *supplier) bool { return s.ReaderAt == nil || lacks(s.blob) })
	}
	return lacks(r.blobs[id])
}

// Size returns the size of a blob's content, or of its difference from an older one.
func (r *Reader) Size(id string) int64 {
	if blob := r.blobs[id]; blob != nil {
		return blob.size
	}
	return 0
}
