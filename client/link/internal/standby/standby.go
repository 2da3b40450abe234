// Package standby owns when a standby's copy is refreshed: after each turn of its
// chat, again after a failure, and every few hours. The mover does the refreshing.
package standby

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/google/uuid"

	"baton/client"
	"baton/client/move"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const (
	// heartbeat is how often an idle standby is refreshed all the same, so that the
	// target, which sweeps what has lain untouched for a week, keeps it.
	heartbeat = 6 * time.Hour
	// daemonGrace lets whoever stopped the daemon start it again before a keeper does.
	daemonGrace = 10 * time.Second
)

// A Refresh brings a copy up to date. It must call the daemon that it is given, so
// that the keeper hears of later turns. [move.StandbyOff] ends the keeper.
type Refresh func(daemon protocol.Caller) (move.StandbyState, error)

// Keepers are the goroutines that look after a link's standbys, one each.
type Keepers struct {
	ctx   context.Context
	dial  func(context.Context) (*client.Client, error)
	start func(func())

	mu      sync.Mutex
	all     map[uuid.UUID]*keeper
	changed wait.Broadcast
}

type keeper struct {
	woken wait.Bell // has rung while a refresh is due

	// Guarded by Keepers.mu.
	state   move.StandbyState
	problem string
}

// New returns keepers that run until ctx ends, on goroutines that start makes.
func New(ctx context.Context, dial func(context.Context) (*client.Client, error), start func(func())) *Keepers {
	return &Keepers{ctx: ctx, dial: dial, start: start, all: map[uuid.UUID]*keeper{}}
}

// Keep starts the keeper of a chat's standby.
func (ks *Keepers) Keep(id uuid.UUID, chat string, refresh Refresh) {
	k := &keeper{woken: wait.NewBell(), state: move.StandbyChecking}
	ks.mu.Lock()
	defer ks.mu.Unlock()
	ks.all[id] = k
	ks.start(func() {
		defer ks.change(id, func(*keeper) { delete(ks.all, id) })
		daemon := &client.Redialer{Dial: func(ctx context.Context) (*client.Client, error) { return ks.watchTurns(ctx, id, chat) }}
		defer daemon.Close()
		for retry := (wait.Backoff{First: 200 * time.Millisecond, Last: 2 * time.Minute}); ks.ctx.Err() == nil; {
			state, err := refresh(daemon)
			delay := heartbeat
			switch state {
			case move.StandbyOff:
				return
			case move.StandbyWaiting:
				delay = retry.Next()
			default:
				retry.Tries = 0
			}
			ks.report(id, state, err)
			select {
			case <-k.woken:
			case <-time.After(delay):
			case <-ks.ctx.Done():
			}
		}
	})
}

// watchTurns connects to the daemon, and from then on wakes the keeper when the
// chat has ended a turn, left or been deleted, or when such news may have been lost.
func (ks *Keepers) watchTurns(ctx context.Context, id uuid.UUID, chat string) (*client.Client, error) {
	c, err := ks.dial(ctx)
	if err != nil {
		return nil, err
	}
	c.Listen(func(m jsonrpc.Message) {
		var change struct{ SessionID, RecordKind string }
		if m.Method == protocol.NotifySessionChanged && json.Unmarshal(m.Body, &change) == nil && change.SessionID == chat {
			switch change.RecordKind {
			case protocol.KindTurnResult, protocol.KindTransferred, protocol.KindTransferAborted, protocol.KindPurged:
				ks.Wake(id)
			}
		} else if m.Method == protocol.NotifyLagged {
			ks.Wake(id)
		}
	})
	ks.start(func() {
		<-c.Conn().Done()
		if wait.For(ks.ctx, daemonGrace) {
			ks.Wake(id)
		}
	})
	if _, err := protocol.Watch.Call(ctx, c, protocol.WatchParams{SessionsParams: protocol.SessionsParams{Limit: 1}}); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (ks *Keepers) change(id uuid.UUID, f func(*keeper)) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if k := ks.all[id]; k != nil {
		f(k)
		ks.changed.Signal()
	}
}

// Wake makes a refresh due, even if one is under way: that one may have missed the change.
func (ks *Keepers) Wake(id uuid.UUID) {
	ks.change(id, func(k *keeper) {
		k.state, k.problem = move.StandbyChecking, ""
		k.woken.Ring()
	})
}

// Copying notes that the target has agreed, and a pass has begun.
func (ks *Keepers) Copying(id uuid.UUID) { ks.report(id, move.StandbyCopying, nil) }

// report drops the result of a refresh if another is due already.
func (ks *Keepers) report(id uuid.UUID, state move.StandbyState, problem error) {
	ks.change(id, func(k *keeper) {
		if !k.woken.Rung() || state == move.StandbyCopying {
			if k.state, k.problem = state, ""; problem != nil {
				k.problem = problem.Error()
			}
		}
	})
}

// Look returns s in the state that its keeper has, and a channel that is closed when any state changes.
func (ks *Keepers) Look(id uuid.UUID, s move.Standby) (_ move.Standby, changed <-chan struct{}) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if k := ks.all[id]; k != nil {
		s.State, s.Problem = k.state, k.problem
	}
	return s, ks.changed.Next()
}

// Await is Look once the target has answered, or once the copy has ended too.
func (ks *Keepers) Await(ctx context.Context, id uuid.UUID, s move.Standby, toTheEnd bool) (move.Standby, error) {
	for {
		now, changed := ks.Look(id, s)
		if now.State != move.StandbyChecking && (now.State != move.StandbyCopying || !toTheEnd) {
			return now, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return now, ctx.Err()
		}
	}
}
