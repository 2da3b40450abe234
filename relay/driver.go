package relay

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"baton/client/move"
	"baton/client/trust"
	"baton/daemon/wait"
)

const (
	// parkGrace is how long a target that drops out is waited for. It is often
	// back at once, and has most of the chat.
	parkGrace  = 20 * time.Second
	firstRetry = 100 * time.Millisecond
	lastRetry  = 30 * time.Second
)

// Why a driver waits, with nothing wrong.
var (
	errParked  = errors.New("the move is parked")
	errStalled = errors.New("the target is offline")
)

// A driveRequest asks for a move to be driven.
type driveRequest struct {
	Move trust.Move `json:"move"`
	Mode driveMode  `json:"urge"`
}

// A driveMode says how far a request goes. Each does what the one before does, too.
type driveMode int

const (
	driveEnsure  driveMode = iota // starts a driver if there is none
	driveRetry                    // ends its wait between attempts
	driveRestart                  // ends its current attempt
	driveUrgent                   // parks at once if the target is offline, since a person is waiting
)

// A driverSet holds a member's drivers, by move.
type driverSet struct {
	mu     sync.Mutex
	byMove map[uuid.UUID]*driver
}

// drive passes a request to the move's driver, which it starts if need be. A
// description that came with the order spares the next attempt a call to the source.
func (m *member) drive(r driveRequest, described *move.Description) {
	set := &m.drivers
	set.mu.Lock()
	defer set.mu.Unlock()
	d, running := set.byMove[r.Move.ID]
	if !running && m.link.registry.draining.Load() {
		return // the move is stored, and starts on the node that the machine connects to next
	} else if !running {
		d = &driver{node: m.node, member: m, id: r.Move, woken: wait.NewBell(), abort: func() {}}
		d.waitForTarget(parkGrace)
		set.byMove[r.Move.ID] = d
		defer m.link.spawn(d.run) // once it has heard the request
	}
	d.described.Store(described)
	d.hear(r.Mode)
}

// retire removes a driver that is done, unless a request for it has come meanwhile.
func (set *driverSet) retire(d *driver) bool {
	set.mu.Lock()
	defer set.mu.Unlock()
	if d.woken.Rung() {
		return false
	}
	delete(set.byMove, d.id.ID)
	return true
}

// A driver does one machine's part of one move, for as long as it is connected.
// The source's driver runs the move, or parks it. The target's only delivers what
// is parked. So the two never send pages at once, on however many nodes.
type driver struct {
	node   *node
	member *member
	id     trust.Move
	woken  wait.Bell
	// sawPages means that this driver has found the parked pass to be in the store.
	sawPages  bool
	described atomic.Pointer[move.Description] // for the next attempt alone, if it came with the order
	// parkFallback means that the attempt parks a chat of which the target, now offline,
	// already has part. If the target comes back, sending the rest directly is quicker.
	parkFallback atomic.Bool
	parkAt       atomic.Pointer[time.Time] // when a target that is offline is no longer waited for

	mu    sync.Mutex
	abort context.CancelFunc // of the current attempt
}

func (d *driver) hear(mode driveMode) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if mode >= driveRetry {
		d.woken.Ring()
	}
	if mode >= driveRestart || mode == driveRetry && d.parkFallback.Load() {
		d.abort()
	}
	if mode == driveUrgent {
		d.waitForTarget(0)
	}
}

func (d *driver) run(ctx context.Context) {
	for backoff := (wait.Backoff{First: firstRetry, Last: lastRetry}); ; {
		began := time.Now()
		attempt, cancel := d.begin(ctx)
		err := d.attempt(attempt)
		aborted := attempt.Err() != nil
		cancel()
		if err == nil && d.member.drivers.retire(d) {
			return
		}
		delay := backoff.Next()
		if time.Since(began) > delay { // an attempt that lasted has made progress
			backoff.Tries, delay = 1, firstRetry
		}
		delay -= rand.N(delay / 2)
		switch {
		case errors.Is(err, errParked):
			delay = lastRetry
		case errors.Is(err, errStalled):
			delay = min(delay, time.Second) // the target's node may be back without a signal
		case err != nil && !aborted:
			d.node.log.Info("move broke off", d.node.account(d.id.Account), "move", d.id.ID, "machine", d.member.name(), "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-d.woken:
			backoff.Tries = 0
		case <-time.After(delay):
		}
	}
}

// begin starts an attempt, which answers every request so far.
func (d *driver) begin(ctx context.Context) (context.Context, context.CancelFunc) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.woken.Clear()
	ctx, d.abort = context.WithCancel(ctx)
	d.parkFallback.Store(false)
	return ctx, d.abort
}

// waitForTarget sets how long from now a target that is offline has to come back.
func (d *driver) waitForTarget(grace time.Duration) { d.parkAt.Store(new(time.Now().Add(grace))) }
