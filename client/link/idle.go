package link

import (
	"context"
	"slices"
	"time"

	"baton/client/move"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const (
	// idleCheck is the longest time between two looks at whether the machine is needed.
	idleCheck = 5 * time.Second
	// noticePatience is how long a notice that cannot be sent keeps the machine up.
	noticePatience = 10 * time.Minute
)

// A door lets calls and commands into a link, until that has decided to exit.
type door struct {
	mu       wait.Mutex // held while the link decides
	inside   int
	shut     bool
	neededAt time.Time
	// successor means that this link enrolled on an empty disk in place of another
	// machine. Its own disk is then likely to go the same way.
	successor bool
	toldWhy   bool
}

// enter reports whether the door is open. If so, the link stays until leave is called.
func (d *door) enter() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.inside++
	return !d.shut
}

func (d *door) leave() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.inside--
}

// guard leaves a call that comes too late unanswered. Its caller finds the machine offline, and wakes it.
func (d *door) guard(handle jsonrpc.Handler) jsonrpc.Handler {
	return func(ctx context.Context, r *jsonrpc.Request) (any, error) {
		defer d.leave()
		if !d.enter() {
			<-r.Conn.Context().Done()
			return nil, protocol.ErrClosed
		}
		return handle(ctx, r)
	}
}

// stay starts the idle time again.
func (d *door) stay(context.Context, protocol.Empty) (none protocol.Empty, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.neededAt = time.Now()
	return none, nil
}

// distrustDisk has the link stay until each chat's last turn has reached home.
func (d *door) distrustDisk() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.successor = true
}

// exitWhenIdle stops the daemon and the link once nothing has needed the machine for that long.
func (l *Link) exitWhenIdle(idle time.Duration) {
	_, _ = l.door.stay(l.ctx, protocol.Empty{})
	for !l.shutIfIdle(idle) {
		if !wait.For(l.ctx, min(max(idle/10, 10*time.Millisecond), idleCheck)) {
			return
		}
	}
	l.log.Info("nothing needs this machine, so the link and the daemon exit", "idle", idle)
	l.stop()
}

// shutIfIdle lets nothing in while it decides. A listing, a standby's refresh or a notice
// only delays the exit until it has ended, and does not start the idle time again.
func (l *Link) shutIfIdle(idle time.Duration) bool {
	d := &l.door
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	d.neededAt = slices.MaxFunc([]time.Time{d.neededAt, l.mover.NeededAt()}, time.Time.Compare)
	if now.Sub(d.neededAt) <= idle || d.inside > 0 || l.tunnels.Len() > 0 || now.Sub(l.notices.NewestUnsent()) < noticePatience {
		return false
	}
	if slices.ContainsFunc(l.mover.Standbys(), l.awaitsCopyLocked) {
		return false
	}
	ctx, cancel := context.WithTimeout(l.ctx, callTime)
	defer cancel()
	daemon, err := protocol.StopIfIdle.Call(ctx, l.daemon, protocol.IdleParams{IdleMs: idle.Milliseconds()})
	if err != nil && l.ctx.Err() == nil {
		l.log.Warn("cannot tell whether the daemon is idle", "error", err)
		d.neededAt = now
	}
	d.shut = daemon.Stopping
	return d.shut
}

// awaitsCopyLocked reports whether a standby delays the exit.
func (l *Link) awaitsCopyLocked(s move.Standby) bool {
	d := &l.door
	behind := d.successor && (s.State == move.StandbyWaiting || s.State == move.StandbyRefused)
	if behind && !d.toldWhy {
		d.toldWhy = true
		l.log.Info("this machine stays up, even when idle, until its chats' turns are home, since the last one's disk was not kept",
			"chat", s.Name, "problem", s.Problem)
	}
	return behind || s.State == move.StandbyChecking || s.State == move.StandbyCopying
}
