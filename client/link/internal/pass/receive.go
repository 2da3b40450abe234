package pass

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"baton/client/move"
	"baton/daemon/durable"
	"baton/daemon/wait"
)

// A Receiver builds a target's copy of a bundle in a staging folder. Nothing
// that a pass says can reach outside it. It applies one pass at a time.
type Receiver struct {
	root *os.Root
	// The folder that Apply last wrote to, which saves a walk for each of its files.
	folder     *os.Root
	folderName string

	mu    sync.Mutex // Inventory and Intact may run beside Apply
	files map[string]*staged
}

type staged struct {
	*hasher
	seen stamp // when it was last hashed or written
}

// OpenReceiver hashes what the given folders of dir hold already.
func OpenReceiver(dir string, folders ...string) (*Receiver, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	r := &Receiver{root: root, files: map[string]*staged{}}
	for _, folder := range folders {
		err := fs.WalkDir(root.FS(), folder, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			return r.hash(name)
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, errors.Join(err, root.Close())
		}
	}
	return r, nil
}

func (r *Receiver) stampOf(name string) (stamp, error) {
	return stampOf(path.Join(r.root.Name(), name))
}

func (r *Receiver) hash(name string) (err error) {
	file := &staged{hasher: newHasher()}
	if file.seen, err = r.stampOf(name); err != nil {
		return err
	}
	if err := file.seek(func() (*os.File, error) { return r.root.Open(name) }, file.seen.Size); err != nil {
		return err
	}
	r.files[name] = file
	return nil
}

// Intact reports whether the folder is where it was, and holds what the inventory says.
func (r *Receiver) Intact() bool {
	opened, lost := r.root.Stat(".")
	if now, err := os.Stat(r.root.Name()); lost != nil || err != nil || !os.SameFile(opened, now) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	names := slices.Collect(maps.Keys(r.files))
	touched := make([]bool, len(names))
	_ = wait.Each(len(names), func(i int) error { // which cannot fail
		touched[i] = r.touchedLocked(names[i])
		return nil
	})
	for i, name := range names {
		if touched[i] && !r.intactLocked(name) {
			return false
		}
	}
	return true
}

func (r *Receiver) touchedLocked(name string) bool {
	now, err := r.stampOf(name)
	return err != nil || !now.same(r.files[name].seen)
}

// intactLocked reads a file again if something else has touched it.
func (r *Receiver) intactLocked(name string) bool {
	before := r.files[name]
	return !r.touchedLocked(name) || r.hash(name) == nil && bytes.Equal(r.files[name].blocks().Hashes, before.blocks().Hashes)
}

// Close frees the folder.
func (r *Receiver) Close() error { return r.root.Close() }

// Inventory describes what the folder holds.
func (r *Receiver) Inventory() Inventory {
	r.mu.Lock()
	defer r.mu.Unlock()
	inventory := make(Inventory, len(r.files))
	for name, h := range r.files {
		inventory[name] = h.blocks()
	}
	return inventory
}

// Apply reads one pass. It hands the header to accept, which vets it and returns
// its plan, and writes nothing before that. After an error the folder holds what
// arrived until then. [move.ErrStale] means that the stream was broken off with it,
// or that the folder is not as the pass expects.
func (r *Receiver) Apply(stream io.Reader, accept func(header []byte) (Plan, error)) error {
	decoder, err := zstd.NewReader(stream, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(window), zstd.WithDecoderLowmem(false))
	if err != nil {
		return err
	}
	defer decoder.Close()
	defer r.leaveFolder()
	read := func(p []byte) error {
		_, err := io.ReadFull(decoder, p)
		return damaged(err)
	}

	buffer := make([]byte, bufferSize)
	if err := read(buffer[:4]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(buffer)
	if size > maxHeader {
		return damaged(fmt.Errorf("its header has %d bytes, and the limit is %d", size, maxHeader))
	}
	header := make([]byte, size)
	if err := read(header); err != nil {
		return err
	}
	plan, err := accept(header)
	if err != nil {
		return err
	}
	if err := r.cut(plan); err != nil {
		return err
	}
	for _, step := range plan.steps() {
		if err := r.fill(plan[step.entry].Path, step.n, read, buffer); err != nil {
			return err
		}
	}
	if n, err := decoder.Read(buffer[:1]); n > 0 {
		return damaged(errors.New("it holds more than it lists"))
	} else if !errors.Is(err, io.EOF) {
		return damaged(err)
	}
	return nil
}

// damaged refuses a stream that does not decode, unless it only broke off.
func damaged(err error) error {
	if err == nil || errors.Is(err, move.ErrStale) {
		return err
	}
	return move.ReasonCorrupt.Refuse("the pass is damaged: %v", err)
}

// cut leaves each file at the prefix that the plan keeps, and no other file.
func (r *Receiver) cut(plan Plan) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	listed := make(map[string]bool, len(plan))
	for _, e := range plan {
		listed[e.Path] = true
	}
	for name := range r.files {
		if !listed[name] {
			delete(r.files, name)
			if err := r.root.RemoveAll(name); err != nil {
				return err
			}
		}
	}
	for _, e := range plan {
		if err := r.cutFile(e); err != nil {
			return err
		}
	}
	return nil
}

func (r *Receiver) cutFile(e Entry) error {
	before := r.files[e.Path]
	switch {
	case before == nil && e.Keep > 0, before != nil && e.Keep > before.size:
		return move.ErrStale
	case before == nil && e.Size > 0, before != nil && e.Keep == before.size:
		return nil
	}
	f, err := r.open(e.Path)
	if err != nil {
		return err
	}
	if err := errors.Join(f.Truncate(e.Keep), f.Close()); err != nil {
		return err
	}
	// The cut hides any earlier change from the stamp, so what is kept is read again.
	if err := r.hash(e.Path); err != nil {
		return err
	}
	if before != nil && !bytes.HasPrefix(before.full, r.files[e.Path].full) {
		return move.ErrStale
	}
	return nil
}

func (r *Receiver) open(name string) (f *os.File, err error) {
	if dir := path.Dir(name); r.folder == nil || r.folderName != dir {
		r.leaveFolder()
		if err := r.root.MkdirAll(dir, durable.DirMode); err != nil {
			return nil, err
		}
		if r.folder, err = r.root.OpenRoot(dir); err != nil {
			return nil, err
		}
		r.folderName = dir
	}
	return r.folder.OpenFile(path.Base(name), os.O_RDWR|os.O_CREATE, durable.FileMode)
}

func (r *Receiver) leaveFolder() {
	if r.folder != nil {
		r.folder.Close()
		r.folder = nil
	}
}

// fill appends the next n bytes of the stream to a file.
func (r *Receiver) fill(name string, n int64, read func([]byte) error, buffer []byte) error {
	f, err := r.open(name)
	if err != nil {
		return err
	}
	for ; n > 0 && err == nil; n -= bufferSize {
		chunk := buffer[:min(n, bufferSize)]
		if err = read(chunk); err == nil {
			err = r.append(f, name, chunk)
		}
	}
	return cmp.Or(err, f.Close())
}

// append is the one place where bytes from another machine reach the disk.
func (r *Receiver) append(f *os.File, name string, chunk []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.files[name] == nil {
		r.files[name] = &staged{hasher: newHasher()}
	} else if !r.intactLocked(name) {
		return move.ErrStale
	}
	file := r.files[name]
	n, err := f.WriteAt(chunk, file.size)
	_, _ = file.Write(chunk[:n])  // a hasher never fails
	file.seen, _ = stampOfOpen(f) // without a stamp, the file is read again
	return err
}
