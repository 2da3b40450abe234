// Package standby owns when a standby's copy is refreshed: after each turn of its
// chat, again after a failure, and every few hours. The mover does the refreshing.
package standby

import (
	"context"
	"encoding/json"
	"sync"
	"time"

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

// A Keeper looks after one standby.
type Keeper struct {
	dial    func(context.Context) (*client.Client, error)
	changed func()
	woken   wait.Bell // has rung while a refresh is due

	mu      sync.Mutex
	state   move.StandbyState
	problem string
}

// New returns a keeper that calls changed whenever its state may have.
func New(dial func(context.Context) (*client.Client, error), changed func()) *Keeper {
	return &Keeper{dial: dial, changed: changed, woken: wait.NewBell(), state: move.StandbyChecking}
}

// Run refreshes a chat's standby until that is off or ctx ends.
func (k *Keeper) Run(ctx context.Context, chat string, refresh Refresh) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	daemon := &client.Redialer{Dial: func(context.Context) (*client.Client, error) { return k.watchTurns(ctx, chat) }}
	defer daemon.Close()
	for retry := (wait.Backoff{First: 200 * time.Millisecond, Last: 2 * time.Minute}); ctx.Err() == nil; {
		state, err := refresh(daemon)
		k.set(state, err)
		delay := heartbeat
		switch state {
		case move.StandbyOff:
			return
		case move.StandbyWaiting:
			delay = retry.Next()
		default:
			retry.Tries = 0
		}
		select {
		case <-k.woken:
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
}

// watchTurns connects to the daemon, and from then on wakes the keeper when the
// chat has ended a turn, left or been deleted, or when such news may have been lost.
func (k *Keeper) watchTurns(ctx context.Context, chat string) (*client.Client, error) {
	c, err := k.dial(ctx)
	if err != nil {
		return nil, err
	}
	c.Listen(func(m jsonrpc.Message) {
		var change struct{ SessionID, RecordKind string }
		if m.Method == protocol.NotifySessionChanged && json.Unmarshal(m.Body, &change) == nil && change.SessionID == chat {
			switch change.RecordKind {
			case protocol.KindTurnResult, protocol.KindTransferred, protocol.KindTransferAborted, protocol.KindPurged:
				k.Wake()
			}
		} else if m.Method == protocol.NotifyLagged {
			k.Wake()
		}
	})
	go func() {
		<-c.Conn().Done()
		if wait.For(ctx, daemonGrace) {
			k.Wake()
		}
	}()
	if _, err := protocol.Watch.Call(ctx, c, protocol.WatchParams{SessionsParams: protocol.SessionsParams{Limit: 1}}); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Wake makes a refresh due, even if one is under way: that one may have missed the change.
func (k *Keeper) Wake() { k.set(move.StandbyChecking, nil) }

// Copying notes that the target has agreed, and a pass has begun.
func (k *Keeper) Copying() { k.set(move.StandbyCopying, nil) }

// set drops the result of a refresh if another is due already. Off is final.
func (k *Keeper) set(state move.StandbyState, problem error) {
	defer k.changed()
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case k.state == move.StandbyOff:
		return
	case state == move.StandbyChecking:
		k.woken.Ring()
	case k.woken.Rung() && state != move.StandbyCopying && state != move.StandbyOff:
		return
	}
	if k.state, k.problem = state, ""; problem != nil {
		k.problem = problem.Error()
	}
}

// Behind reports whether the last refresh, or the one under way, may have found the target offline.
func (k *Keeper) Behind() bool {
	state, _ := k.State()
	return state == move.StandbyWaiting || state == move.StandbyChecking
}

// State says how the standby stands, and why if it is refused or waiting.
func (k *Keeper) State() (_ move.StandbyState, problem string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.state, k.problem
}
