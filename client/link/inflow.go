package link

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"

	"baton/client/link/pass"
	"baton/client/move"
	"baton/client/workspace"
	"baton/daemon/protocol"
)

// stageEvery is how many arrived bytes make it worth having the daemon flush and
// fold them, while later pages are still on their way.
const stageEvery = 4 << 20

// An inflow is the pass that is being applied.
type inflow struct {
	id     string
	turn   *move.Turnstile
	pipe   *io.PipeWriter
	latest atomic.Pointer[move.Page] // without its bytes
	staged int64                     // guarded by turn
	nudge  chan struct{}

	// Set before done is closed.
	done      chan struct{}
	err       error
	epoch     int64
	inventory []byte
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
func (f *inflow) resumable() *move.Page {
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
	page.Data = nil
	err = flow.turn.Do(ctx, page.Index, func() error {
		if _, err := flow.pipe.Write(plain); err != nil {
			return err
		}
		flow.latest.Store(&page)
		if page.Done-flow.staged >= stageEvery && !page.Last {
			flow.staged = page.Done
			select {
			case flow.nudge <- struct{}{}:
			default:
			}
		}
		if !page.Last {
			return nil
		}
		flow.pipe.Close()
		<-flow.done
		return flow.err
	})
	if err != nil || !page.Last {
		return none, err
	}
	return move.Inventory{Data: flow.inventory}, nil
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
	stream, pipe := io.Pipe()
	flow := &inflow{id: page.Pass, turn: move.NewTurnstile(0), pipe: pipe, nudge: make(chan struct{}, 1), done: make(chan struct{})}
	a.flow = flow
	go func(stage *pass.Stage) {
		defer close(flow.done)
		flow.err = a.apply(flow, stage, stream)
		stream.CloseWithError(flow.err)
	}(a.stage)
	return flow, nil
}

// apply writes a pass to the stage, and then does all that need not wait for the freeze.
func (a *arrival) apply(flow *inflow, stage *pass.Stage, stream io.Reader) error {
	flush := func() error {
		_, err := protocol.TransferStage.Call(a.ctx, a.daemon, protocol.StageParams{ReceiveID: a.id()})
		return err
	}
	written, flushed := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(flushed)
		for {
			select {
			case <-flow.nudge:
				_ = flush() // the flush at the end reports what is wrong
			case <-written:
				return
			}
		}
	}()
	err := stage.Apply(stream, func(signed []byte) (pass.Plan, error) { return a.accept(flow, signed) })
	close(written)
	<-flushed

	switch {
	case errors.Is(err, pass.ErrAhead):
		return move.ErrStale
	case errors.Is(err, pass.ErrCorrupt):
		err = a.refuse(move.ReasonCorrupt, err)
	case err == nil:
		if err = flush(); err == nil {
			err = a.refuse(move.ReasonWorkspace, a.workspace().Receive(a.ctx))
		}
		flow.inventory = a.sealedInventory(stage)
	}
	return a.refusal(err)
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
	h.Manifest.Files, flow.epoch = nil, h.Manifest.Epoch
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

func (a *arrival) sealedInventory(stage *pass.Stage) []byte {
	return a.Secret.seal(forInventory, inventory{Files: stage.Inventory(), Have: a.place.Have})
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
