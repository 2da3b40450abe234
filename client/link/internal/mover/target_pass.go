package mover

import (
	"cmp"
	"context"
	"io"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"baton/client/link/internal/pass"
	"baton/client/move"
	"baton/client/workspace"
	"baton/daemon/protocol"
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

	// Guarded by pagesInOrder.
	flushed int64
	flushes errgroup.Group // of one at a time

	// Set before done is closed.
	done       chan struct{}
	err        error
	epoch      int64
	final      bool
	leftBehind []string
	inventory  []byte
	header     header
}

// applied reports whether the whole pass is in the staging folder.
func (r *passReader) applied() bool { return r.ended() && r.err == nil }

func (r *passReader) ended() bool {
	select {
	case <-r.done:
		return true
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
	if latest != nil && latest.Last {
		<-r.done
	}
	if r.ended() && r.err != nil {
		return nil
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
	err = r.pagesInOrder.Do(ctx, page.Index, func() error { return t.take(r, page, plain) })
	if err != nil || !page.Last {
		return none, err
	}
	return move.Inventory{Data: r.inventory}, nil
}

// take hands the next page to the receiver. After the last, it waits for the whole pass to be applied.
func (t *target) take(r *passReader, page move.Page, plain []byte) error {
	if _, err := r.pipe.Write(plain); err != nil {
		return err
	}
	page.Data = nil
	r.latest.Store(&page)
	if page.Last {
		_ = r.flushes.Wait() // the end of the pass reports any fault
		r.pipe.Close()
		<-r.done
		return r.err
	}
	if page.Done-r.flushed >= flushEvery && r.flushes.TryGo(t.flush) {
		r.flushed = page.Done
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
	r := &passReader{id: page.Pass, pagesInOrder: move.NewSequencer(0), pipe: pipe, done: make(chan struct{})}
	r.flushes.SetLimit(1)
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
	if err := receiver.Apply(stream, func(signed []byte) (pass.Plan, error) { return t.accept(r, signed) }); err != nil {
		return t.refusal(err)
	}
	var g errgroup.Group
	if !r.final { // finish does it, along with its own flushes
		g.Go(t.flush)
		g.Go(func() error { return t.backUp(r.header.Manifest, r.header.Plan) })
	}
	err := t.mover.refuse(move.ReasonWorkspace, t.workspace().Receive(t.mover.ctx))
	if err == nil && !r.final {
		t.expect(r.header.Manifest.Session) // its folder may exist only now
	}
	r.inventory = t.Secret.seal(forInventory, inventory{Pass: r.id, Have: t.place.Have})
	return t.refusal(cmp.Or(g.Wait(), err))
}

// flush has the daemon flush, fold and rewrite what has arrived so far.
func (t *target) flush() error {
	_, err := protocol.TransferStage.Call(t.mover.ctx, t.mover.daemon, t.stageParams())
	return err
}

// expect has the daemon start the chat's programs ahead. A chat from the cloud gets only
// those that install its memory, and only in a folder that has nothing of it before the guard.
func (t *target) expect(chat protocol.Summary) {
	plan := t.place.Plan
	p := protocol.ExpectParams{ReceiveID: t.id(), Key: t.mover.key, Cwd: plan.Dir, Standby: t.Terms.Standby}
	switch {
	case t.fromCloud():
		if plan.Checkout == "" && plan.Fresh != "" {
			return
		}
	case chat.HasWork():
		p.ActiveAt = time.Now().UnixMilli()
	case t.Terms.Standby && chat.LastTurn != nil:
		p.ActiveAt = chat.LastTurn.EndedAt
	}
	_, _ = protocol.TransferExpect.Call(t.mover.ctx, t.mover.daemon, p) // it only saves time
}

func (t *target) stageParams() protocol.StageParams {
	return protocol.StageParams{ReceiveID: t.id(), Key: t.mover.key, Cwd: t.place.Plan.Dir}
}

// openReceiver hashes the staging folder, where the daemon may have put an old
// copy of the chat. Meanwhile it tries the chat's agent, and chooses its folder.
func (t *target) openReceiver(dir string, chat description) error {
	var hashing errgroup.Group
	hashing.Go(func() (err error) {
		t.receiver, err = pass.OpenReceiver(dir, protocol.BundleDir, protocol.LinkDir)
		return err
	})
	t.staging = dir
	probe := protocol.ProbeParams{Harness: chat.Manifest.Session.Harness, Model: chat.Manifest.Session.Model}
	_, err := protocol.Probe.Call(t.mover.ctx, t.mover.daemon, probe)
	if t.ride = chat.Ride; err == nil && t.ride != nil {
		err = t.admitRider()
	} else if err == nil {
		t.place, err = t.choosePlace(chat.Workspace)
		err = t.mover.refuse(move.ReasonFolder, err)
	}
	flushed, params := make(chan struct{}), t.stageParams()
	if err == nil {
		go func() {
			defer close(flushed)
			_, _ = protocol.TransferStage.Call(t.mover.ctx, t.mover.daemon, params) // if the old copy is unreadable, the pass replaces it
		}()
	}
	if err = cmp.Or(err, hashing.Wait()); err != nil {
		t.closeReceiverLocked()
		return err
	}
	if len(t.receiver.Inventory()) == 0 || chat.Manifest.Size() > soonFlushed {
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
	if h.Standby && !t.Terms.Standby { // the move has overtaken it, and plans from the copy as it is
		return nil, move.ErrStale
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
	if err := t.mover.backups.Protect(t.Terms.SessionID, t.staging, h.Plan); err != nil {
		return nil, err
	}
	r.header = h
	_, err = t.receive(h.Manifest, keep)
	return h.Plan, err
}

func (t *target) endPassLocked() {
	if t.reader != nil {
		t.reader.pipe.CloseWithError(move.ErrStale)
		t.reader.pagesInOrder.Close()
		_ = t.reader.flushes.Wait()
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
