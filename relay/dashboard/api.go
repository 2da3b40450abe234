package dashboard

import (
	"baton/client/move"
	"baton/client/trust"
	"baton/relay/store"
)

// Times in the API are Unix milliseconds. page/api.js has the same types.

// An Overview is the answer at [OverviewPath].
type Overview struct {
	Now      int64     `json:"now"`
	URL      string    `json:"url"`
	Ready    bool      `json:"ready"`
	Headline Headline  `json:"headline"`
	Problems []Problem `json:"problems"` // the worst first
	// Counts cover every unsettled move. Moves has the oldest [Rows] of each standing.
	Counts      map[Standing]int `json:"counts"`
	ParkedBytes int64            `json:"parkedBytes"`
	Accounts    int              `json:"accounts"`
	Machines    int              `json:"machines"` // online or not
	Moves       []Move           `json:"moves"`
	Recent      []Move           `json:"recent"`
	Nodes       []Node           `json:"nodes"`
	Chart       Chart            `json:"chart"`
}

// A Headline says how the relay is.
type Headline struct {
	Tone  string `json:"tone"` // good, idle, warn or bad
	Title string `json:"title"`
	Text  string `json:"text"`
}

// An Owner is the account of a move or a machine.
type Owner struct {
	Account string `json:"account"`
	Label   string `json:"label,omitempty"`
}

// A Move is a row of a list. It is either [Unsettled] or [Ended].
type Move struct {
	ID string `json:"id"`
	Owner
	From      string     `json:"from"`
	To        string     `json:"to"`
	State     move.State `json:"state"`
	Status    string     `json:"status"` // in a few words
	Why       string     `json:"why,omitempty"`
	StartedAt int64      `json:"startedAt"`
	FrozenAt  int64      `json:"frozenAt,omitempty"`
	Bytes     int64      `json:"bytes"`
	WireBytes int64      `json:"wireBytes"`
	Resumes   int        `json:"resumes"`
	*Unsettled
	*Ended

	source, target end
}

// Unsettled is where a move stands that its source has not settled.
type Unsettled struct {
	Standing    Standing   `json:"standing"`
	Cause       Cause      `json:"cause,omitempty"`
	Since       int64      `json:"since"` // its freeze if it is undecided, its order if it is moving, else its last step
	Phase       move.Phase `json:"phase"`
	Done        int64      `json:"done"`
	Total       int64      `json:"total"`
	Pace        int64      `json:"pace"` // of Done, a second
	LeftMs      int64      `json:"leftMs,omitempty"`
	Rate        int64      `json:"rate"`    // wire bytes a second
	Offline     []string   `json:"offline"` // of From and To
	ParkedUntil int64      `json:"parkedUntil,omitempty"`
}

// Ended is how a move ended.
type Ended struct {
	Reason   move.Reason `json:"reason,omitempty"`
	Failed   bool        `json:"failed,omitempty"`
	Full     store.Room  `json:"full,omitempty"`
	EndedAt  int64       `json:"endedAt"`
	FrozenMs *float64    `json:"frozenMs,omitempty"`
	Phases   []Spent     `json:"phases"`
}

// Spent is the time that a move was in a phase.
type Spent struct {
	Phase move.Phase `json:"phase"`
	At    int64      `json:"at,omitempty"`
	Ms    float64    `json:"ms"`
}

// A MoveDetail is the answer at [MovePath].
type MoveDetail struct {
	Move
	Timeline []Spent  `json:"timeline"`
	Remedies []Remedy `json:"remedies"` // the likeliest first
}

// Paging says how much a search has found, and how to ask for the next page.
type Paging struct {
	Matched int    `json:"matched"`
	Next    string `json:"next,omitempty"` // for the parameter "after"
}

// FoundMoves is the answer at [MovesPath]: the unsettled moves, and then the ended ones, each newest first.
type FoundMoves struct {
	Paging
	Moves []Move `json:"moves"`
}

// FoundAccounts is the answer at [FindAccountsPath], by label.
type FoundAccounts struct {
	Paging
	Accounts []AccountDetail `json:"accounts"`
}

// FoundMachines is the answer at [FindMachinesPath], by name.
type FoundMachines struct {
	Paging
	Machines []Member `json:"machines"`
}

// An AccountDetail is the answer at [AccountPath].
type AccountDetail struct {
	Owner
	OpenedAt    int64    `json:"openedAt"`
	RemovedAt   int64    `json:"removedAt,omitempty"`
	Machines    []Member `json:"machines"`
	Moves       int      `json:"moves"` // unsettled
	MovesLimit  int      `json:"movesLimit"`
	ParkedBytes int64    `json:"parkedBytes"`
	ParkedLimit int64    `json:"parkedLimit"`
}

// A Member is a machine of an account, online or not.
type Member struct {
	Owner
	Name       string     `json:"name"`
	Role       trust.Role `json:"role"`
	Key        trust.Key  `json:"key"`
	Online     bool       `json:"online"`
	Barred     bool       `json:"barred,omitempty"`
	Version    string     `json:"version,omitempty"`
	LastSeenAt int64      `json:"lastSeenAt,omitempty"`
}

// A Node is one process of the relay.
type Node struct {
	ID        string             `json:"id"`
	Name      string             `json:"name"`
	Version   string             `json:"version"`
	StartedAt int64              `json:"startedAt"`
	Machines  map[trust.Role]int `json:"machines"`
}

// A Chart is a range of time in equal steps, oldest first. The last is still under way.
type Chart struct {
	StepMs int64   `json:"stepMs"`
	Points []Point `json:"points"`
}

// A Point is what happened in one step.
type Point struct {
	At           int64 `json:"at"`
	WireBytes    int64 `json:"wireBytes"`
	StandbyBytes int64 `json:"standbyBytes"`
	Landed       int   `json:"landed"`
	GivenBack    int   `json:"givenBack"`
	Failed       int   `json:"failed"` // of those given back
	// Froze counts the ended moves that the two times are of.
	Froze        int     `json:"froze"`
	FrozenMeanMs float64 `json:"frozenMeanMs"`
	FrozenMaxMs  float64 `json:"frozenMaxMs"`
}

// Machines is the answer at [MachinesPath].
type Machines struct {
	Matched  int       `json:"matched"`
	Machines []Machine `json:"machines"` // the first [Rows] by name
}

// A Machine is connected to a node.
type Machine struct {
	Owner
	Name  string     `json:"name"`
	Role  trust.Role `json:"role"`
	Node  string     `json:"node"`
	Since int64      `json:"since"`
}
