package move

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Window is how many pages are on their way at once. It keeps a link with a long
// round trip full, and bounds what a slow target makes anybody hold.
const Window = 16

type run struct {
	source  Source
	target  Target
	observe func(Progress)

	mu       sync.Mutex
	progress Progress
}

func (r *run) enter(phase Phase) {
	r.report(func(p *Progress) { *p = Progress{Phase: phase, Wire: p.Wire} })
}

func (r *run) report(change func(*Progress)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.progress)
	r.observe(r.progress)
}

// pass pumps one pass from the source to the target, and calls allRead as the last page sets out.
func (r *run) pass(ctx context.Context, have Inventory, phase Phase, allRead func()) (Inventory, error) {
	first, err := r.source.Open(ctx, Request{Inventory: have, Final: phase == PhaseFreeze})
	if err != nil {
		return Inventory{}, err
	}
	r.report(func(p *Progress) { p.Phase, p.Total = phase, first.Total })
	if first.Past {
		return have, nil // the pass that broke off lacked nothing
	}

	var arrived atomic.Pointer[Inventory]
	var index atomic.Int64
	index.Store(int64(first.Index))
	group, ctx := errgroup.WithContext(ctx)
	next := func() (Page, error) { return r.source.Read(ctx, first.Pass, int(index.Add(1))) }
	pump := func(page Page, err error) error {
		for ; err == nil && !page.Past; page, err = next() {
			if page.Last {
				allRead()
			}
			inventory, err := r.target.Write(ctx, page)
			if err != nil {
				return err
			}
			r.report(func(p *Progress) { p.Done, p.Wire = max(p.Done, page.Done), p.Wire+int64(len(page.Data)) })
			if page.Last {
				arrived.Store(&inventory)
				break
			}
		}
		return err
	}
	group.Go(func() error { return pump(first, nil) })
	for i := 1; i < Window && !first.Last; i++ {
		group.Go(func() error { return pump(next()) })
	}
	if err := group.Wait(); err != nil {
		return Inventory{}, err
	}
	if arrived.Load() == nil {
		return Inventory{}, errors.New("the pass ended without a last page")
	}
	return *arrived.Load(), nil
}
