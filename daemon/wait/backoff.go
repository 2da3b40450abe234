package wait

import (
	"context"
	"time"
)

// A Backoff is a delay that doubles with each try, from First up to Last.
type Backoff struct {
	First, Last time.Duration
	Tries       int // so far; set it to zero to start over
}

// Next counts a try, and returns the delay before the next one.
func (b *Backoff) Next() time.Duration {
	delay := b.First
	for i := 0; i < b.Tries && delay < b.Last; i++ {
		delay *= 2
	}
	b.Tries++
	return min(delay, b.Last)
}

// Wait sleeps for the next delay or until ctx ends, and reports whether ctx has lasted.
func (b *Backoff) Wait(ctx context.Context) bool { return For(ctx, b.Next()) }
