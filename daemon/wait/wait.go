// Package wait owns the few ways in which Baton's goroutines wait, for time and
// for each other. All of them block on channels, so they work on a simulated clock.
package wait

import (
	"context"
	"sync"
	"time"
)

// For sleeps for d or until ctx ends, and reports whether ctx has lasted.
func For(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// A Bell tells one waiter that there is something to look at. Rings that come
// before the waiter has received count as one.
type Bell chan struct{}

// NewBell returns a bell that has not rung.
func NewBell() Bell { return make(Bell, 1) }

// Ring never blocks.
func (b Bell) Ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// Rung reports whether a ring has yet to be received.
func (b Bell) Rung() bool { return len(b) > 0 }

// Clear takes back a ring that has not been received.
func (b Bell) Clear() {
	select {
	case <-b:
	default:
	}
}

// A Broadcast wakes all who wait for a change. The lock on what changes guards
// it too. The zero value is ready.
type Broadcast struct{ next chan struct{} }

// Next returns a channel that the next [Broadcast.Signal] closes.
func (b *Broadcast) Next() <-chan struct{} {
	if b.next == nil {
		b.next = make(chan struct{})
	}
	return b.next
}

// Signal wakes those who have called [Broadcast.Next].
func (b *Broadcast) Signal() {
	if b.next != nil {
		close(b.next)
		b.next = nil
	}
}

// A Mutex may be held while another process works. A simulated clock would stand
// still while anything waits for a [sync.Mutex]. The zero value is unlocked.
type Mutex struct {
	once sync.Once
	held chan struct{}
}

// Lock waits for the mutex.
func (m *Mutex) Lock() {
	m.once.Do(func() { m.held = make(chan struct{}, 1) })
	m.held <- struct{}{}
}

// Unlock releases it.
func (m *Mutex) Unlock() { <-m.held }
