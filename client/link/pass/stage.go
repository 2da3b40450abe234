package pass

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"sync"

	"github.com/klauspost/compress/zstd"

	"baton/daemon/durable"
)

// A Stage is the folder in which a target builds its copy of a bundle. Nothing
// that a pass says can reach outside it. It applies one pass at a time.
type Stage struct {
	root *os.Root
	// The folder that Apply last wrote to, which saves a walk for each of its files.
	folder     *os.Root
	folderName string

	mu    sync.Mutex // Inventory may run beside Apply
	files map[string]*hasher
}

// OpenStage hashes what the given folders of dir hold already. Known says how
// some append-only files began, from an earlier move.
func OpenStage(dir string, known Inventory, folders ...string) (*Stage, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	s := &Stage{root: root, files: map[string]*hasher{}}
	for _, folder := range folders {
		err := fs.WalkDir(root.FS(), folder, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			return s.hash(name, known[name])
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, errors.Join(err, root.Close())
		}
	}
	return s, nil
}

func (s *Stage) hash(name string, known Blocks) error {
	f, err := s.root.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	s.files[name] = recall(f, known)
	return s.files[name].seek(f, info.Size())
}

// Gone reports whether the folder has been deleted or moved since it was opened.
func (s *Stage) Gone() bool {
	opened, err := s.root.Stat(".")
	if err != nil {
		return true
	}
	now, err := os.Stat(s.root.Name())
	return err != nil || !os.SameFile(opened, now)
}

// Close frees the folder.
func (s *Stage) Close() error { return s.root.Close() }

// Inventory describes what the stage holds.
func (s *Stage) Inventory() Inventory {
	s.mu.Lock()
	defer s.mu.Unlock()
	inventory := make(Inventory, len(s.files))
	for name, h := range s.files {
		inventory[name] = h.blocks()
	}
	return inventory
}

// ErrAhead means that a pass keeps bytes that the stage does not have. It was
// planned for another inventory, and a new pass cures that.
var ErrAhead = errors.New("the pass keeps more than has arrived")

// Apply reads one pass. It hands the header to accept, which vets it and returns
// its plan, and writes nothing before that. After an error the stage holds what
// arrived until then.
func (s *Stage) Apply(stream io.Reader, accept func(header []byte) (Plan, error)) error {
	in := &errorTrap{Reader: stream}
	decoder, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(window), zstd.WithDecoderLowmem(false))
	if err != nil {
		return err
	}
	defer decoder.Close()
	defer s.leaveFolder()
	read := func(p []byte) error {
		_, err := io.ReadFull(decoder, p)
		return in.explain(err)
	}

	buffer := make([]byte, bufferSize)
	if err := read(buffer[:4]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(buffer)
	if size > maxHeader {
		return fmt.Errorf("%w: its header has %d bytes, and the limit is %d", ErrCorrupt, size, maxHeader)
	}
	header := make([]byte, size)
	if err := read(header); err != nil {
		return err
	}
	plan, err := accept(header)
	if err != nil {
		return err
	}
	if err := s.cut(plan); err != nil {
		return err
	}
	if err := s.fill(plan, read, buffer); err != nil {
		return err
	}
	if n, err := decoder.Read(buffer[:1]); n > 0 {
		return fmt.Errorf("%w: it holds more than it lists", ErrCorrupt)
	} else if !errors.Is(err, io.EOF) {
		return in.explain(err)
	}
	return nil
}

// cut leaves each file at the prefix that the plan keeps, and no other file.
func (s *Stage) cut(plan Plan) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	listed := make(map[string]bool, len(plan))
	for _, e := range plan {
		listed[e.Path] = true
	}
	for name := range s.files {
		if !listed[name] {
			delete(s.files, name)
			if err := s.root.RemoveAll(name); err != nil {
				return err
			}
		}
	}
	for _, e := range plan {
		if err := s.cutFile(e); err != nil {
			return err
		}
	}
	return nil
}

func (s *Stage) cutFile(e Entry) error {
	h := s.files[e.Path]
	switch {
	case h == nil && e.Keep > 0, h != nil && e.Keep > h.size:
		return ErrAhead
	case h == nil && e.Size > 0, h != nil && e.Keep == h.size:
		return nil
	case h == nil:
		h = newHasher()
	}
	f, err := s.open(e.Path)
	if err != nil {
		return err
	}
	s.files[e.Path] = h
	return errors.Join(f.Truncate(e.Keep), h.seek(f, e.Keep), f.Close())
}

func (s *Stage) open(name string) (f *os.File, err error) {
	if dir := path.Dir(name); s.folder == nil || s.folderName != dir {
		s.leaveFolder()
		if err := s.root.MkdirAll(dir, durable.DirMode); err != nil {
			return nil, err
		}
		if s.folder, err = s.root.OpenRoot(dir); err != nil {
			return nil, err
		}
		s.folderName = dir
	}
	return s.folder.OpenFile(path.Base(name), os.O_RDWR|os.O_CREATE, durable.FileMode)
}

func (s *Stage) leaveFolder() {
	if s.folder != nil {
		s.folder.Close()
		s.folder = nil
	}
}

func (s *Stage) fill(plan Plan, read func([]byte) error, buffer []byte) (err error) {
	open := map[int]*os.File{}
	defer closeAll(open)
	for _, step := range plan.steps() {
		e := plan[step.entry]
		if open[step.entry] == nil {
			if open[step.entry], err = s.open(e.Path); err != nil {
				return err
			}
		}
		f, size := open[step.entry], int64(0)
		for n := step.n; n > 0; n -= bufferSize {
			chunk := buffer[:min(n, bufferSize)]
			if err := read(chunk); err != nil {
				return err
			}
			if size, err = s.append(f, e.Path, chunk); err != nil {
				return err
			}
		}
		if size == e.Size {
			delete(open, step.entry)
			if err := f.Close(); err != nil {
				return err
			}
		}
	}
	return nil
}

// append is the one place where bytes from another machine reach the disk.
func (s *Stage) append(f *os.File, name string, chunk []byte) (size int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.files[name] == nil {
		s.files[name] = newHasher()
	}
	h := s.files[name]
	n, err := f.WriteAt(chunk, h.size)
	_, _ = h.Write(chunk[:n]) // a hasher never fails
	return h.size, err
}

// An errorTrap tells a stream that broke off from one that does not decode.
type errorTrap struct {
	io.Reader
	err error
}

func (t *errorTrap) Read(p []byte) (int, error) {
	n, err := t.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		t.err = err
	}
	return n, err
}

func (t *errorTrap) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case t.err != nil:
		return t.err
	}
	return fmt.Errorf("%w: %s", ErrCorrupt, err.Error())
}
