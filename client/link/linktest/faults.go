package linktest

import (
	"context"
	"time"

	"baton/daemon/durable/durabletest"
)

// A Crash says what stops.
type Crash string

// The crashes. Only a power cut loses what is written and not flushed.
const (
	KillLink   Crash = "link killed"
	KillDaemon Crash = "daemon killed"
	PowerCut   Crash = "power cut"
)

// A Fate is what becomes of a durable step. The zero Fate lets it succeed.
type Fate struct {
	Err   error // the step fails
	Crash Crash
	After bool          // the crash follows the step, and else takes its place
	Down  time.Duration // until the restart
	Luck  uint64        // unless 0, seeds which unflushed writes a power cut spares
}

// Faults decide what goes wrong in a world.
type Faults interface {
	// Step is asked before each durable step of a machine's link, or else its
	// daemon. The path is relative to the machine's disk. It must not block.
	Step(m *Machine, byLink bool, step durabletest.Step) Fate
	// Lag is how long the next message between m's link and its daemon takes.
	Lag(m *Machine) time.Duration
	// Carry takes a call from the relay to a link. It may call deliver at any
	// time and any number of times. With a nil result, the answer is dropped.
	Carry(ctx context.Context, to *Machine, method string, result any, deliver func(ctx context.Context, result any) error) error
}

// NoFaults lets everything succeed at once.
type NoFaults struct{}

// Step implements [Faults].
func (NoFaults) Step(*Machine, bool, durabletest.Step) Fate { return Fate{} }

// Lag implements [Faults].
func (NoFaults) Lag(*Machine) time.Duration { return 0 }

// Carry implements [Faults].
func (NoFaults) Carry(ctx context.Context, _ *Machine, _ string, result any, deliver func(context.Context, any) error) error {
	return deliver(ctx, result)
}
