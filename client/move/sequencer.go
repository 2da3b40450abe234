package move

import (
	"cmp"
	"context"
	"errors"
	"sync"
)

// ErrStale means that a page belongs to a pass, or a place in one, that is over. A new pass cures that.
var ErrStale = errors.New("the page is not part of the pass under way")

// A Sequencer lets the overlapping calls of one pass through in page order.
type Sequencer struct {
	mu    sync.Mutex
	moved sync.Cond // when any of the rest changes
	next  int
	busy  bool
	err   error
}

// NewSequencer returns a sequencer that waits for the page first.
func NewSequencer(first int) *Sequencer {
	s := &Sequencer{next: first}
	s.moved.L = &s.mu
	return s
}

// Do runs f once every earlier page is through. If f fails, so do all later pages.
func (s *Sequencer) Do(ctx context.Context, index int, f func() error) error {
	defer context.AfterFunc(ctx, s.wake)()
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil && (index > s.next || index == s.next && s.busy) {
		if err := ctx.Err(); err != nil {
			return err
		}
		s.moved.Wait()
	}
	if s.err != nil || index < s.next {
		return cmp.Or(s.err, ErrStale)
	}
	s.busy = true
	s.mu.Unlock()
	err := f()
	s.mu.Lock()
	s.next, s.busy, s.err = index+1, false, cmp.Or(s.err, err)
	s.moved.Broadcast()
	return err
}

// Close turns every waiting and later page away, and waits for the one inside.
func (s *Sequencer) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.err = ErrStale
	for s.moved.Broadcast(); s.busy; {
		s.moved.Wait()
	}
}

func (s *Sequencer) wake() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.moved.Broadcast()
}
