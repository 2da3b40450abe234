package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// ErrUnavailable means that a [Redialer] could not connect, so the call was not made.
var ErrUnavailable = errors.New("the daemon is not available")

// A Redialer calls a daemon on one connection, and makes a new one when that has
// ended. It never repeats a call. It is safe for concurrent use.
type Redialer struct {
	Dial func(context.Context) (*Client, error)

	mu     sync.Mutex
	client *Client
}

// Call implements protocol.Caller.
func (r *Redialer) Call(ctx context.Context, method string, params, result any) error {
	c, err := r.connect(ctx)
	if err != nil {
		// Not %w: a daemon's error in the chain would read as the answer to this call.
		return fmt.Errorf("%w: %s", ErrUnavailable, err.Error())
	}
	return c.Call(ctx, method, params, result)
}

func (r *Redialer) connect(ctx context.Context) (c *Client, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.client == nil || r.client.Conn().Err() != nil {
		r.client, err = r.Dial(ctx)
	}
	return r.client, err
}

// Close ends the current connection.
func (r *Redialer) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.client != nil {
		r.client.Close()
	}
}
