package relay

import (
	"context"
	"sync"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/wait"
	"baton/relay/store"
)

// ownPages is how many pages any move may have on their way, so that moves whose
// targets have stopped reading can never bring another to a halt.
const ownPages = 2

// A lender shares out the memory for further pages. An account can borrow an
// eighth of it, and the moves to one machine half of that.
type lender struct {
	pages int

	mu        sync.Mutex
	lent      int
	byAccount map[trust.Hash]int
	byTarget  map[store.Address]int
}

func newLender(bytes int64) *lender {
	return &lender{pages: int(bytes / relayproto.MaxPage), byAccount: map[trust.Hash]int{}, byTarget: map[store.Address]int{}}
}

func (l *lender) borrow(target store.Address) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lent >= l.pages || l.byAccount[target.Account] >= l.pages/8 || l.byTarget[target] >= l.pages/16 {
		return false
	}
	l.addLocked(target, +1)
	return true
}

func (l *lender) giveBack(target store.Address, pages int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.addLocked(target, -pages)
}

func (l *lender) addLocked(target store.Address, pages int) {
	l.lent += pages
	addCount(l.byAccount, target.Account, pages)
	addCount(l.byTarget, target, pages)
}

// A window is both ends of one run, made to read a page only when there is memory
// for it. Pages get their memory in order, because both links take them in order.
type window struct {
	move.Source
	move.Target
	lender *lender
	target store.Address
	freed  wait.Bell
	turn   *move.Turnstile // of the pass under way

	mu   sync.Mutex
	held int // pages; all past ownPages are borrowed
}

func newWindow(l *lender, to store.Address, source move.Source, target move.Target) *window {
	return &window{Source: source, Target: target, lender: l, target: to, freed: wait.NewBell()}
}

func (w *window) Open(ctx context.Context, r move.Request) (move.Page, error) {
	w.close()
	w.take()
	page, err := w.Source.Open(ctx, r)
	w.turn = move.NewTurnstile(page.Index + 1)
	return page, err
}

func (w *window) Read(ctx context.Context, pass string, index int) (move.Page, error) {
	err := w.turn.Do(ctx, index, func() error {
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
		w.free()
	}
	return page, err
}

func (w *window) Write(ctx context.Context, page move.Page) (move.Inventory, error) {
	defer w.free()
	return w.Target.Write(ctx, page)
}

func (w *window) take() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.held >= ownPages && !w.lender.borrow(w.target) {
		return false
	}
	w.held++
	return true
}

func (w *window) free() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.held--
	if w.held >= ownPages {
		w.lender.giveBack(w.target, 1)
	}
	w.freed.Ring()
}

// close gives back what a pass that has ended still holds.
func (w *window) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lender.giveBack(w.target, max(w.held-ownPages, 0))
	w.held = 0
}
