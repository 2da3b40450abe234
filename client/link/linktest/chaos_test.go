package linktest_test

import (
	"context"
	"errors"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"baton/client/link/linktest"
	"baton/client/move"
	"baton/daemon/durable/durabletest"
	"baton/daemon/wait"
)

// chaos is the faults of one schedule.
type chaos struct {
	seed uint64
	w    *linktest.World
	// Chances per durable step and per call of the relay's.
	diskRate, netRate float64

	sluggish atomic.Bool                      // the daemons are slow to get to some requests
	choked   atomic.Pointer[linktest.Machine] // no page reaches it
	raging   atomic.Bool
	givingUp atomic.Bool  // at the next description that a source gives
	forgets  atomic.Bool  // the relay or a hostile client may have had a standby forgotten
	budget   atomic.Int32 // faults to come; without a limit, no move would get far
	// settling is closed unless the relay holds receipts back from their sources.
	settling chan struct{}
	called   wait.Bell // rings at each call of the relay's

	mu        sync.Mutex
	draws     map[string]uint64
	fullUntil map[*linktest.Machine]time.Time
	trap      *trap
}

// A trap is three faults in a row that chance would hardly ever line up. The flush
// of a decision is cut short, so that the decision can be read and is not on disk.
// Some answers later the power goes, and then the relay may give up on the move.
type trap struct {
	after   int // flushes of a decision that come first
	answers int // until the power cut
	sprung  *linktest.Machine
}

// decisions are the folders whose names decide who owns a chat.
var decisions = []string{"/.baton/link/journal", "/.baton/outcomes", "/.baton/sessions", "/.baton/transfers"}

func newChaos(seed uint64) *chaos {
	c := &chaos{
		seed: seed, draws: map[string]uint64{},
		fullUntil: map[*linktest.Machine]time.Time{},
	}
	dice := c.dice("rates")
	c.diskRate, c.netRate = pick(dice, 0, 0.01, 0.02, 0.04, 0.08), pick(dice, 0, 0.05, 0.1, 0.25)
	c.budget.Store(pick[int32](dice, 2, 4, 8, 16))
	if dice.IntN(4) == 0 {
		c.diskRate, c.netRate, c.trap = 0, 0, &trap{after: dice.IntN(14), answers: 1 + dice.IntN(6)}
	}
	return c
}

// dice returns the next random source for one kind of decision. Each kind has a
// sequence of its own, so the order in which goroutines ask matters little.
func (c *chaos) dice(kind string) *rand.Rand {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draws[kind]++
	hash := fnv.New64a()
	hash.Write([]byte(kind))
	mixed := rand.NewPCG(c.seed*0x9e3779b97f4a7c15, hash.Sum64()+c.draws[kind]*0xbf58476d1ce4e5b9)
	return rand.New(rand.NewPCG(mixed.Uint64(), mixed.Uint64()))
}

func pick[T any](dice *rand.Rand, from ...T) T { return from[dice.IntN(len(from))] }

// upTo is mostly a small part of limit. It is never 0, and hardly ever the same
// twice, so that the clock puts events in one order.
func upTo(dice *rand.Rand, limit time.Duration) time.Duration {
	x := dice.Float64()
	return time.Microsecond + time.Duration(dice.IntN(1000)) + time.Duration(x*x*x*float64(limit))
}

func (c *chaos) strikes(dice *rand.Rand, rate float64) bool {
	return c.raging.Load() && dice.Float64() < rate && c.budget.Add(-1) >= 0
}

// stepKind is a step without the ids in its path.
func stepKind(step durabletest.Step) string {
	names := strings.Split(step.Path, "/")
	for i, name := range names {
		switch prefix, _, _ := strings.Cut(name, "-"); {
		case strings.HasSuffix(name, "-project"), strings.HasPrefix(name, ".baton."):
			names[i] = "*"
		case prefix == "in", prefix == "out", prefix != name && strings.HasPrefix(name, "."):
			names[i] = prefix + "-*"
		case strings.ContainsAny(name, "0123456789"), len(name) == 8 && strings.Trim(name, "abcdef") == "":
			names[i] = "*"
		}
	}
	if step.Rename {
		return "rename to " + strings.Join(names, "/")
	}
	return "flush " + strings.Join(names, "/")
}

func (c *chaos) Step(m *linktest.Machine, byLink bool, step durabletest.Step) linktest.Fate {
	if !c.raging.Load() {
		return linktest.Fate{}
	}
	kind := stepKind(step)
	dice := c.dice(m.Name + kind)
	c.mu.Lock()
	defer c.mu.Unlock()
	totals.add("step: " + kind)
	if time.Now().Before(c.fullUntil[m]) {
		return linktest.Fate{Err: syscall.ENOSPC}
	}
	own := linktest.KillDaemon
	if byLink {
		own = linktest.KillLink
	}
	if t := c.trap; t != nil && t.sprung == nil && !step.Rename && slices.Contains(decisions, step.Path) {
		t.after--
		if t.after < 0 {
			t.sprung = m
			totals.add("fault: a decision left unflushed")
			return pick(dice, linktest.Fate{Err: syscall.ENOSPC}, linktest.Fate{Crash: own, Down: upTo(dice, 100*time.Millisecond)})
		}
	}
	if !c.strikes(dice, c.diskRate) {
		return linktest.Fate{}
	}
	fate := crash(dice, own, own, linktest.PowerCut, linktest.PowerCut, pick(dice, linktest.KillLink, linktest.KillDaemon), "")
	if fate.Crash == "" {
		c.fullUntil[m] = time.Now().Add(pick(dice, 0, upTo(dice, 2*time.Second)))
		totals.add("fault: full disk")
		return linktest.Fate{Err: syscall.ENOSPC}
	}
	totals.add("fault: "+string(fate.Crash), "crash: "+kind)
	return fate
}

func crash(dice *rand.Rand, kinds ...linktest.Crash) linktest.Fate {
	return linktest.Fate{
		Crash: pick(dice, kinds...), After: dice.IntN(2) == 0, Down: upTo(dice, time.Second), Luck: pick(dice, 0, dice.Uint64()),
	}
}

func (c *chaos) Lag(m *linktest.Machine) time.Duration {
	dice := c.dice(m.Name + "lag")
	if c.sluggish.Load() && c.raging.Load() && dice.IntN(4) == 0 {
		return upTo(dice, time.Second)
	}
	return upTo(dice, pick(dice, time.Millisecond, time.Millisecond, 100*time.Millisecond))
}

var (
	errLost  = errors.New("lost on the way")
	errQuota = move.ReasonSpace.Refuse("past the relay's quota")
)

func (c *chaos) Carry(
	ctx context.Context, to *linktest.Machine, method string, result any, deliver func(context.Context, any) error,
) error {
	if method == "source.settle" {
		select {
		case <-c.settling:
		case <-ctx.Done():
		}
	}
	c.called.Ring()
	dice, fault := c.dice(to.Name+method), ""
	if !wait.For(ctx, upTo(dice, 30*time.Millisecond)) {
		return ctx.Err()
	}
	if method == "target.write" && c.choked.Load() == to && c.raging.Load() {
		return errLost
	}
	if c.strikes(dice, c.netRate) {
		fault = pick(dice, "call dropped", "answer dropped", "call repeated",
			"call overtaken", "connection cut", "relay forgets", "second driver", "relay gives up")
		totals.add("fault: " + fault)
		c.w.Note("relay: %s to %s: %s", method, to.Name, fault)
	}
	later := func(limit time.Duration, f func(context.Context)) {
		delay := upTo(dice, limit)
		c.w.Go(func(ctx context.Context) {
			if wait.For(ctx, delay) {
				f(ctx)
			}
		})
	}
	switch fault {
	case "call dropped":
		return errLost
	case "answer dropped":
		_ = deliver(ctx, nil)
		return errLost
	case "call repeated":
		later(lateCalls, func(ctx context.Context) { _ = deliver(ctx, nil) })
	case "call overtaken":
		later(lateCalls, func(ctx context.Context) { _ = deliver(ctx, nil) })
		return errLost
	case "connection cut":
		later(time.Millisecond, func(context.Context) { c.w.Relay.HangUp(to) })
	case "relay forgets":
		later(time.Millisecond, func(context.Context) { c.w.Relay.Forget() })
	case "second driver":
		c.forgets.Store(true)
		m := c.anyMove(dice)
		later(time.Second, func(ctx context.Context) { _, _ = m.Run(ctx) })
	case "relay gives up":
		c.forgets.Store(true)
		m := c.anyMove(dice)
		later(100*time.Millisecond, func(ctx context.Context) {
			_, _ = move.GiveUp(ctx, m.Source, m.Target, errQuota)
		})
	}
	err := deliver(ctx, result)
	if ctx.Err() == nil {
		c.w.Note("relay: %s to %s: %v", method, to.Name, err)
	}
	if err == nil && method == "source.describe" && c.givingUp.CompareAndSwap(true, false) {
		return errQuota
	}
	if err == nil {
		c.aftershock(dice, to)
	}
	wait.For(ctx, upTo(dice, 30*time.Millisecond))
	return err
}

// lateCalls is how late a repeated or overtaken call may come.
const lateCalls = 3 * time.Second

// anyMove is mostly the newest move.
func (c *chaos) anyMove(dice *rand.Rand) *linktest.Move {
	moves := c.w.Relay.History()
	return pick(dice, moves[len(moves)-1], pick(dice, moves...))
}

// aftershock may cut the power just after a machine has answered. That is when an
// answer that rests on an unflushed write turns out false.
func (c *chaos) aftershock(dice *rand.Rand, m *linktest.Machine) {
	c.mu.Lock()
	trapped := c.trap != nil && c.trap.sprung == m && c.raging.Load()
	if trapped {
		c.trap.answers--
		trapped = c.trap.answers == 0
	}
	c.mu.Unlock()
	if !trapped && !c.strikes(dice, c.diskRate) {
		return
	}
	totals.add("fault: " + string(linktest.PowerCut))
	fate := crash(dice, linktest.PowerCut)
	if trapped {
		fate.Luck = 0
		c.givingUp.Store(dice.IntN(2) == 0)
	}
	m.Crash(fate)
}
