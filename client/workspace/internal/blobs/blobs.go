// Package blobs keeps the content of uncommitted files on its way to another
// machine, one after the other in a single file. It stays out of git's object
// store, where other users could read it and where it would pile up.
//
//	blobs.go    the file, and a small file's difference from its version in git
//	pieces.go   a large file as pieces of its earlier versions
//	chunks.go, catalog.go   where a large file is cut; the chunks of its earlier versions
package blobs

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"

	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// A file between these sizes travels as its difference from an older version.
const (
	minDelta = 16 << 10
	MaxDelta = 16 << 20
)

// A Ref says where in the file a blob is.
type Ref struct {
	ID     string `json:"id"`
	Offset int64  `json:"at,omitempty"`
	Size   int64  `json:"size,omitempty"`
	Older  string `json:"older,omitempty"` // the bytes are a zstd frame, with this git blob as its dictionary
	// Pieces, if there are any, make up the blob.
	Pieces []Piece `json:"pieces,omitempty"`
}

// ReadOlder returns a git blob's first [MaxDelta] bytes.
type ReadOlder func(id string) ([]byte, error)

// A Writer fills a file.
type Writer struct {
	file    *os.File
	out     *bufio.Writer
	size    int64
	flushed int64 // of size
	refs    []Ref
	has     map[string]bool
	encoder *zstd.Encoder
}

// Create starts a file that leaves out the blobs which the receiver has been sent already.
func Create(path string, sent []Ref) (*Writer, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, durable.FileMode)
	if err != nil {
		return nil, err
	}
	w := &Writer{file: f, out: bufio.NewWriterSize(f, 256<<10), has: map[string]bool{}}
	for _, ref := range sent {
		w.has[ref.ID] = true
	}
	return w, nil
}

// Has reports whether a blob has been added or sent.
func (w *Writer) Has(id string) bool { return w.has[id] }

// Add reads and closes b, and returns its entry. Older names a blob that the
// receiver's git has, and that b probably resembles; it may be "".
func (w *Writer) Add(b tree.Blob, format tree.Format, older string, readOlder ReadOlder) (tree.Entry, error) {
	if Streams(b.Size, older) {
		e, err := format.Hash(b, w.out)
		if err == nil && e.ID == older {
			return e, w.takeBack()
		}
		return e, w.end(Ref{ID: e.ID, Size: b.Size}, err)
	}
	content := bytes.NewBuffer(make([]byte, 0, b.Size))
	e, err := format.Hash(b, content)
	if err != nil || !e.IsBlob() || e.ID == older || w.has[e.ID] {
		return e, err
	}
	ref, data := Ref{ID: e.ID}, content.Bytes()
	if older != "" && len(data) >= minDelta {
		if delta, err := w.delta(data, older, readOlder); err == nil { // a partial clone may lack the blob
			ref.Older, data = older, delta
		}
	}
	ref.Size = int64(len(data))
	_, err = w.out.Write(data)
	return e, w.end(ref, err)
}

// AddFile adds the file at path under an id of the caller's.
func (w *Writer) AddFile(id, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	size, err := io.Copy(w.out, f)
	return w.end(Ref{ID: id, Size: size}, err)
}

func (w *Writer) delta(data []byte, older string, readOlder ReadOlder) ([]byte, error) {
	dictionary, err := readOlder(older)
	if err != nil {
		return nil, err
	}
	if w.encoder == nil {
		w.encoder, err = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true),
			zstd.WithWindowSize(2*MaxDelta), zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
		if err != nil {
			return nil, err
		}
	}
	if err := w.encoder.ResetWithOptions(nil, zstd.WithEncoderDictRaw(uint32(len(w.refs)+1), dictionary)); err != nil {
		return nil, err
	}
	return w.encoder.EncodeAll(data, nil), nil
}

// end keeps what was written since the last blob, or takes it back if it failed or is not new.
func (w *Writer) end(ref Ref, failure error) error {
	if failure == nil && !w.has[ref.ID] {
		ref.Offset = w.size
		w.refs, w.size, w.has[ref.ID] = append(w.refs, ref), w.size+ref.Size, true
		return nil
	}
	return errors.Join(failure, w.takeBack())
}

func (w *Writer) takeBack() error {
	flushErr := w.out.Flush()
	if end, err := w.file.Seek(0, io.SeekCurrent); err == nil && end == w.size {
		return flushErr // a file that keeps its stamp is not hashed again
	}
	_, err := w.file.Seek(w.size, io.SeekStart)
	return errors.Join(flushErr, err, w.file.Truncate(w.size))
}

// Finish flushes the file as [durable.Cached], and returns what is in it. With no blobs there is no file.
func (w *Writer) Finish() ([]Ref, error) {
	if len(w.refs) == 0 {
		return nil, os.Remove(w.file.Name())
	} else if w.size == w.flushed {
		return w.refs, nil
	}
	return w.refs, errors.Join(w.out.Flush(), durable.Cached.Sync(w.file))
}

// Close releases the file, finished or not.
func (w *Writer) Close() error { return w.file.Close() }

// A Reader finds blobs in files from another machine. The zero value has none.
type Reader struct {
	files []*os.File
	blobs map[string]*located
	stock map[string]*supplier
}

// Load adds the blobs of a file.
func (r *Reader) Load(path string, refs []Ref) error {
	if len(refs) == 0 {
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	if r.files = append(r.files, f); r.blobs == nil {
		r.blobs, r.stock = map[string]*located{}, map[string]*supplier{}
	}
	info, err := f.Stat()
	if err != nil {
		return err
	}
	for _, ref := range refs {
		if ref.Offset < 0 || ref.Size < 0 || ref.Size > info.Size()-ref.Offset || ref.Older != "" && ref.Size > 2*MaxDelta {
			return fmt.Errorf("%s is incomplete", info.Name())
		}
		blob, err := r.locate(ref, f)
		if err != nil {
			return err
		}
		r.blobs[ref.ID] = blob
	}
	return nil
}

// Has reports whether the files hold a blob.
func (r *Reader) Has(id string) bool { return r.blobs[id] != nil }

// Open returns the content of a blob that r has. Nothing checks it against its id.
func (r *Reader) Open(id string, readOlder ReadOlder) (io.Reader, error) {
	blob := r.blobs[id]
	if blob == nil {
		return nil, fmt.Errorf("the content %s did not arrive", id)
	}
	if blob.Older == "" {
		return blob.content(), nil
	}
	frame, err := io.ReadAll(io.NewSectionReader(blob.stored, 0, blob.Size))
	if err != nil {
		return nil, err
	}
	var header zstd.Header
	if err := header.Decode(frame); err != nil {
		return nil, err
	}
	dictionary, err := readOlder(blob.Older)
	if err != nil {
		return nil, err
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(2*MaxDelta),
		zstd.WithDecoderDictRaw(header.DictionaryID, dictionary))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	content, err := decoder.DecodeAll(frame, nil)
	return bytes.NewReader(content), err
}

// Close releases the files.
func (r *Reader) Close() {
	for _, f := range r.files {
		f.Close()
	}
}
