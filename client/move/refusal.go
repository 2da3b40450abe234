package move

import (
	"errors"
	"fmt"
	"slices"

	"baton/daemon/protocol"
)

// A Reason is a fixed code for why a chat was given back. The relay sees it.
type Reason string

// The reasons.
const (
	ReasonCancelled    Reason = "cancelled"    // by the person
	ReasonForced       Reason = "forced"       // by the person, without the target's word
	ReasonBusy         Reason = "busy"         // another move or a turn holds the chat
	ReasonNoChat       Reason = "no_chat"      // the source does not have it
	ReasonAgent        Reason = "agent"        // the target cannot run its agent
	ReasonFolder       Reason = "folder"       // the target has no folder for it
	ReasonWorkspace    Reason = "workspace"    // its uncommitted work cannot be carried
	ReasonExists       Reason = "exists"       // the target has this chat, or its name
	ReasonSize         Reason = "size"         // past a limit
	ReasonSpace        Reason = "space"        // a disk or a quota is full
	ReasonCorrupt      Reason = "corrupt"      // what arrived is not what was sent
	ReasonUnauthorized Reason = "unauthorized" // a statement does not verify
	ReasonExpired      Reason = "expired"      // the order is too old
	ReasonFailed       Reason = "failed"       // anything else
)

// Reasons lists every reason.
var Reasons = []Reason{
	ReasonCancelled, ReasonForced, ReasonBusy, ReasonNoChat, ReasonAgent, ReasonFolder, ReasonWorkspace,
	ReasonExists, ReasonSize, ReasonSpace, ReasonCorrupt, ReasonUnauthorized, ReasonExpired, ReasonFailed,
}

// Known maps a code that is not in [Reasons] to [ReasonFailed].
func (r Reason) Known() Reason {
	if slices.Contains(Reasons, r) {
		return r
	}
	return ReasonFailed
}

// A Refusal is an error that running the move again would not cure.
type Refusal struct {
	Reason Reason `json:"reason"`
	Text   string `json:"text,omitempty"`
	Sealed []byte `json:"sealed,omitempty"` // the text, where a relay carries it
}

// Refuse returns a refusal for this reason.
func (r Reason) Refuse(format string, args ...any) *Refusal {
	return &Refusal{Reason: r, Text: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string {
	if r.Text == "" {
		return "refused: " + string(r.Reason.Known())
	}
	return r.Text
}

var daemonReasons = map[protocol.Refusal]Reason{
	protocol.RefusedBusy:    ReasonBusy,
	protocol.RefusedMoving:  ReasonBusy,
	protocol.RefusedClosed:  ReasonNoChat,
	protocol.RefusedMoved:   ReasonNoChat,
	protocol.RefusedHarness: ReasonAgent,
	protocol.RefusedCwd:     ReasonFolder,
	protocol.RefusedExists:  ReasonExists,
	protocol.RefusedSize:    ReasonSize,
	protocol.RefusedSpace:   ReasonSpace,
	protocol.RefusedPath:    ReasonCorrupt,
}

// FromDaemon turns a daemon's "no" into a refusal. Any other error, such as a
// lost connection, is returned as it is: the call may have run.
func FromDaemon(err error) error {
	if _, answered := errors.AsType[*protocol.Error](err); !answered {
		return err
	}
	kind, text := protocol.SplitRefusal(err)
	reason := daemonReasons[kind]
	switch protocol.Data(err).Reason {
	case protocol.ReasonCwdMissing:
		reason = ReasonFolder
	case protocol.ReasonName:
		reason = ReasonExists
	case protocol.ReasonNoChat:
		reason = ReasonNoChat
	}
	return &Refusal{Reason: reason.Known(), Text: text}
}
