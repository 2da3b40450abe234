package pass

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"

	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const (
	// Each hop holds a page until it has all of it, so small pages suit a slow link,
	// and each page is a call, so large ones suit a fast link. Pages grow from
	// minPage only where a pass has so many that the delay of one does not count.
	minPage   = 64 << 10
	manyPages = 1024
	// MaxPage leaves room for sealing within a frame of 256 KiB.
	MaxPage = 240 << 10

	window     = 8 << 20
	bufferSize = 128 << 10
	maxHeader  = 16 << 20
	// clockTick is how long after a write the next may leave the same timestamp.
	clockTick = 20 * time.Millisecond
	// worthWaiting is the size above which waiting that out beats hashing twice.
	worthWaiting = 16 << 20
)

// A Sender makes the passes of one move, one at a time. It remembers what it
// hashed, so a later pass reads only the files and tails that changed.
type Sender struct {
	files []*sent
	plan  Plan
}

type sent struct {
	protocol.BundleFile
	*hasher
	seen   stamp // when hashing began
	stable bool  // any write after that changes the stamp
}

func (f *sent) open() (*os.File, error) { return os.Open(f.Local) }

// Plan compares files with what the target has.
func (s *Sender) Plan(files []protocol.BundleFile, have Inventory) (Plan, error) {
	return s.hash(files, func(f *sent) error { return f.keepCommon(f.open, f.Size, have[f.Path]) })
}

// HashAhead hashes whole files, so that a later [Sender.Plan] need not. That reports any fault.
func (s *Sender) HashAhead(files []protocol.BundleFile) {
	_, _ = s.hash(files, func(f *sent) error { return f.seek(f.open, f.Size) })
}

// hash has advance hash the start of each file, and plans to send the rest.
func (s *Sender) hash(files []protocol.BundleFile, advance func(*sent) error) (Plan, error) {
	before := make(map[string]*sent, len(s.files))
	for _, f := range s.files {
		before[f.Path] = f
	}
	hashed, plan := make([]*sent, len(files)), make(Plan, len(files))
	s.plan = nil
	err := wait.Each(len(files), func(i int) error {
		f, err := track(files[i], before[files[i].Path])
		if err == nil {
			err = advance(f)
		}
		if err == nil {
			hashed[i], plan[i] = f, Entry{Path: f.Path, Keep: f.size, Size: f.Size}
		}
		return readError(files[i], err)
	})
	if s.files = slices.DeleteFunc(hashed, func(f *sent) bool { return f == nil }); err == nil {
		s.plan = plan
	}
	return s.plan, err
}

// track returns file with its earlier hashes, if they still hold.
func track(file protocol.BundleFile, before *sent) (*sent, error) {
	now, err := stampOf(file.Local)
	if err != nil {
		return nil, err
	}
	if age := now.age(); age >= 0 && age < clockTick && file.Size > worthWaiting && !file.AppendOnly {
		time.Sleep(clockTick - age)
	}
	f := &sent{BundleFile: file, hasher: newHasher(), seen: now, stable: now.age() >= clockTick}
	if before != nil && (before.stable && now.same(before.seen) || file.AppendOnly && now.Ino == before.seen.Ino) {
		f.hasher = before.hasher
	}
	return f, nil
}

// ErrShrunk means that a file is no longer as it was listed.
var ErrShrunk = errors.New("got shorter while it was being sent")

func readError(file protocol.BundleFile, err error) error {
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s %w", file.Local, ErrShrunk)
	}
	return err
}

// Inventory describes the bundle of the latest plan. It fails until every page
// of that plan has been made.
func (s *Sender) Inventory() (Inventory, error) {
	inventory := make(Inventory, len(s.files))
	for _, f := range s.files {
		if f.size != f.Size {
			return nil, errors.New("the pass has not been read to its end")
		}
		inventory[f.Path] = f.blocks()
	}
	return inventory, nil
}

// Pages is the stream of one pass: a header, then the bytes of its plan. The
// same header, plan and files give the same pages.
type Pages struct {
	files   []*sent
	steps   []step
	full    int // the size at which a page is sent
	done    int64
	buffer  []byte
	encoder *zstd.Encoder // nil once all is compressed
	out     bytes.Buffer
}

// Pages starts the stream of the latest plan. The header is the caller's, and
// must tell the target that plan.
func (s *Sender) Pages(header []byte) (*Pages, error) {
	p := &Pages{files: s.files, steps: s.plan.steps(), buffer: make([]byte, bufferSize)}
	p.full = int(min(max(s.plan.Bytes()/manyPages, minPage), MaxPage))
	// A small pass gets a small window, which saves clearing megabytes at both ends.
	size := zstd.MinWindowSize << 7
	for size < window && int64(size) < s.plan.Bytes() {
		size *= 2
	}
	var err error
	p.encoder, err = zstd.NewWriter(&p.out, zstd.WithWindowSize(size), zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false))
	if err != nil {
		return nil, err
	}
	_, err = p.encoder.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(header))), header...))
	return p, err
}

// Next returns the next page, which is valid until the next call.
func (p *Pages) Next() (page []byte, last bool, err error) {
	for p.encoder != nil && (p.out.Len() < p.full || len(p.steps) == 0) {
		if len(p.steps) == 0 {
			err, p.encoder = p.encoder.Close(), nil
		} else {
			err = p.advance()
		}
		if err != nil {
			return nil, false, err
		}
	}
	page = p.out.Next(MaxPage)
	return page, p.encoder == nil && p.out.Len() == 0, nil
}

// Done is how many of the plan's bytes have been read.
func (p *Pages) Done() int64 { return p.done }

// advance compresses one buffer of the first step.
func (p *Pages) advance() error {
	step := &p.steps[0]
	f, chunk := p.files[step.entry], p.buffer[:min(step.n, bufferSize)]
	local, err := f.open()
	if err != nil {
		return err
	}
	defer local.Close()
	if _, err := local.ReadAt(chunk, f.size); err != nil {
		return readError(f.BundleFile, err)
	}
	p.done += int64(len(chunk))
	if step.n -= int64(len(chunk)); step.n == 0 {
		p.steps = p.steps[1:]
	}
	_, err = io.MultiWriter(f.hasher, p.encoder).Write(chunk)
	return err
}
