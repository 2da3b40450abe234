package link

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// callTime bounds a handshake, and a call to the relay, which answers each at once.
const callTime = 10 * time.Second

// For restartTime after a connection has ended, a command waits for the next one, with a try
// every restartPause. That is long enough for a relay to restart, or for another node to take over.
const restartTime, restartPause = 3 * time.Second, 200 * time.Millisecond

// An uplink is the state of the connection to the relay.
type uplink struct {
	redial wait.Bell // cuts the backoff short

	mu       sync.Mutex
	conn     *jsonrpc.Conn // nil unless logged in
	err      error         // why the latest attempt or connection ended
	lost     time.Time     // when the latest connection ended
	attempts int           // begun
	settled  int           // the latest attempt that has connected or failed
	changed  wait.Broadcast
}

func (u *uplink) begin() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.attempts++
}

func (u *uplink) set(conn *jsonrpc.Conn, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.conn != nil {
		u.lost = time.Now()
	}
	u.conn, u.err, u.settled = conn, err, u.attempts
	u.changed.Signal()
}

// State returns the connection or why there is none, without dialling.
func (u *uplink) State() (*jsonrpc.Conn, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.conn == nil && u.err == nil {
		return nil, errors.New("connecting")
	}
	return u.conn, u.err
}

// reconnect drops the connection and dials again at once.
func (u *uplink) reconnect() {
	if conn, _ := u.State(); conn != nil {
		conn.Close()
	}
	u.redial.Ring()
}

// Connection returns the connection. If there is none it has the link dial now,
// and fails as that attempt does, unless the relay may only be restarting.
func (u *uplink) Connection(ctx context.Context) (*jsonrpc.Conn, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	for stale := u.attempts; u.conn == nil || u.conn.Err() != nil; {
		var pause <-chan time.Time
		switch _, halted := errors.AsType[haltError](u.err); {
		case u.settled <= stale || u.err == nil:
			u.redial.Ring()
		case halted || time.Since(u.lost) > restartTime:
			return nil, u.err
		default:
			stale, pause = u.attempts, time.After(restartPause)
		}
		changed := u.changed.Next()
		u.mu.Unlock()
		select {
		case <-changed:
		case <-pause:
		case <-ctx.Done():
		}
		u.mu.Lock()
		if err := ctx.Err(); err != nil {
			return nil, err
		}
	}
	return u.conn, nil
}

// Call implements [protocol.Caller]. Every call to a relay may be repeated, and
// is, once: after a laptop has slept, a dead connection looks alive until it is used.
func (u *uplink) Call(ctx context.Context, method string, params, result any) (err error) {
	for range 2 {
		var conn *jsonrpc.Conn
		if conn, err = u.Connection(ctx); err != nil {
			return err
		}
		bounded, cancel := context.WithTimeout(ctx, callTime)
		err = conn.Call(bounded, method, params, result)
		cancel()
		if err == nil || protocol.Code(err) != 0 || ctx.Err() != nil {
			return err
		}
		conn.Close()
	}
	return fmt.Errorf("the relay does not answer (%w): check the network, and try again", err)
}
