package link

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"baton/client/link/internal/pass"
	"baton/client/move"
	"baton/client/workspace"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// stageEvery is how many arrived bytes make it worth having the daemon flush and
// fold them, while later pages are still on their way.
const stageEvery = 4 << 20

// littleLacking is how much may wait for the freeze, because a pass before it would cost more.
const littleLacking = 256 << 10

// soonDigested is how much a daemon digests in about the time of the round trips
// between a check and the final pass. The check waits for more, so that the freeze need not.
const soonDigested = 64 << 20

// An inflow is the pass that is being applied.
type inflow struct {
	id     string
	turn   *move.Sequencer
	pipe   *io.PipeWriter
	latest atomic.Pointer[move.Page] // without its bytes
	staged int64                     // guarded by turn
	nudge  wait.Bell

	// Set before done is closed.
	done       chan struct{}
	err        error
	epoch      int64
	final      bool
	leftBehind []string
	inventory  []byte
}

// applied reports whether the whole pass is on the stage.
func (f *inflow) applied() bool {
	select {
	case <-f.done:
		return f.err == nil
	default:
		return false
	}
}

// resumable returns the latest page of a pass that can go on, or has all arrived.
// It is nil for no pass.
func (f *inflow) resumable() *move.Page {
	if f == nil {
		return nil
	}
	latest := f.latest.Load()
	select {
	case <-f.done:
		if f.err != nil {
			return nil
		}
	default:
		if latest != nil && latest.Last {
			<-f.done
			return f.resumable()
		}
	}
	return latest
}

// Write implements [move.Target].
func (a *arrival) Write(ctx context.Context, page move.Page) (none move.Inventory, err error) {
	plain, err := openPage(a.Secret.cipher(forPages), page)
	if err != nil {
		return none, a.refusal(err)
	}
	flow, err := a.inflow(page)
	if err != nil {
		return none, err
	}
	err = flow.turn.Do(ctx, page.Index, func() error { return flow.take(page, plain) })
	if err != nil || !page.Last {
		return none, err
	}
	return move.Inventory{Data: flow.inventory}, nil
}

// take hands the next page to the stage. After the last, it waits for the whole pass to be applied.
func (f *inflow) take(page move.Page, plain []byte) error {
	if _, err := f.pipe.Write(plain); err != nil {
		return err
	}
	page.Data = nil
	f.latest.Store(&page)
	if page.Last {
		f.pipe.Close()
		<-f.done
		return f.err
	}
	if page.Done-f.staged >= stageEvery {
		f.staged = page.Done
		f.nudge.Ring()
	}
	return nil
}

// resumeLocked returns the page after which a pass that broke off can go on, if one can.
func (a *arrival) resumeLocked() *move.Page {
	a.over = nil
	last := a.flow.resumable()
	if last == nil {
		a.endPassLocked()
	}
	return last
}

// inflow returns the pass that a page belongs to, which replaces any other.
func (a *arrival) inflow(page move.Page) (*inflow, error) {
	a.deciding.Lock()
	defer a.deciding.Unlock()
	if a.stage == nil || a.over[page.Pass] {
		return nil, move.ErrStale
	}
	a.wire += int64(len(page.Data))
	if a.flow != nil && a.flow.id == page.Pass {
		return a.flow, nil
	}
	if a.flow != nil {
		if a.over == nil {
			a.over = map[string]bool{}
		}
		a.over[a.flow.id] = true
		a.endPassLocked()
	}
	a.startPassLocked(page.Pass)
	return a.flow, nil
}

func (a *arrival) startPassLocked(id string) {
	stream, pipe := io.Pipe()
	flow := &inflow{id: id, turn: move.NewSequencer(0), pipe: pipe, nudge: wait.NewBell(), done: make(chan struct{})}
	a.flow = flow
	go func(stage *pass.Receiver) {
		defer close(flow.done)
		flow.err = a.apply(flow, stage, stream)
		stream.CloseWithError(flow.err)
	}(a.stage)
}

// apply writes a pass to the stage, and then does all that need not wait for the freeze.
func (a *arrival) apply(flow *inflow, stage *pass.Receiver, stream io.Reader) error {
	written, flushed := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(flushed)
		for {
			select {
			case <-flow.nudge:
				_ = a.digest() // the end of the pass reports what is wrong
			case <-written:
				return
			}
		}
	}()
	err := stage.Apply(stream, func(signed []byte) (pass.Plan, error) { return a.accept(flow, signed) })
	close(written)
	<-flushed

	switch {
	case errors.Is(err, pass.ErrStale):
		return move.ErrStale
	case errors.Is(err, pass.ErrCorrupt):
		err = a.refuse(move.ReasonCorrupt, err)
	case err == nil:
		var g errgroup.Group
		if !flow.final { // finish does it, along with its own flushes
			g.Go(a.digest)
		}
		err = a.refuse(move.ReasonWorkspace, a.workspace().Receive(a.ctx))
		err = cmp.Or(g.Wait(), err)
		flow.inventory = a.Secret.seal(forInventory, inventory{Pass: flow.id, Have: a.place.Have})
	}
	return a.refusal(err)
}

// digest has the daemon flush, fold and rewrite what has arrived so far.
func (a *arrival) digest() error {
	_, err := protocol.TransferStage.Call(a.ctx, a.daemon, a.stageParams())
	return err
}

func (a *arrival) stageParams() protocol.StageParams {
	return protocol.StageParams{ReceiveID: a.id(), Key: a.key, Cwd: a.place.Plan.Dir}
}

// openStage takes stock of the move's folder, where the daemon may have put an old copy of the chat.
func (a *arrival) openStage(dir string) (err error) {
	digested, params := make(chan struct{}), a.stageParams()
	go func() {
		defer close(digested)
		_, _ = protocol.TransferStage.Call(a.ctx, a.daemon, params) // what is wrong with a guess is cut off later
	}()
	a.dir = dir
	if a.stage, err = pass.OpenReceiver(dir, protocol.BundleDir, protocol.LinkDir); err != nil {
		return err
	}
	var size int64
	for _, f := range a.stage.Inventory() {
		size += f.Size
	}
	if size == 0 || size > soonDigested {
		<-digested
	}
	return nil
}

// stock says what the stage has of a chat.
func (a *arrival) stock(chat description) move.Inventory {
	files := a.stage.Inventory()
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
		Data: a.Secret.seal(forInventory, inventory{Files: files, Have: a.place.Have}), Warm: lacking <= littleLacking && hasWork,
	}
}

// accept is the guard: no byte of a pass is written unless its header passes here.
func (a *arrival) accept(flow *inflow, signed []byte) (pass.Plan, error) {
	h, err := verify(a.ctx, a.Link, func(now account) (header, error) { return said[header](now, a.Move.Source, a.Move, signed) })
	if err != nil {
		return nil, a.refuse(move.ReasonUnauthorized, err)
	}
	if h.Pass != flow.id {
		return nil, errUnsealed
	}
	if err := checkPlan(h.Plan); err != nil {
		return nil, err
	}
	h.Manifest.Files, flow.epoch, flow.final, flow.leftBehind = nil, h.Manifest.Epoch, h.Final, h.Manifest.LeftBehind
	keep := map[string]int64{}
	for _, e := range h.Plan {
		switch folder, name, _ := strings.Cut(e.Path, "/"); {
		case folder == protocol.BundleDir:
			h.Manifest.Files, keep[name] = append(h.Manifest.Files, protocol.BundleFile{Path: name, Size: e.Size}), e.Keep
		case folder != protocol.LinkDir || !workspace.IsFile(name):
			return nil, move.ReasonCorrupt.Refuse("%q is no part of a chat", e.Path)
		}
	}
	_, err = a.receive(h.Manifest, keep)
	return h.Plan, err
}

func (a *arrival) endPassLocked() {
	if a.flow != nil {
		a.flow.pipe.CloseWithError(move.ErrStale)
		a.flow.turn.Close()
		<-a.flow.done
		a.flow = nil
	}
}

func (a *arrival) closeStage() {
	a.deciding.Lock()
	defer a.deciding.Unlock()
	a.closeStageLocked()
}

func (a *arrival) closeStageLocked() {
	a.endPassLocked()
	if a.stage != nil {
		a.stage.Close()
		a.stage = nil
	}
}
