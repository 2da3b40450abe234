package protocol

import "encoding/json"

// Methods that read and follow a chat's log.
const (
	Events Method[EventsParams, EventsPage]   = "_acpmux/events"
	Attach Method[AttachParams, AttachResult] = "_acpmux/attach"
	Detach Method[SessionRef, Empty]          = "_acpmux/detach"
)

// Notifications from the daemon, and their params.
const (
	NotifyUpdate            = "session/update"             // the agent's own, under the chat's id
	NotifyEvent             = "_acpmux/event"              // Event
	NotifySessionChanged    = "_acpmux/session_changed"    // SessionChanged
	NotifyPermissionPending = "_acpmux/permission_pending" // PermissionPending
	NotifyPromptAccepted    = "_acpmux/prompt_accepted"    // PromptAccepted
	NotifyLagged            = "_acpmux/lagged"             // Lagged
)

// Dir says who wrote a record.
type Dir string

// The writers of records. An agent can give its updates any kind, so only
// [DirMux] records are the daemon's word.
const (
	DirIn  Dir = "in"
	DirOut Dir = "out"
	DirMux Dir = "mux"
)

// A Record is one line of a chat's log.
type Record struct {
	Seq  int64           `json:"seq"`
	At   int64           `json:"at"`
	Dir  Dir             `json:"dir"`
	Kind string          `json:"kind"`
	Msg  json.RawMessage `json:"msg"`
}

// An Event is a record on the wire.
type Event struct {
	SessionID string `json:"sessionId"`
	Record
}

// Kinds filters records. Each entry is a record kind or one of the groups below.
type Kinds []string

// Groups of record kinds.
const (
	KindsAll        = "all"
	KindsMux        = "mux"
	KindsWire       = "wire"
	KindsTranscript = "transcript"
)

// UnmarshalJSON takes one string as well as an array.
func (k *Kinds) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*k = Kinds{""}
		return json.Unmarshal(data, &(*k)[0])
	}
	return json.Unmarshal(data, (*[]string)(k))
}

// EventsParams ask for the records with AfterSeq < seq < BeforeSeq. With
// BeforeSeq the page is the newest of them, and otherwise the oldest.
type EventsParams struct {
	SessionID string `json:"sessionId"`
	AfterSeq  *int64 `json:"afterSeq,omitempty"`
	BeforeSeq *int64 `json:"beforeSeq,omitempty"`
	Limit     *int   `json:"limit,omitempty"`
	MaxBytes  int    `json:"maxBytes,omitempty"`
	Kinds     Kinds  `json:"kinds,omitempty"`
}

// An EventsPage holds records, oldest first.
type EventsPage struct {
	Events  []Event `json:"events"`
	HasMore bool    `json:"hasMore"`
	LastSeq int64   `json:"lastSeq"`
}

// AttachParams are the params of [Attach]. With no AfterSeq the page is the newest.
type AttachParams struct {
	EventsParams
	// EventStream sends every record that passes Kinds as [NotifyEvent], and no [NotifyUpdate].
	EventStream bool `json:"eventStream,omitempty"`
}

// AttachResult is the result of [Attach].
type AttachResult struct {
	Session Detail `json:"session"`
	EventsPage
}

// SessionChanged tells a watcher of a chat's new summary.
type SessionChanged struct {
	SessionID  string  `json:"sessionId"`
	Session    Summary `json:"session"`
	Kind       string  `json:"kind"`
	RecordKind string  `json:"recordKind"`
	Seq        int64   `json:"seq"`
}

// Lagged tells a slow reader to read the log again from its last seq.
type Lagged struct {
	Dropped int    `json:"dropped"`
	Reason  string `json:"reason"`
}
