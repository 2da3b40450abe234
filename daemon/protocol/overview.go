package protocol

// Methods with which acpmux's own commands look at a daemon.
const (
	MuxStatus Method[Empty, MuxStatusResult]       = "_acpmux/status"
	Harnesses Method[Empty, HarnessesResult]       = "_acpmux/harnesses"
	Models    Method[Empty, ModelsResult]          = "_acpmux/models"
	History   Method[HistoryParams, HistoryResult] = "_acpmux/history"
	Wait      Method[WaitParams, WaitResult]       = "_acpmux/wait"
)

// MuxStatusResult is the result of [MuxStatus]. Baton's own clients call [Status].
type MuxStatusResult struct {
	Version          string   `json:"version"`
	Build            string   `json:"build"`
	PID              int      `json:"pid"`
	StartedAt        int64    `json:"startedAt"`
	Ready            bool     `json:"ready"`
	Home             string   `json:"home"`
	UserHome         string   `json:"userHome"`
	Socket           string   `json:"socket"`
	Store            Store    `json:"store"`
	Sessions         int      `json:"sessions"`
	LiveAgents       int      `json:"liveAgents"`
	Harnesses        []string `json:"harnesses"`
	DefaultHarness   string   `json:"defaultHarness,omitempty"`
	PermissionPolicy Policy   `json:"permissionPolicy,omitempty"`
	Peers            []Empty  `json:"peers"` // Baton has none
	ConfigError      string   `json:"configError,omitempty"`
}

// A Store says where a daemon keeps chats. Baton's mode is always "local".
type Store struct {
	Mode string `json:"mode"`
}

// HarnessesResult is the result of [Harnesses].
type HarnessesResult struct {
	Harnesses      map[string]HarnessInfo `json:"harnesses"`
	DefaultHarness string                 `json:"defaultHarness,omitempty"`
	Families       map[string][]string    `json:"families"` // the names of each one's harnesses
}

// HarnessInfo is a harness without its environment, which may hold secrets.
type HarnessInfo struct {
	Argv        []string   `json:"argv"`
	Kind        string     `json:"kind"`
	Family      string     `json:"family"`
	Description string     `json:"description,omitempty"`
	Defaults    NewOptions `json:"defaults"`
	Unavailable string     `json:"unavailable,omitempty"` // why Baton does not run it
}

// ModelsResult is the result of [Models].
type ModelsResult struct {
	Harnesses []HarnessModels `json:"harnesses"`
}

// HarnessModels are the models that a harness is known to have.
type HarnessModels struct {
	Harness   string  `json:"harness"`
	Kind      string  `json:"kind"`
	IsDefault bool    `json:"isDefault"`
	Models    []Model `json:"models"`
}

// A Model is a choice for [NewOptions.Model].
type Model struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// DefaultModel leaves the choice to the agent.
const DefaultModel = "default"

// HistoryParams are the params of [History].
type HistoryParams struct {
	SessionID string `json:"sessionId"`
	Limit     *int   `json:"limit,omitempty"` // default 20
}

// HistoryResult holds a chat's newest turns, oldest first.
type HistoryResult struct {
	SessionID string     `json:"sessionId"`
	Turns     []PastTurn `json:"turns"`
}

// A PastTurn sums up one turn. One that still runs has the status "running", and no end.
type PastTurn struct {
	Seq         int64      `json:"seq"` // of its user_message
	Prompt      string     `json:"prompt"`
	Status      TurnStatus `json:"status"`
	StopReason  string     `json:"stopReason,omitempty"`
	Error       string     `json:"error,omitempty"`
	StartedAt   int64      `json:"startedAt"`
	EndedAt     int64      `json:"endedAt,omitempty"`
	WallMs      *int64     `json:"wallMs,omitempty"`
	ToolCalls   int        `json:"toolCalls"`
	Permissions int        `json:"permissions"`
	Tokens      int64      `json:"tokens,omitempty"` // in the context, as last reported
}

// WaitParams are the params of [Wait].
type WaitParams struct {
	Sessions []string `json:"sessions,omitempty"` // default: those that are at work
	// Until has any of ready, permission, closed, done and running. The default is the first two.
	Until []string `json:"until,omitempty"`
	All   bool     `json:"all,omitempty"` // wait for every chat, and not for the first
	// AfterSeq has, by a chat's id, a [Summary.StateSeq] that it must have passed.
	AfterSeq  map[string]int64 `json:"afterSeq,omitempty"`
	TimeoutMs *uint32          `json:"timeoutMs,omitempty"`
}

// WaitResult is the result of [Wait].
type WaitResult struct {
	Sessions []Awaited `json:"sessions"`
	Resolved []Awaited `json:"resolved"`
	TimedOut bool      `json:"timedOut"`
}

// Awaited is a chat, and which of the wanted states it is in.
type Awaited struct {
	Summary
	Resolved bool     `json:"resolved"`
	Matched  []string `json:"matched"`
	Missing  bool     `json:"missing,omitempty"` // it has been deleted, and counts as closed
}
