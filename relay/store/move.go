package store

import (
	"errors"
	"fmt"
	"time"

	"baton/client/move"
	"baton/client/trust"
	"baton/daemon/durable"
)

var moveFormat = durable.Format[Move]{Name: "baton.relay.move", Version: 1}

// A Move is a move that its source has not settled. Losing one loses no chat:
// the source reports it again.
type Move struct {
	Trace
	Order trust.Signed[trust.Order] `json:"order"`

	// Checked means that the target has been online for this move, and may have much of it.
	Checked bool `json:"checked,omitempty"`
	// Asleep means that the target stayed offline, so the move is parked without waiting for it again.
	Asleep bool `json:"asleep,omitempty"`
	// Wake is set if the target is a cloud machine, which the operator can start.
	Wake *Wake `json:"wake,omitempty"`
	// Parking is set while the store holds a pass, or part of one.
	Parking *Parking `json:"parking,omitempty"`
	// Cancel asks the target, when it wakes, to forget the move.
	Cancel *move.Refusal `json:"cancel,omitempty"`
	// Receipt waits for the source to wake.
	Receipt []byte `json:"receipt,omitempty"`
}

// Parking describes a pass that the store holds for a sleeping target.
type Parking struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"` // when its first page expires
	// Bytes count against the quota. An upload reserves them before it stores them.
	Bytes int64 `json:"bytes"`
	// Release is set once the pass is whole.
	Release []byte `json:"release,omitempty"`
}

// ParkedBytes is how much of its account's quota the move takes.
func (m Move) ParkedBytes() int64 {
	if m.Parking == nil || time.Now().After(m.Parking.Until) {
		return 0
	}
	return m.Parking.Bytes
}

// Parked reports whether the target can finish the move without the source.
func (m Move) Parked() bool {
	return m.Parking != nil && m.Parking.Release != nil && time.Now().Before(m.Parking.Until)
}

// Deliverable reports whether the store has something for the target to answer.
func (m Move) Deliverable() bool { return m.Receipt == nil && (m.Parked() || m.Cancel != nil) }

// maxStatement bounds each signed or sealed part of a move, all of which every node keeps in memory.
const maxStatement = 64 << 10

// ErrTooLarge means that a machine gave the relay more to keep than a move needs.
var ErrTooLarge = errors.New("too large")

func (m Move) check() error {
	size := max(len(m.Order.Body), len(m.Receipt))
	if m.Parking != nil {
		size = max(size, len(m.Parking.Release))
	}
	if m.Cancel != nil {
		size = max(size, len(m.Cancel.Text)+len(m.Cancel.Sealed))
	}
	if size > maxStatement {
		return fmt.Errorf("a statement about the move is %w: it has %d bytes, and the relay's limit is %d",
			ErrTooLarge, size, maxStatement)
	}
	return nil
}
