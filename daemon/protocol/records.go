package protocol

import "encoding/json"

// Kinds of [DirMux] record, and the type of their Msg.
const (
	KindCreated            = "created"
	KindStatus             = "status"
	KindQueued             = "queued"        // PromptRecord
	KindQueueUpdated       = "queue_updated" // PromptRecord
	KindDequeued           = "dequeued"      // LeftQueue
	KindQueueRemoved       = "queue_removed" // LeftQueue
	KindQueueOrder         = "queue_order"   // QueueOrder
	KindQueuePaused        = "queue_paused"  // QueuePaused
	KindQueueResumed       = "queue_resumed" // QueueResumed
	KindUserMessage        = "user_message"  // PromptRecord
	KindTurnStarted        = "turn_started"
	KindTurnCut            = "turn_cut" // a move interrupts the turn, and wants it continued
	KindTurnEnd            = "turn_end"
	KindTurnError          = "turn_error"
	KindTurnResult         = "turn_result"         // TurnResult
	KindPermissionRequest  = "permission_request"  // PermissionRequest
	KindPermissionAuto     = "permission_auto"     // PermissionAuto
	KindPermissionDecision = "permission_decision" // PermissionDecision
	KindPolicy             = "policy"
	KindRenamed            = "renamed"
	KindForked             = "forked"
	KindForkChild          = "fork_child"
	KindResumed            = "resumed"
	KindResumeFailed       = "resume_failed"
	KindImported           = "imported"
	KindTransferOut        = "transfer_out"           // TransferRecord
	KindTransferAborted    = "transfer_aborted"       // TransferRecord
	KindTransferred        = "transferred"            // TransferRecord
	KindTransferredIn      = "transferred_in"         // TransferRecord
	KindOffer              = "session_offer"          // Offer
	KindOfferDecision      = "session_offer_decision" // OfferDecision
	KindNotice             = "notice"                 // Notice
)

// KindPurged is no record. It is the kind of the [SessionChanged] that tells of a deletion.
const KindPurged = "purged"

// The "level" of a [KindResumed] record: how the agent got the chat back.
const (
	ResumedExact     = "exact"     // from its own memory
	ResumedFork      = "fork"      // from its memory of the parent
	ResumedRehydrate = "rehydrate" // from the end of the transcript
)

// A PromptRecord holds a prompt as it is queued, edited or sent.
type PromptRecord struct {
	PromptID string            `json:"promptId"`
	TurnID   string            `json:"turnId"`
	Text     string            `json:"text"`
	Prompt   []json.RawMessage `json:"prompt,omitempty"`
	Client   string            `json:"client,omitempty"`
	Position int               `json:"position,omitempty"`
	Control  string            `json:"control,omitempty"`
	Steer    bool              `json:"steer,omitempty"`
}

// LeftQueue says that a prompt waits no longer.
type LeftQueue struct {
	PromptID string `json:"promptId"`
	TurnID   string `json:"turnId"`
	Queued   int    `json:"queued"` // how many remain
}

// QueuePaused holds prompts until the person resumes them.
type QueuePaused struct {
	TurnID string   `json:"turnId"`
	Held   []string `json:"held"`
}

// QueueOrder reorders the queue. Prompts that it does not list follow the others.
type QueueOrder struct {
	PromptID string   `json:"promptId"`
	Order    []string `json:"order"`
	Next     bool     `json:"next,omitempty"` // also releases PromptID
}

// QueueResumed releases held prompts: all of them if PromptIDs is absent.
type QueueResumed struct {
	Queued    int      `json:"queued"`
	PromptIDs []string `json:"promptIds,omitempty"`
}

// A TurnResult is the last record of a turn.
type TurnResult struct {
	Status     TurnStatus `json:"status"`
	StopReason string     `json:"stopReason,omitempty"`
	Error      string     `json:"error,omitempty"`
	Code       int        `json:"code,omitempty"`
	TurnID     string     `json:"turnId"`
	TurnSeq    int64      `json:"turnSeq"`
	PromptID   string     `json:"promptId"`
}

// PermissionAuto records a request that the policy answered.
type PermissionAuto struct {
	PermissionID string          `json:"permissionId"`
	OptionID     string          `json:"optionId"`
	Request      json.RawMessage `json:"request"`
}

// PermissionDecision records the answer to a request that waited.
type PermissionDecision struct {
	PermissionID string            `json:"permissionId"`
	Outcome      PermissionOutcome `json:"outcome"`
	Answers      json.RawMessage   `json:"answers,omitempty"`
}

// A PermissionOutcome is an answer as ACP spells it.
type PermissionOutcome struct {
	Outcome  string `json:"outcome"` // "selected" or "cancelled"
	OptionID string `json:"optionId,omitempty"`
}

// A TransferRecord marks a step of a move.
type TransferRecord struct {
	TransferID string          `json:"transferId"`
	To         json.RawMessage `json:"to,omitempty"`
	From       json.RawMessage `json:"from,omitempty"`
	Reason     string          `json:"reason,omitempty"`
	KeyHash    string          `json:"keyHash,omitempty"` // of a link's freeze
	Hold       bool            `json:"hold,omitempty"`    // the abort also holds the queue
}

// A Notice is something that the person should read, such as that the agent
// lost its memory. It is part of the transcript.
type Notice struct {
	Text string `json:"text"`
}
