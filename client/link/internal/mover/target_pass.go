package mover

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"baton/client/link/internal/pass"
	"baton/client/move"
	"baton/client/workspace"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const (
	// flushEvery is how many bytes arrive between two flushes during a pass.
	flushEvery = 4 << 20
	// littleLacking is how much may be left for the freeze, because a pass before it would cost more.
	littleLacking = 256 << 10
	// soonFlushed is about how much a daemon flushes in the round trips between a check and
	// the final pass. For a larger old copy the check waits, so that the freeze need not.
	soonFlushed = 64 << 20
)

// A passReader applies the pages of the pass under way.
type passReader struct {
	id           string
	pagesInOrder *move.Sequencer
	pipe         *io.PipeWriter
	latest       atomic.Pointer[move.Page] // without its bytes
	flushed      int64                     // guarded by pagesInOrder
	nudge        wait.Bell

	// Set before done is closed.
	done       chan struct{}
	err        error
	epoch      int64
	final      bool
	leftBehind []string
	inventory  []byte
}

// applied reports whether the whole pass is in the staging folder.
func (r *passReader) applied() bool {
	select {
	case <-r.done:
		return r.err == nil
	default:
		return false
	}
}

// resumable returns the latest page of a pass that can go on, or has all arrived.
// It is nil for no pass.
func (r *passReader) resumable() *move.Page {
	if r == nil {
		return nil
	}
	latest := r.latest.Load()
	select {
	case <-r.done:
		if r.err != nil {
			return nil
		}
	default:
		if latest != nil && latest.Last {
			<-r.done
			return r.resumable()
		}
	}
	return latest
}

// Write implements [move.Target].
func (t *target) Write(ctx context.Context, page move.Page) (none move.Inventory, err error) {
	plain, err := openPage(t.Secret.cipher(forPages), page)
	if err != nil {
		return none, t.refusal(err)
	}
	r, err := t.readerOf(page)
	if err != nil {
		return none, err
	}
	err = r.pagesInOrder.Do(ctx, page.Index, func() error { return r.take(page, plain) })
	if err != nil || !page.Last {
		return none, err
	}
	return move.Inventory{Data: r.inventory}, nil
}

// take hands the next page to the receiver. After the last, it waits for the whole pass to be applied.
func (r *passReader) take(page move.Page, plain []byte) error {
	if _, err := r.pipe.Write(plain); err != nil {
		return err
	}
	page.Data = nil
	r.latest.Store(&page)
	if page.Last {
		r.pipe.Close()
		<-r.done
		return r.err
	}
	if page.Done-r.flushed >= flushEvery {
		r.flushed = page.Done
		r.nudge.Ring()
	}
	return nil
}

// readerOf returns the reader of a page's pass, which replaces any other.
func (t *target) readerOf(page move.Page) (*passReader, error) {
	t.stateMu.Lock()
	defer t.stateMu.Unlock()
	if t.receiver == nil || slices.Contains(t.replaced, page.Pass) {
		return nil, move.ErrStale
	}
	t.wire += int64(len(page.Data))
	if t.reader != nil && t.reader.id == page.Pass {
		return t.reader, nil
	}
	if t.reader != nil {
		t.replaced = append(t.replaced, t.reader.id)
		t.endPassLocked()
	}
	stream, pipe := io.Pipe()
	r := &passReader{id: page.Pass, pagesInOrder: move.NewSequencer(0), pipe: pipe, nudge: wait.NewBell(), done: make(chan struct{})}
	go func(receiver *pass.Receiver) {
		defer close(r.done)
		r.err = t.apply(r, receiver, stream)
		stream.CloseWithError(r.err)
	}(t.receiver)
	t.reader = r
	return r, nil
}

// apply writes a pass to the staging folder, and then does all that need not wait for the freeze.
func (t *target) apply(r *passReader, receiver *pass.Receiver, stream io.Reader) error {
	written, flushed := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(flushed)
		for {
			select {
			case <-r.nudge:
				_ = t.flush() // the end of the pass reports any fault
			case <-written:
				return
			}
		}
	}()
	err := receiver.Apply(stream, func(signed []byte) (pass.Plan, error) { return t.accept(r, signed) })
	close(written)
	<-flushed

	switch {
	case errors.Is(err, pass.ErrStale):
		return move.ErrStale
	case errors.Is(err, pass.ErrCorrupt):
		err = t.mover.refuse(move.ReasonCorrupt, err)
	case err == nil:
		var g errgroup.Group
		if !r.final { // finish does it, along with its own flushes
			g.Go(t.flush)
		}
		err = t.mover.refuse(move.ReasonWorkspace, t.workspace().Receive(t.mover.ctx))
		err = cmp.Or(g.Wait(), err)
		r.inventory = t.Secret.seal(forInventory, inventory{Pass: r.id, Have: t.place.Have})
	}
	return t.refusal(err)
}

// flush has the daemon flush and fold what has arrived so far.
func (t *target) flush() error {
	_, err := protocol.TransferStage.Call(t.mover.ctx, t.mover.daemon, t.stageParams())
	return err
}

func (t *target) stageParams() protocol.StageParams {
	return protocol.StageParams{ReceiveID: t.id(), Key: t.mover.key}
}

// openReceiver hashes the staging folder, where the daemon may have put an old copy of the chat.
func (t *target) openReceiver(dir string) (err error) {
	flushed, params := make(chan struct{}), t.stageParams()
	go func() {
		defer close(flushed)
		_, _ = protocol.TransferStage.Call(t.mover.ctx, t.mover.daemon, params) // if the old copy is unreadable, the pass replaces it
	}()
	t.staging = dir
	if t.receiver, err = pass.OpenReceiver(dir, protocol.BundleDir, protocol.LinkDir); err != nil {
		return err
	}
	var size int64
	for _, f := range t.receiver.Inventory() {
		size += f.Size
	}
	if size == 0 || size > soonFlushed {
		<-flushed
	}
	return nil
}

// inventory says what the staging folder has of a chat.
func (t *target) inventory(chat description) move.Inventory {
	files := t.receiver.Inventory()
	var lacking int64
	for _, f := range chat.Manifest.Files {
		lacking += max(f.Size-files[path.Join(protocol.BundleDir, f.Path)].Size, 0)
	}
	// Until a capture has come, nobody knows how much uncommitted work there is.
	hasWork := !chat.Workspace.Carried()
	for name := range files {
		hasWork = hasWork || path.Dir(name) == protocol.LinkDir
	}
	return move.Inventory{
		Data: t.Secret.seal(forInventory, inventory{Files: files, Have: t.place.Have}), Warm: lacking <= littleLacking && hasWork,
	}
}

// accept is the guard: no byte of a pass is written unless its header passes here.
func (t *target) accept(r *passReader, signed []byte) (pass.Plan, error) {
	h, err := verifyStatement[header](t.mover.ctx, t.mover, t.Move.Source, t.Move, signed)
	if err != nil {
		return nil, err
	}
	if h.Pass != r.id {
		return nil, errUnsealed
	}
	if err := checkPlan(h.Plan); err != nil {
		return nil, err
	}
	h.Manifest.Files, r.epoch, r.final, r.leftBehind = nil, h.Manifest.Epoch, h.Final, h.Manifest.LeftBehind
	keep := map[string]int64{}
	for _, e := range h.Plan {
		switch folder, name, _ := strings.Cut(e.Path, "/"); {
		case folder == protocol.BundleDir:
			h.Manifest.Files, keep[name] = append(h.Manifest.Files, protocol.BundleFile{Path: name, Size: e.Size}), e.Keep
		case folder != protocol.LinkDir || !workspace.IsFile(name):
			return nil, move.ReasonCorrupt.Refuse("%q is no part of a chat", e.Path)
		}
	}
	_, err = t.receive(h.Manifest, keep)
	return h.Plan, err
}

func (t *target) endPassLocked() {
	if t.reader != nil {
		t.reader.pipe.CloseWithError(move.ErrStale)
		t.reader.pagesInOrder.Close()
		<-t.reader.done
		t.reader = nil
	}
}

func (t *target) closeReceiver() {
	t.stateMu.Lock()
	defer t.stateMu.Unlock()
	t.closeReceiverLocked()
}

func (t *target) closeReceiverLocked() {
	t.endPassLocked()
	if t.receiver != nil {
		t.receiver.Close()
		t.receiver = nil
	}
}
