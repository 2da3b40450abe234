package relay

import (
	"context"
	"errors"
	"sync"
	"time"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/relay/store"
)

const (
	tellInterval = 100 * time.Millisecond
	saveInterval = time.Second
	// rateWindow is the least time that a rate is measured over, since pages come in bursts.
	rateWindow = 2 * time.Second
)

// A tracker follows one attempt at a move, for the person, the metrics and the
// dashboard. It writes to the store on a timer, so that no page waits for that.
type tracker struct {
	move.Source // of the attempt, whose answers it notes
	node        *node
	member      *member
	id          trust.Move
	orderer     trust.Key
	direct      bool // the target itself takes the pages; set before the run

	mu      sync.Mutex
	trace   store.Trace
	checked bool          // the target itself has checked the move
	wire    int64         // bytes sent in this attempt
	metered move.Progress // when the rate was last measured
	told    time.Time
	unsaved *time.Timer
	stopped bool

	saveMu sync.Mutex // keeps saves in order
}

func newTracker(driving *member, m store.Move, source move.Source) *tracker {
	if _, driven := m.Driver(); driven && !m.Parked() && !m.Advanced.IsZero() {
		m.Enter(move.PhaseStalled, m.Heard()) // the last attempt ended with its node
	}
	return &tracker{Source: source, node: driving.node, member: driving, id: m.Move, orderer: m.Order.Signer, trace: m.Trace}
}

// reachedTarget reports whether the target has answered in this attempt.
func (t *tracker) reachedTarget() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.checked
}

// stopSaving keeps the attempt from storing its trace.
func (t *tracker) stopSaving() { t.snapshot(true) }

// Describe notes the chat's size.
func (t *tracker) Describe(ctx context.Context) (move.Description, error) {
	d, err := t.Source.Describe(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.trace.Bytes = max(t.trace.Bytes, d.Bytes)
	return d, err
}

// Open notes when the chat froze, which may be well before the first page arrives.
func (t *tracker) Open(ctx context.Context, r move.Request) (move.Page, error) {
	asked := time.Now()
	page, err := t.Source.Open(ctx, r)
	t.mu.Lock()
	defer t.mu.Unlock()
	if err == nil && r.Final && t.trace.Frozen.IsZero() {
		t.trace.Frozen = asked.Add(time.Duration(min(max(page.FrozeAfterMs, 0), time.Since(asked).Milliseconds())) * time.Millisecond)
		t.trace.Enter(move.PhaseFreeze, t.trace.Frozen)
		t.told = time.Time{} // so that the new phase is told
	}
	return page, err
}

func (t *tracker) observe(p move.Progress) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, trace := time.Now(), &t.trace
	changed := p.Phase != trace.Progress.Phase
	t.checked = t.checked || t.direct && (p.Phase == move.PhaseCopy || p.Phase == move.PhaseWait)
	if sent := p.Wire - t.wire; sent > 0 {
		t.count(sent)
	}
	t.meter(p, now)
	trace.Enter(p.Phase, now)
	trace.Progress.Done, trace.Progress.Total = p.Done, p.Total
	if p.Phase == move.PhaseFreeze && trace.Frozen.IsZero() {
		trace.Frozen = now
	}
	if changed || now.Sub(t.told) >= tellInterval {
		t.told = now
		t.tell(relayproto.Update{Move: trace.ID, Progress: trace.Progress})
	}
	if t.unsaved == nil && !t.stopped {
		t.unsaved = time.AfterFunc(saveInterval, func() { t.save(false) })
	}
}

// count notes bytes that have just been delivered. Those of a parked pass were the move's when the source sent them.
func (t *tracker) count(sent int64) {
	if trace := &t.trace; t.member.at.Machine == trace.Source {
		if t.wire == 0 && trace.Progress.Wire > 0 {
			trace.Resumes++
			t.node.metrics.resumes.Inc()
		}
		trace.Progress.Wire += sent
	}
	t.wire += sent
	t.node.metrics.relayed.Add(float64(sent))
}

// meter measures the rates of a pass from its first page on, which may be far into a pass that is resumed.
func (t *tracker) meter(p move.Progress, now time.Time) {
	trace, passed := &t.trace, now.Sub(t.trace.Advanced)
	switch {
	case p.Phase != t.metered.Phase || t.metered.Done == 0:
		trace.Rate, trace.Pace = 0, 0
	case passed >= rateWindow:
		trace.Rate = int64(float64(p.Wire-t.metered.Wire) / passed.Seconds())
		trace.Pace = int64(float64(p.Done-t.metered.Done) / passed.Seconds())
	default:
		return
	}
	trace.Advanced, t.metered = now, p
}

// foundFull notes that the relay has no room to park the chat.
func (t *tracker) foundFull(room store.Room) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.trace.Full = room
}

// tell updates the source, and the machine that ordered the move.
func (t *tracker) tell(u relayproto.Update) {
	for machine := range map[trust.Key]bool{t.id.Source: true, t.orderer: true} {
		if machine == t.member.at.Machine {
			t.member.link.update(u)
		} else {
			t.node.signal(t.member.peer(machine), signal{Update: &u})
		}
	}
}

// snapshot returns the trace, and whether it may be saved. With stop, no later one may.
func (t *tracker) snapshot(stop bool) (trace store.Trace, checked, current bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unsaved != nil {
		t.unsaved.Stop()
	}
	current = !t.stopped
	t.unsaved, t.stopped = nil, t.stopped || stop
	return t.trace, t.checked, current
}

func (t *tracker) save(stop bool) {
	t.saveMu.Lock()
	defer t.saveMu.Unlock()
	trace, checked, current := t.snapshot(stop)
	if !current {
		return
	}
	err := t.node.store.Moves.Update(t.node.ctx, t.id, func(m *store.Move) {
		// Once a move is parked, its trace is for the target's driver to change.
		if m.Receipt == nil && (!m.Parked() || t.member.at.Machine == m.Target || trace.Progress.Phase == move.PhaseParked) {
			m.Trace, m.Checked, m.Asleep = trace, m.Checked || checked, m.Asleep && !checked
		}
	})
	if err != nil && !errors.Is(err, store.ErrNotFound) && t.node.ctx.Err() == nil {
		t.node.log.Warn("cannot store a move's progress", t.node.account(t.id.Account), "move", t.id.ID, "error", err)
	}
}

// pause ends an attempt that did not end the move.
func (t *tracker) pause(why error) {
	phase := move.PhaseStalled
	if errors.Is(why, errParked) {
		phase = move.PhaseParked
	}
	t.observe(move.Progress{Phase: phase})
	t.save(true)
}

// finish counts the move, unless another attempt or node has.
func (t *tracker) finish(ctx context.Context, result move.Result) error {
	t.saveMu.Lock()
	defer t.saveMu.Unlock()
	trace, _, _ := t.snapshot(true)
	ended := store.Ended{Trace: trace, At: time.Now(), State: move.Landed}
	ended.Enter("", ended.At)
	if result.State != move.Landed {
		ended.State, ended.Reason = move.GivenBack, result.Reason.Known()
	}
	first, err := t.node.store.History.Add(ctx, ended)
	if first {
		t.node.metrics.count(ended)
		t.node.log.Info("move ended", t.node.account(ended.Account),
			"move", ended.ID, "from", ended.From, "to", ended.To, "state", ended.State, "reason", ended.Reason,
			"wireBytes", ended.Progress.Wire, "took", ended.At.Sub(ended.Started))
	}
	return err
}
