package move

import (
	"context"
	"errors"
	"sync"

	"baton/daemon/wait"
)

// ErrStale means that a page belongs to a pass, or a place in one, that is over.
var ErrStale = errors.New("the page is not part of the pass under way")

// A Turnstile lets the overlapping calls of one pass through in page order.
type Turnstile struct {
	mu    sync.Mutex
	next  int
	busy  bool
	err   error
	moved wait.Broadcast // when any of the above changes
}

// NewTurnstile returns a turnstile that waits for the page first.
func NewTurnstile(first int) *Turnstile {
	return &Turnstile{next: first}
}

// Do runs f once every earlier page is through. If f fails, so do all later pages.
func (t *Turnstile) Do(ctx context.Context, index int, f func() error) error {
	if err := t.enter(ctx, index); err != nil {
		return err
	}
	err := f()
	t.change(func() {
		t.next, t.busy = index+1, false
		if t.err == nil {
			t.err = err
		}
	})
	return err
}

func (t *Turnstile) enter(ctx context.Context, index int) error {
	for {
		t.mu.Lock()
		err, moved := t.err, t.moved.Next()
		mine := err == nil && index == t.next && !t.busy
		if mine {
			t.busy = true
		} else if err == nil && index < t.next {
			err = ErrStale
		}
		t.mu.Unlock()
		if mine || err != nil {
			return err
		}
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Close turns every waiting and later page away, and waits for the one inside.
func (t *Turnstile) Close() {
	t.change(func() { t.err = ErrStale })
	t.mu.Lock()
	busy, moved := t.busy, t.moved.Next()
	t.mu.Unlock()
	if busy {
		<-moved
	}
}

func (t *Turnstile) change(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f()
	t.moved.Signal()
}
