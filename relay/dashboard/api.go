package dashboard

import (
	"baton/client/move"
	"baton/client/trust"
)

// Times in the API are Unix milliseconds. page/api.js has the same types.

// An Overview is the answer at [OverviewPath].
type Overview struct {
	Now   int64  `json:"now"`
	URL   string `json:"url"`
	Ready bool   `json:"ready"`
	// Counts cover every unsettled move. Moves has the oldest [Rows] of each standing.
	Counts      map[Standing]int `json:"counts"`
	ParkedBytes int64            `json:"parkedBytes"`
	Moves       []Move           `json:"moves"`
	Recent      []Ended          `json:"recent"`
	Nodes       []Node           `json:"nodes"`
	Chart       Chart            `json:"chart"`
}

// Standing says what an unsettled move means to an operator.
type Standing string

// The standings, most urgent first.
const (
	Undecided Standing = "undecided" // the chat is frozen, and the move is stalled or slow
	Moving    Standing = "moving"
	Stalled   Standing = "stalled" // before the chat froze
	Parked    Standing = "parked"
	Decided   Standing = "decided" // the receipt waits for the source to wake
)

var standings = []Standing{Undecided, Moving, Stalled, Parked, Decided}

// A Trip is what every move has.
type Trip struct {
	ID        string `json:"id"`
	Account   string `json:"account"`
	From      string `json:"from"`
	To        string `json:"to"`
	StartedAt int64  `json:"startedAt"`
	Bytes     int64  `json:"bytes"`
	WireBytes int64  `json:"wireBytes"`
}

// A Move is a move that its source has not settled.
type Move struct {
	Trip
	Standing Standing   `json:"standing"`
	Since    int64      `json:"since"` // its freeze if it is undecided, its order if it is moving, else its last step
	Phase    move.Phase `json:"phase"`
	FrozenAt int64      `json:"frozenAt,omitempty"`
	Done     int64      `json:"done"`
	Total    int64      `json:"total"`
	Rate     int64      `json:"rate"`    // wire bytes a second
	Offline  []string   `json:"offline"` // of From and To
}

// Ended is a move whose outcome is known.
type Ended struct {
	Trip
	State    move.State  `json:"state"`
	Reason   move.Reason `json:"reason,omitempty"`
	EndedAt  int64       `json:"endedAt"`
	FrozenMs *float64    `json:"frozenMs,omitempty"`
	Phases   []Spent     `json:"phases"`
}

// Spent is the time that a move was in a phase.
type Spent struct {
	Phase move.Phase `json:"phase"`
	Ms    float64    `json:"ms"`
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
	At        int64 `json:"at"`
	WireBytes int64 `json:"wireBytes"`
	Landed    int   `json:"landed"`
	GivenBack int   `json:"givenBack"`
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
	Name    string     `json:"name"`
	Role    trust.Role `json:"role"`
	Account string     `json:"account"`
	Node    string     `json:"node"`
	Since   int64      `json:"since"`
}
