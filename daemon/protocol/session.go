package protocol

import "encoding/json"

// Methods that make, find and end chats.
const (
	SessionNew       Method[NewParams, SessionResult]      = "session/new"
	SessionLoad      Method[SessionRef, SessionResult]     = "session/load"
	SessionResume    Method[SessionRef, SessionResult]     = "session/resume"
	SessionFork      Method[ForkParams, SessionResult]     = "session/fork"
	SessionList      Method[Empty, ListResult]             = "session/list"
	SessionClose     Method[SessionRef, Empty]             = "session/close"
	SessionDelete    Method[SessionRef, Empty]             = "session/delete"
	SessionSetMode   Method[ModeParams, json.RawMessage]   = "session/set_mode"
	SessionSetModel  Method[ModelParams, json.RawMessage]  = "session/set_model"
	SessionSetOption Method[OptionParams, json.RawMessage] = "session/set_config_option"
	Kill             Method[KillParams, KillResult]        = "_acpmux/kill"
	Rename           Method[RenameParams, Summary]         = "_acpmux/rename"
	Sessions         Method[SessionsParams, SessionsPage]  = "_acpmux/sessions"
	Watch            Method[WatchParams, SessionsPage]     = "_acpmux/watch"
	Info             Method[SessionRef, Detail]            = "_acpmux/info"
	Export           Method[ExportParams, ExportResult]    = "_acpmux/export"
	Import           Method[ImportParams, Summary]         = "_acpmux/import"
	// Adopt takes over a chat that was begun in an agent's own CLI.
	Adopt Method[AdoptParams, Summary] = "_baton/adopt"
)

// A SessionRef names a chat by id, name, or a unique prefix of either.
// Outside transfers and offers, the daemon reads "session" or "name" when a
// request has no "sessionId".
type SessionRef struct {
	SessionID string `json:"sessionId"`
}

// SessionStatus says what a chat's agent is doing.
type SessionStatus string

// The states of a chat.
const (
	StatusIdle         SessionStatus = "idle" // no agent process
	StatusReady        SessionStatus = "ready"
	StatusRunning      SessionStatus = "running"
	StatusWaiting      SessionStatus = "waiting"      // for a permission answer
	StatusDisconnected SessionStatus = "disconnected" // the agent died
	StatusClosed       SessionStatus = "closed"
)

// A Summary is a chat as lists show it.
type Summary struct {
	SessionID      string  `json:"sessionId"`
	Name           string  `json:"name"`
	Harness        string  `json:"harness"`
	Family         string  `json:"family"`
	Cwd            string  `json:"cwd"`
	AgentSessionID *string `json:"agentSessionId"`
	ParentID       *string `json:"parentId"`
	ForkSeq        *int64  `json:"forkSeq"`

	CreatedAt  int64 `json:"createdAt"`
	UpdatedAt  int64 `json:"updatedAt"`
	LastSeq    int64 `json:"lastSeq"`
	EventCount int64 `json:"eventCount"`
	TurnCount  int64 `json:"turnCount"`
	StateSeq   int64 `json:"stateSeq"`
	Attached   int   `json:"attached"`

	Status             SessionStatus `json:"status"`
	Moving             bool          `json:"moving"` // frozen by a move
	Steering           bool          `json:"steering"`
	Unread             bool          `json:"unread"`
	PendingPermissions int           `json:"pendingPermissions"`

	Title       *string      `json:"title"`
	LastPrompt  *string      `json:"lastPrompt"`
	Preview     *string      `json:"preview"`
	LastMessage *LastMessage `json:"lastMessage"`
	Turn        *Turn        `json:"turn"`
	LastTurn    *LastTurn    `json:"lastTurn"`

	Queued      int          `json:"queued"`
	QueuePaused bool         `json:"queuePaused"`
	Queue       []QueueEntry `json:"queue"`

	Policy        *Policy `json:"policy"` // null means the daemon's default
	Model         *string `json:"model"`
	CurrentModeID *string `json:"currentModeId"`
	Rules         bool    `json:"rules"`

	RemoteOrigin bool `json:"remoteOrigin,omitempty"`
	OpenOffers   int  `json:"openOffers,omitempty"`
	// Setup is the set-up command that runs, and that the queue waits for. [SessionCancel] stops it.
	Setup string `json:"setup,omitempty"`
	// Revived is set for a chat that was made from a copy of a lost one.
	Revived *Revival `json:"revived,omitempty"`
	// UI says that the agent's own UI drives the chat. Status is then the UI's, and Turn is null.
	UI bool `json:"ui,omitempty"`
	// Fault says why the chat has stopped until its files can be read or written again.
	Fault string `json:"fault,omitempty"`
	// Move is the move that holds the queue back, from prepare or begin on.
	Move *Leaving `json:"move,omitempty"`
	// MovedTo is the "to" of the commit that took the chat away; see [PlaceOf].
	MovedTo json.RawMessage `json:"movedTo,omitempty"`
}

// Leaving describes a move out of this daemon that has not ended.
type Leaving struct {
	TransferID string `json:"transferId"`
	To         Place  `json:"to"`
	FrozenAt   int64  `json:"frozenAt,omitempty"`
}

// LastMessage previews the newest message of a chat.
type LastMessage struct {
	Role string `json:"role"`
	Text string `json:"text"`
}

// A Detail is a chat in full.
type Detail struct {
	Summary
	Modes             json.RawMessage     `json:"modes"`
	ConfigOptions     json.RawMessage     `json:"configOptions"`
	Models            json.RawMessage     `json:"models"`
	AgentInfo         json.RawMessage     `json:"agentInfo"`
	AgentCapabilities json.RawMessage     `json:"agentCapabilities"`
	Usage             json.RawMessage     `json:"usage"`
	Pending           []PermissionRequest `json:"pending"`
	Offers            []Offer             `json:"offers"`             // the open ones
	Arrivals          []string            `json:"arrivals,omitempty"` // the moves that have brought it anywhere
	// UICommands, from [Info], are the agent's commands that would end with its UI.
	UICommands []string `json:"uiCommands,omitempty"`
}

// NewParams are the params of [SessionNew]. The options may stand at the top
// level or in Meta, which wins.
type NewParams struct {
	NewOptions
	Cwd        string            `json:"cwd"`
	MCPServers []json.RawMessage `json:"mcpServers"`
	Meta       Meta[NewOptions]  `json:"_meta,omitzero"`
}

// NewOptions shape a new chat. Each has a default.
type NewOptions struct {
	Harness string `json:"harness,omitempty"`
	Name    string `json:"name,omitempty"`
	Policy  Policy `json:"policy,omitempty"`
	Model   string `json:"model,omitempty"`
	Effort  string `json:"effort,omitempty"`
	Preset  string `json:"preset,omitempty"` // refused: Baton has none
}

// SessionResult is the result of making, loading or forking a chat.
type SessionResult struct {
	SessionID     string          `json:"sessionId"`
	Modes         json.RawMessage `json:"modes"`
	ConfigOptions json.RawMessage `json:"configOptions"`
	Meta          Meta[Summary]   `json:"_meta"`
}

// ForkParams are the params of [SessionFork].
type ForkParams struct {
	SessionID string           `json:"sessionId"`
	Cwd       string           `json:"cwd,omitempty"`
	Name      string           `json:"name,omitempty"`
	Meta      Meta[NewOptions] `json:"_meta,omitzero"`
}

// ListResult is the result of [SessionList].
type ListResult struct {
	Sessions []ListEntry `json:"sessions"`
}

// A ListEntry is a chat in ACP's own shape.
type ListEntry struct {
	SessionID string        `json:"sessionId"`
	Cwd       string        `json:"cwd"`
	Title     string        `json:"title"`
	UpdatedAt string        `json:"updatedAt"` // ISO 8601
	Meta      Meta[Summary] `json:"_meta"`
}

// ModeParams are the params of [SessionSetMode].
type ModeParams struct {
	SessionID string `json:"sessionId"`
	ModeID    string `json:"modeId"`
}

// ModelParams are the params of [SessionSetModel].
type ModelParams struct {
	SessionID string `json:"sessionId"`
	ModelID   string `json:"modelId"`
}

// OptionParams are the params of [SessionSetOption].
type OptionParams struct {
	SessionID string          `json:"sessionId"`
	ConfigID  string          `json:"configId"`
	Type      string          `json:"type,omitempty"`
	Value     json.RawMessage `json:"value"`
}

// AdoptParams are the params of [Adopt]. Without Harness, one of Family is used.
type AdoptParams struct {
	Family         string `json:"family,omitempty"`
	Harness        string `json:"harness,omitempty"`
	AgentSessionID string `json:"agentSessionId"`
	Cwd            string `json:"cwd"`
	Name           string `json:"name,omitempty"`
}

// KillParams are the params of [Kill].
type KillParams struct {
	SessionID string `json:"sessionId"`
	Purge     bool   `json:"purge,omitempty"`
}

// KillResult is the result of [Kill].
type KillResult struct {
	SessionID string `json:"sessionId"`
	Purged    bool   `json:"purged"`
}

// RenameParams are the params of [Rename]. To is another spelling of NewName.
type RenameParams struct {
	SessionID string `json:"sessionId"`
	NewName   string `json:"newName,omitempty"`
	To        string `json:"to,omitempty"`
}

// SessionsParams are the params of [Sessions].
type SessionsParams struct {
	Limit  int    `json:"limit,omitempty"`
	Cursor string `json:"cursor,omitempty"`
	// Cleared also lists the chats that have left and whose old copies [Sweep] has cleared.
	Cleared bool `json:"cleared,omitempty"`
}

// WatchParams are the params of [Watch].
type WatchParams struct {
	SessionsParams
	Enabled *bool `json:"enabled,omitempty"` // default true
}

// A SessionsPage lists chats, most recently updated first.
type SessionsPage struct {
	Sessions   []Summary `json:"sessions"`
	NextCursor string    `json:"nextCursor,omitempty"`
}

// ExportParams are the params of [Export].
type ExportParams struct {
	SessionID string `json:"sessionId"`
	Dest      string `json:"dest,omitempty"`
}

// ExportResult is the result of [Export].
type ExportResult struct {
	Path string `json:"path"`
}

// ImportParams are the params of [Import].
type ImportParams struct {
	Path string `json:"path"`
	Name string `json:"name,omitempty"`
}
