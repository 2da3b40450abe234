package move

import (
	"context"
	"errors"
	"sync"

	"baton/daemon/wait"
)

// ErrStale means that a page belongs to a pass, or a place in one, that is over.
var ErrStale = errors.New("the page is not part of the pass under way")

// A Sequencer lets the overlapping calls of one pass through in page order.
type Sequencer struct {
	mu    sync.Mutex
	next  int
	busy  bool
	err   error
	moved wait.Broadcast // when any of the above changes
}

// NewSequencer returns a sequencer that waits for the page first.
func NewSequencer(first int) *Sequencer {
	return &Sequencer{next: first}
}

// Do runs f once every earlier page is through. If f fails, so do all later pages.
func (s *Sequencer) Do(ctx context.Context, index int, f func() error) error {
	if err := s.enter(ctx, index); err != nil {
		return err
	}
	err := f()
	s.change(func() {
		s.next, s.busy = index+1, false
		if s.err == nil {
			s.err = err
		}
	})
	return err
}

func (s *Sequencer) enter(ctx context.Context, index int) error {
	for {
		s.mu.Lock()
		err, moved := s.err, s.moved.Next()
		mine := err == nil && index == s.next && !s.busy
		if mine {
			s.busy = true
		} else if err == nil && index < s.next {
			err = ErrStale
		}
		s.mu.Unlock()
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
func (s *Sequencer) Close() {
	s.change(func() { s.err = ErrStale })
	s.mu.Lock()
	busy, moved := s.busy, s.moved.Next()
	s.mu.Unlock()
	if busy {
		<-moved
	}
}

func (s *Sequencer) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	s.moved.Signal()
}
