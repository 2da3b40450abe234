package mover

import (
	"bytes"
	"encoding/hex"
	"time"

	"baton/client/move"
	"baton/client/trust"
	"baton/client/workspace"
	"baton/daemon/protocol"
)

// A step is how far a move has come on this machine.
//
//	accepted → frozen → released → settled
//	    └─────────┴→ withdrawn ───────┤
//	                 released → forced ┘
//
// Withdrawn and forced are written before the chat is given back, and released before
// the release is sent (R1, R9).
type step string

const (
	accepted  step = "accepted"
	frozen    step = "frozen"
	released  step = "released"
	withdrawn step = "withdrawn"
	forced    step = "forced"
	settled   step = "settled"
	// ordered is a move between other machines, or to this one, that this one asked for.
	ordered step = "ordered"
	// standing is a standby, which a second order turns into an accepted move. It is
	// dropped from when it is turned off until the target has forgotten it.
	standing step = "standing"
	dropped  step = "dropped"
)

// Terms are what an order seals.
type Terms struct {
	SessionID   string   `json:"sessionId"`
	Chat        string   `json:"chat"` // its name when it was ordered
	Name        string   `json:"name,omitempty"`
	Cwd         string   `json:"cwd,omitempty"`
	Interrupt   bool     `json:"interrupt,omitempty"`
	NoWorkspace bool     `json:"noWorkspace,omitempty"`
	Include     []string `json:"include,omitempty"`
	// Notify is where a cloud machine with no URL of its own sends the chat's notices.
	Notify    protocol.Notify `json:"notify,omitzero"`
	Standby   bool            `json:"standby,omitempty"`   // copy, and never freeze
	SendDraft bool            `json:"sendDraft,omitempty"` // queue the draft once the move keeps it from starting
	Setup     string          `json:"setup,omitempty"`     // a command for the target
	Party     Party           `json:"party,omitzero"`
	Away      bool            `json:"away,omitempty"` // `baton back` undoes it
	// Homeward orders the standby that a cloud machine keeps at home if the move leaves the chat with it.
	Homeward *trust.Signed[trust.Order] `json:"homeward,omitempty"`
}

// An opened order is one that this machine has verified and can read.
type opened struct {
	Order  trust.Signed[trust.Order] `json:"order,omitzero"`
	Move   trust.Move                `json:"move"`
	Secret secret                    `json:"secret"`
	Terms  Terms                     `json:"terms"`
}

// An Entry is one move in the journal.
type Entry struct {
	opened
	Step    step        `json:"stage"`
	Leaving bool        `json:"leaving,omitempty"` // this machine is the source
	Report  move.Report `json:"report"`

	// The rest is a source's.
	Folder    string                `json:"folder,omitempty"`
	Workspace workspace.Description `json:"workspace,omitzero"`
	Capture   *capture              `json:"capture,omitempty"` // from the freeze on
	Release   []byte                `json:"release,omitempty"`
	Cancel    bool                  `json:"cancel,omitempty"` // asked for after the release
	StoodBy   bool                  `json:"stoodBy,omitempty"`
	Ride      *ride                 `json:"ride,omitempty"`   // in place of a workspace
	Unsent    []string              `json:"unsent,omitempty"` // what a party's capture leaves behind, which outlasts the capture
}

// withdrawn reports whether the chat is to be given back, and the daemon has yet to do so.
func (e Entry) withdrawn() bool { return e.Step == withdrawn || e.Step == forced }

func (e Entry) expired() bool {
	return e.Step == settled && time.Since(time.UnixMilli(e.Report.StartedAt+e.Report.TotalMs)) > keepTime
}

func (e Entry) standsBy() bool { return e.Step == standing || e.Step == dropped }

// live reports whether the move has not frozen its chat yet.
func (e Entry) live() bool { return e.Step == accepted || e.Step == standing }

// freezeKey is what makes the freeze this link's alone (R3).
func (e Entry) freezeKey() string { return hex.EncodeToString(e.Secret.key(forFreeze)) }

func (e Entry) endParams() protocol.EndParams {
	return protocol.EndParams{SessionID: e.Terms.SessionID, TransferID: e.Move.ID.String(), Key: e.freezeKey()}
}

func (e Entry) result() move.Result {
	if e.Step != settled {
		return move.Result{State: move.Moving}
	}
	return move.Result{State: e.Report.State, Reason: e.Report.Reason, Detail: e.Secret.seal(forReport, e.Report)}
}

// continues reports whether the order is the second one of a standby.
func (o opened) continues(standby opened) bool {
	return o.Move == standby.Move && bytes.Equal(o.Secret, standby.Secret) && o.Terms.SessionID == standby.Terms.SessionID
}
