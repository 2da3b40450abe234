package protocol

import "encoding/json"

// Methods for prompts, the queue and the draft.
const (
	SessionPrompt Method[PromptParams, PromptResult]         = "session/prompt"
	SessionCancel Method[SessionRef, Empty]                  = "session/cancel"
	QueueEdit     Method[QueueEditParams, QueueEditResult]   = "_acpmux/queue_edit"
	QueueRemove   Method[QueueRemoveParams, QueueRemoveDone] = "_acpmux/queue_remove"
	DraftGet      Method[SessionRef, Draft]                  = "_acpmux/draft_get"
	DraftSet      Method[DraftParams, Draft]                 = "_acpmux/draft_set"
)

// Limits of what a person types.
const (
	MaxPrompt = 24 << 20  // bytes of JSON, images included
	MaxQueue  = 500       // prompts that wait in one chat
	MaxDraft  = 1_000_000 // characters
)

// PromptParams are the params of [SessionPrompt]. Text may replace Prompt.
type PromptParams struct {
	SessionID string              `json:"sessionId"`
	Prompt    []json.RawMessage   `json:"prompt,omitempty"` // ACP content blocks
	Text      string              `json:"text,omitempty"`
	Meta      Meta[PromptOptions] `json:"_meta,omitzero"`
}

// PromptOptions say how a prompt runs.
type PromptOptions struct {
	PromptID  string `json:"promptId,omitempty"`  // a repeat waits for the first run
	Steer     bool   `json:"steer,omitempty"`     // join the running turn if the agent can take it
	Interrupt bool   `json:"interrupt,omitempty"` // if it cannot, cancel the turn and run next
	SteerOnly bool   `json:"steerOnly,omitempty"` // if it cannot, fail
}

// PromptAccepted tells a sender that its prompt is on disk.
type PromptAccepted struct {
	SessionID string `json:"sessionId"`
	PromptID  string `json:"promptId"`
	TurnID    string `json:"turnId"`
	Queued    bool   `json:"queued"`
	Position  int    `json:"position,omitempty"` // from 1
	Steer     bool   `json:"steer,omitempty"`
	Duplicate bool   `json:"duplicate,omitempty"`
}

// PromptResult is the result of [SessionPrompt], sent when the turn ends.
type PromptResult struct {
	StopReason string              `json:"stopReason"`
	Meta       Meta[PromptOutcome] `json:"_meta"`
}

// PromptOutcome is the daemon's part of a [PromptResult].
type PromptOutcome struct {
	PromptID  string     `json:"promptId"`
	TurnID    string     `json:"turnId"`
	TurnSeq   int64      `json:"turnSeq,omitempty"`
	Status    TurnStatus `json:"status,omitempty"`
	Duplicate bool       `json:"duplicate,omitempty"`
	Withdrawn bool       `json:"withdrawn,omitempty"` // removed from the queue, or moved away with it
}

// TurnStatus says how a turn ended.
type TurnStatus string

// The ends of a turn.
const (
	TurnCompleted TurnStatus = "completed"
	TurnCancelled TurnStatus = "cancelled"
	TurnFailed    TurnStatus = "failed"
)

// A Turn is the turn under way.
type Turn struct {
	StartedAt int64  `json:"startedAt"`
	Client    string `json:"client"`
	Prompt    string `json:"prompt"`
	TurnID    string `json:"turnId"`
	PromptID  string `json:"promptId"`
	TurnSeq   int64  `json:"turnSeq"`
}

// A LastTurn is the turn that ended last.
type LastTurn struct {
	TurnID     string     `json:"turnId"`
	PromptID   string     `json:"promptId"`
	Status     TurnStatus `json:"status"`
	StopReason string     `json:"stopReason,omitempty"`
	ErrorText  string     `json:"errorText,omitempty"`
	EndedAt    int64      `json:"endedAt"`
}

// A QueueEntry is a waiting prompt.
type QueueEntry struct {
	PromptID string `json:"promptId"`
	TurnID   string `json:"turnId"`
	Client   string `json:"client"`
	Prompt   string `json:"prompt"` // the first 200 characters
	QueuedAt int64  `json:"queuedAt"`
	Held     bool   `json:"held"`
}

// QueueOp is an operation of [QueueEdit].
type QueueOp string

// The queue operations.
const (
	QueueUpdate    QueueOp = "update"
	QueueMove      QueueOp = "move"
	QueueSendNow   QueueOp = "send_now"
	QueueInterrupt QueueOp = "interrupt"
	QueueResume    QueueOp = "resume" // releases every held prompt, and needs no PromptID
)

// QueueEditParams are the params of [QueueEdit].
type QueueEditParams struct {
	SessionID string            `json:"sessionId"`
	PromptID  string            `json:"promptId,omitempty"`
	Op        QueueOp           `json:"op"`
	Prompt    []json.RawMessage `json:"prompt,omitempty"`
	Text      string            `json:"text,omitempty"`
	Index     *int              `json:"index,omitempty"` // 0 is next
}

// QueueEditResult is the result of [QueueEdit].
type QueueEditResult struct {
	SessionID string  `json:"sessionId"`
	PromptID  string  `json:"promptId"`
	Op        QueueOp `json:"op"`
	OK        bool    `json:"ok"`             // false if the prompt no longer waits
	Sent      string  `json:"sent,omitempty"` // "steer", "interrupt" or "next"
}

// QueueRemoveParams are the params of [QueueRemove].
type QueueRemoveParams struct {
	SessionID string `json:"sessionId"`
	PromptID  string `json:"promptId"`
}

// QueueRemoveDone is the result of [QueueRemove].
type QueueRemoveDone struct {
	QueueRemoveParams
	Removed bool `json:"removed"`
}

// DraftParams are the params of [DraftSet]. Blank text clears the draft.
type DraftParams struct {
	SessionID string `json:"sessionId"`
	Text      string `json:"text"`
}

// A Draft is the text that the person has typed and not sent.
type Draft struct {
	SessionID string  `json:"sessionId"`
	Draft     *string `json:"draft"`
}
