package protocol

// Sweep clears the old copies of chats that are safe elsewhere, and the agents'
// memory that was set aside and has a successor. It is for the person.
const Sweep Method[SweepParams, []Leftover] = "_baton/sweep"

// SweepParams are the params of [Sweep].
type SweepParams struct {
	DryRun bool `json:"dryRun,omitempty"`
	// Holders says, by id, who has each chat that has left. A chat that is not listed is kept.
	Holders map[string]Holder `json:"holders,omitempty"`
}

// A Holder is the daemon that has a chat now, as that daemon describes it.
type Holder struct {
	Arrivals       []string `json:"arrivals,omitempty"`
	AgentSessionID string   `json:"agentSessionId,omitempty"`
	// Doubt says why no daemon can be relied on to have the chat.
	Doubt string `json:"doubt,omitempty"`
}

// A Leftover is something that Baton has left on this machine.
type Leftover struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Bytes     int64  `json:"bytes"`
	SessionID string `json:"sessionId,omitempty"` // of the chat that it is left of
	// Kept says why it stays. It is empty if it was cleared, or would be.
	Kept string `json:"kept,omitempty"`
}

// The kinds of leftover that the daemon and the link have.
const (
	LeftoverChat   = "old copy"
	LeftoverMemory = "memory"
	LeftoverMove   = "move"
	LeftoverBackup = "backup"
)
