package relay

import (
	"context"
	"math"
	"sync"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/wait"
	"baton/relay/cluster"
)

// ownPages is how many pages any move may have on their way, so that moves whose
// targets have stopped reading can never bring another to a halt.
const ownPages = 2

// A pageBudget lends moves the memory for further pages. An account can borrow an
// eighth of it, and the moves to one machine half of that.
type pageBudget struct {
	pages int

	mu        sync.Mutex
	lent      int
	byAccount map[trust.Hash]int
	byTarget  map[cluster.Address]int
}

func newPageBudget(bytes int64) *pageBudget {
	return &pageBudget{pages: int(bytes / relayproto.MaxPage), byAccount: map[trust.Hash]int{}, byTarget: map[cluster.Address]int{}}
}

// lend lends a page, if there is one to spare, or takes pages back if their number is negative.
func (b *pageBudget) lend(target cluster.Address, pages int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if pages > 0 && (b.lent >= b.pages || b.byAccount[target.Account] >= b.pages/8 || b.byTarget[target] >= b.pages/16) {
		return false
	}
	b.lent += pages
	addCount(b.byAccount, target.Account, pages)
	addCount(b.byTarget, target, pages)
	return true
}

// A window wraps both ends of one run, so that a page is read only when there is
// memory for it. Pages get their memory in order, because both links take them in order.
type window struct {
	move.Source
	move.Target
	budget  *pageBudget
	target  cluster.Address
	freed   wait.Bell
	inOrder *move.Sequencer // of the pass under way

	mu   sync.Mutex
	held int // pages; all past ownPages are borrowed
}

func newWindow(b *pageBudget, to cluster.Address, source move.Source, target move.Target) *window {
	return &window{Source: source, Target: target, budget: b, target: to, freed: wait.NewBell()}
}

func (w *window) Open(ctx context.Context, r move.Request) (move.Page, error) {
	w.close()
	w.take()
	page, err := w.Source.Open(ctx, r)
	w.inOrder = move.NewSequencer(page.Index + 1)
	return page, err
}

func (w *window) Read(ctx context.Context, pass string, index int) (move.Page, error) {
	err := w.inOrder.Do(ctx, index, func() error {
		for !w.take() {
			select {
			case <-w.freed:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	if err != nil {
		return move.Page{}, err
	}
	page, err := w.Source.Read(ctx, pass, index)
	if err != nil || page.Past {
		w.free(1)
	}
	return page, err
}

func (w *window) Write(ctx context.Context, page move.Page) (move.Inventory, error) {
	defer w.free(1)
	return w.Target.Write(ctx, page)
}

func (w *window) take() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.held >= ownPages && !w.budget.lend(w.target, 1) {
		return false
	}
	w.held++
	return true
}

// free gives up the memory of so many pages, or of all that it holds.
func (w *window) free(pages int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.budget.lend(w.target, -min(pages, max(w.held-ownPages, 0)))
	w.held = max(w.held-pages, 0)
	w.freed.Ring()
}

// close gives back what a pass that has ended still holds.
func (w *window) close() { w.free(math.MaxInt) }

// addCount changes a count, and keeps none that is zero.
func addCount[K comparable](counts map[K]int, key K, delta int) {
	counts[key] += delta
	if counts[key] == 0 {
		delete(counts, key)
	}
}
