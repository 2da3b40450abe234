package link

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/google/uuid"

	"baton/client"
	"baton/client/relayproto"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const (
	// heartbeat is how often an idle standby is refreshed all the same, so that the
	// target, which sweeps what has lain untouched for a week, keeps it.
	heartbeat = 6 * time.Hour
	// lastRefreshRetry bounds how long a target that is back goes without the latest turns.
	lastRefreshRetry = 2 * time.Minute
	// daemonGrace lets whoever stopped the daemon start it again before a keeper does.
	daemonGrace = 10 * time.Second
	// maxRefreshes leaves the relay room for this link's other calls.
	maxRefreshes = 2
)

// keepers are the goroutines that look after a link's standbys, one each.
type keepers struct {
	arming wait.Mutex

	mu      sync.Mutex
	all     map[uuid.UUID]*keeper
	turns   chan struct{}
	changed wait.Broadcast
}

type keeper struct {
	woken wait.Bell // has rung while a refresh is due

	// Guarded by keepers.mu.
	state   StandbyState
	problem string
}

func (ks *keepers) change(id uuid.UUID, f func(*keeper)) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if k := ks.all[id]; k != nil {
		f(k)
		ks.changed.Signal()
	}
}

// wake makes a refresh due. One that is under way may have missed the reason, so it does not count.
func (ks *keepers) wake(id uuid.UUID) {
	ks.change(id, func(k *keeper) {
		k.state, k.problem = StandbyChecking, ""
		k.woken.Ring()
	})
}

func (ks *keepers) report(id uuid.UUID, state StandbyState, problem string) {
	ks.change(id, func(k *keeper) {
		if !k.woken.Rung() || state == StandbyCopying {
			k.state, k.problem = state, problem
		}
	})
}

func (ks *keepers) copying(id uuid.UUID) { ks.report(id, StandbyCopying, "") }

func (ks *keepers) look(e entry) (s Standby, changed <-chan struct{}) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	s = Standby{SessionID: e.Terms.SessionID, Name: e.Terms.Chat, On: e.Report.To, State: StandbyOff}
	if k := ks.all[e.Move.ID]; k != nil {
		s.State, s.Problem = k.state, k.problem
	}
	return s, ks.changed.Next()
}

// await waits for the target's answer, or for the end of the copy too.
func (ks *keepers) await(ctx context.Context, e entry, toTheEnd bool) (Standby, error) {
	for {
		s, changed := ks.look(e)
		if s.State != StandbyChecking && (s.State != StandbyCopying || !toTheEnd) {
			return s, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return s, ctx.Err()
		}
	}
}

// keep starts the keeper of a standby.
func (l *Link) keep(e entry) {
	ks, k := &l.standbys, &keeper{woken: wait.NewBell(), state: StandbyChecking}
	ks.mu.Lock()
	defer ks.mu.Unlock()
	if ks.all == nil {
		ks.all, ks.turns = map[uuid.UUID]*keeper{}, make(chan struct{}, maxRefreshes)
	}
	ks.all[e.Move.ID] = k
	l.background.Go(func() {
		l.departureOf(e.Move.ID).keep(k)
		ks.change(e.Move.ID, func(*keeper) { delete(ks.all, e.Move.ID) })
	})
}

// keep refreshes the copy after each turn, until it is forgotten or taken up.
func (d *departure) keep(k *keeper) {
	turns := &client.Redialer{Dial: d.watchTurns}
	defer turns.Close()
	for retry := firstBackoff; ; {
		var state StandbyState
		var err error
		switch e := d.entry(); e.Stage {
		case standing:
			state, err = d.refresh(e, turns)
		case dropped:
			if state, err = StandbyWaiting, d.forget(e); err == nil {
				return
			}
		default:
			return
		}
		delay, problem := heartbeat, ""
		if err != nil {
			problem = err.Error()
		}
		if state == StandbyWaiting {
			delay, retry = retry, min(2*retry, lastRefreshRetry)
		} else {
			retry = firstBackoff
		}
		d.standbys.report(d.id, state, problem)
		select {
		case <-k.woken:
		case <-time.After(delay):
		case <-d.ctx.Done():
			return
		}
	}
}

// watchTurns connects to the daemon, and from then on wakes the keeper when the
// chat has ended a turn, left or been deleted, or when that may have gone unheard.
func (d *departure) watchTurns(ctx context.Context) (*client.Client, error) {
	c, err := d.options.Daemon(ctx)
	if err != nil {
		return nil, err
	}
	chat := d.entry().Terms.SessionID
	c.Listen(func(m jsonrpc.Message) {
		var change struct{ SessionID, RecordKind string }
		if m.Method == protocol.NotifySessionChanged && json.Unmarshal(m.Body, &change) == nil && change.SessionID == chat {
			switch change.RecordKind {
			case protocol.KindTurnResult, protocol.KindTransferred, protocol.KindTransferAborted, protocol.KindPurged:
				d.standbys.wake(d.id)
			}
		} else if m.Method == protocol.NotifyLagged {
			d.standbys.wake(d.id)
		}
	})
	d.background.Go(func() {
		<-c.Conn().Done()
		if wait.For(d.ctx, daemonGrace) {
			d.standbys.wake(d.id)
		}
	})
	if _, err := protocol.Watch.Call(ctx, c, protocol.WatchParams{SessionsParams: protocol.SessionsParams{Limit: 1}}); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (d *departure) refresh(e entry, daemon protocol.Caller) (StandbyState, error) {
	chat, err := protocol.Info.Call(d.ctx, daemon, protocol.SessionRef{SessionID: e.Terms.SessionID})
	switch {
	case client.IsNoChat(err), chat.MovedTo != nil, !d.bothAreMembers(e):
		return StandbyWaiting, d.drop()
	case err != nil:
		return StandbyWaiting, err
	case d.folderChanged(e):
		if err = d.drop(); err == nil {
			_, _, err = d.arm(e.Terms, e.Move.Target)
		}
		return StandbyWaiting, err
	}
	result, err := d.askRelay(e, false)
	switch {
	case err != nil:
		return StandbyWaiting, err
	case result.Refusal != nil:
		return StandbyRefused, errors.New(e.Secret.explain(result.Refusal))
	}
	return StandbyWarm, nil
}

func (l *Link) bothAreMembers(e entry) bool {
	_, err := l.account.get().roster.Order(e.Order)
	return err == nil
}

// askRelay waits for as long as the copy takes.
func (d *departure) askRelay(e entry, drop bool) (result relayproto.Refreshed, err error) {
	select {
	case d.standbys.turns <- struct{}{}:
		defer func() { <-d.standbys.turns }()
	case <-d.ctx.Done():
		return result, d.ctx.Err()
	}
	conn, err := d.uplink.connection(d.ctx)
	if err == nil {
		result, err = relayproto.Refresh.Call(d.ctx, conn, relayproto.RefreshParams{Order: e.Order, Drop: drop})
	}
	if result.Offline {
		err = errors.New(e.Report.To + " is offline")
	}
	return result, err
}

// forget removes a dropped standby from the target, and then from here.
func (d *departure) forget(e entry) error {
	// Only the daemon's listing goes with this, which it would sweep in a day.
	_, _ = protocol.TransferAbort.Call(d.ctx, d.daemon, e.endParams())
	if d.bothAreMembers(e) {
		if _, err := d.askRelay(e, true); err != nil {
			return err
		}
	}
	d.deciding.Lock()
	if d.entry().Stage != dropped { // an order came too late, and ends as any other does
		d.deciding.Unlock()
		return nil
	}
	err := d.journal.remove(d.id)
	d.deciding.Unlock()
	if err == nil {
		d.cleanUp()
	}
	return err
}
