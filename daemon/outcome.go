package daemon

import (
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"sync/atomic"

	"baton/daemon/bundle"
	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// outcomes is the table of how moves ended, a file for each. Writing one is the
// moment at which a move ends; everything else follows from it, also after a
// crash. It is never swept and never read from a chat's log (R4).
type outcomes struct {
	dir string
	// failed counts writes that failed, and may have left a file that can be read
	// and is not on disk. flushed is that count when the folder was last flushed.
	failed, flushed atomic.Int64
}

type outcome struct {
	protocol.Outcome
	To      json.RawMessage `json:"to,omitempty"`     // committed
	Reason  string          `json:"reason,omitempty"` // aborted
	Hold    bool            `json:"hold,omitempty"`   // aborted
	Landing *landing        `json:"landing,omitempty"`
}

var outcomeFormat = durable.Format[outcome]{Name: "baton.outcome", Version: 1}

// get returns the outcome of a move in one direction, or the zero outcome.
func (t *outcomes) get(direction, transferID string) (outcome, error) {
	if err := bundle.CheckID("transferId", transferID); err != nil {
		return outcome{}, err
	}
	o, err := outcomeFormat.Load(filepath.Join(t.dir, direction+transferID+".json"))
	if errors.Is(err, fs.ErrNotExist) {
		return outcome{}, nil
	}
	if failed := t.failed.Load(); failed != t.flushed.Load() {
		if err := durable.SyncPath(t.dir); err != nil {
			return outcome{}, err
		}
		t.flushed.Store(failed)
	}
	return o, err
}

func (t *outcomes) put(direction, transferID string, o outcome) error {
	err := outcomeFormat.Save(filepath.Join(t.dir, direction+transferID+".json"), o)
	if err != nil {
		t.failed.Add(1)
	}
	return err
}

func (d *Daemon) outcome(_ *call, p protocol.OutcomeParams) (protocol.Outcome, error) {
	defer d.lockArrival(p.TransferID)() // "landed" only once the chat is there
	o, err := d.outcomes.get(outbound, p.TransferID)
	if err == nil && o.State == protocol.OutcomeNone {
		o, err = d.outcomes.get(inbound, p.TransferID)
	}
	return o.Outcome, err
}
