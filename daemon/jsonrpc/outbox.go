package jsonrpc

import (
	"context"
	"sync"

	"baton/daemon/wait"
)

// outboxLimit is how many unsent bytes make an outbox full.
const outboxLimit = 4 << 20

// An outbox keeps senders apart from a peer that reads slowly. It writes frames
// in order and in batches, on a goroutine that exists only while there are any.
type outbox struct {
	write  func([]Frame) error
	failed func(error)

	mu      sync.Mutex
	queue   []Frame
	unsent  int            // bytes queued or being written
	drained wait.Broadcast // after each batch
}

func (o *outbox) push(f Frame) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.unsent == 0 {
		go o.drain()
	}
	o.queue = append(o.queue, f)
	o.unsent += f.size()
}

func (o *outbox) full() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.unsent >= outboxLimit
}

// waitBelow returns once fewer than limit bytes are unsent.
func (o *outbox) waitBelow(ctx context.Context, limit int) error {
	for {
		o.mu.Lock()
		if o.unsent < limit {
			o.mu.Unlock()
			return nil
		}
		drained := o.drained.Next()
		o.mu.Unlock()
		select {
		case <-drained:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (o *outbox) drain() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.unsent > 0 {
		batch := o.queue
		o.queue = nil
		o.mu.Unlock()
		if err := o.write(batch); err != nil {
			o.failed(err)
		}
		o.mu.Lock()
		for _, f := range batch {
			o.unsent -= f.size()
		}
		o.drained.Signal()
	}
}
