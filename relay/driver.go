package relay

import (
	"context"
	"errors"
	"math/rand/v2"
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

// A driver does one machine's part of one move, for as long as its session lasts.
// The source's driver runs the move, or parks it. The target's only delivers what
// is parked. So the two never pump at once, on however many nodes.
type driver struct {
	*session
	id    trust.Move
	woken wait.Bell
	// sawPages means that the parked pass was found to be there, since this connection began.
	sawPages bool

	// Guarded by session.mu.
	parkAt time.Time
	abort  context.CancelFunc // of the current attempt
	detour bool               // which parks what the target mostly has
	// described came with the latest cue, and serves one attempt.
	described *move.Description
}

// A cue is why a move needs driving.
type cue struct {
	Move trust.Move `json:"move"`
	Urge urge       `json:"urge"`
}

// An urge says how far a cue goes. Each does what the one before does, too.
type urge int

const (
	remind  urge = iota // starts a driver if there is none
	nudge               // ends a driver's wait
	restart             // ends its attempt
	hurry               // a person is waiting, so a target that is offline is not waited for
)

func (s *session) drive(c cue) { s.driveDescribed(c, nil) }

func (s *session) driveDescribed(c cue, described *move.Description) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	d := s.drivers[c.Move.ID]
	if d == nil {
		d = &driver{session: s, id: c.Move, woken: wait.NewBell(), parkAt: time.Now().Add(parkGrace), abort: func() {}}
		if s.drivers == nil {
			s.drivers = map[uuid.UUID]*driver{}
		}
		s.drivers[c.Move.ID] = d
		s.driving.Go(d.run)
	}
	d.described = described
	if c.Urge >= nudge {
		d.woken.Ring()
	}
	if c.Urge >= restart || c.Urge == nudge && d.detour {
		d.abort()
	}
	if c.Urge == hurry {
		d.parkAt = time.Now()
	}
}

func (d *driver) run() {
	for retry := firstRetry; ; retry = min(2*retry, lastRetry) {
		began := time.Now()
		ctx, cancel := d.begin()
		err := d.attempt(ctx)
		aborted := ctx.Err() != nil
		cancel()
		if err == nil && d.retire() {
			return
		}
		if time.Since(began) > retry {
			retry = max(retry/4, firstRetry) // it got somewhere
		}
		delay := retry/2 + rand.N(retry/2)
		switch {
		case errors.Is(err, errParked):
			delay = lastRetry
		case errors.Is(err, errStalled):
			delay = min(delay, time.Second) // the target's node may be back without a signal
		case err != nil && !aborted:
			d.relay.log.Info("move broke off", "move", d.id.ID, "machine", d.machine.Name, "error", err)
		}
		select {
		case <-d.ctx.Done():
			return
		case <-d.woken:
			retry = firstRetry / 2
		case <-time.After(delay):
		}
	}
}

// begin starts an attempt, which answers every cue so far.
func (d *driver) begin() (ctx context.Context, cancel context.CancelFunc) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.woken.Clear()
	ctx, d.abort = context.WithCancel(d.ctx)
	d.detour = false
	return ctx, d.abort
}

// retire removes the driver, unless it was asked to look again meanwhile.
func (d *driver) retire() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.woken.Rung() {
		return false
	}
	delete(d.drivers, d.id.ID)
	return true
}

// waitsForTarget reports whether the target's time to come back is still running.
func (d *driver) waitsForTarget() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return time.Now().Before(d.parkAt)
}

func (d *driver) giveTargetTime() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.parkAt = time.Now().Add(parkGrace)
}

func (d *driver) takeDescription() (described *move.Description) {
	d.mu.Lock()
	defer d.mu.Unlock()
	described, d.described = d.described, nil
	return described
}

func (d *driver) takeDetour() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.detour = true
}
