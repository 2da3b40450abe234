package move

// A Report is a move as the person sees it. It never reaches a relay unsealed.
type Report struct {
	MoveID    string `json:"moveId"`
	State     State  `json:"state"`
	SessionID string `json:"sessionId"`
	Name      string `json:"name"`
	From      string `json:"from"`
	To        string `json:"to"`
	Cwd       string `json:"cwd"` // on the target, once it has landed

	// Of the order, with what was remembered.
	Include []string `json:"include,omitempty"`
	Setup   string   `json:"setup,omitempty"`
	Away    bool     `json:"away,omitempty"`
	// With is the move that carries this chat's checkout, if another does.
	With string `json:"with,omitempty"`

	Bytes     int64 `json:"bytes"`
	WireBytes int64 `json:"wireBytes"`
	StartedAt int64 `json:"startedAt"`
	FrozenAt  int64 `json:"frozenAt,omitempty"`
	FrozenMs  int64 `json:"frozenMs"` // from begin to commit
	TotalMs   int64 `json:"totalMs"`

	// Released means that only the target's receipt can end the move.
	Released bool `json:"released,omitempty"`
	// Progress is set until the move ends.
	Progress Progress `json:"progress,omitzero"`
	// Waiting says what a move that cannot go on is waiting for.
	Waiting string `json:"waiting,omitempty"`
	// NeedsForce means that nothing but `baton cancel --force` can end it.
	NeedsForce bool `json:"needsForce,omitempty"`
	// Delay says in a sentence why a move that does go on will take longer.
	Delay string `json:"delay,omitempty"`

	Reason     Reason   `json:"reason,omitempty"`
	Error      string   `json:"error,omitempty"`
	LeftBehind []string `json:"leftBehind"`
	Notes      []string `json:"notes,omitempty"`
	Resume     []string `json:"resume,omitempty"` // the agent's own command, on the target
}

// End makes the report final, at the given time in Unix milliseconds.
func (r *Report) End(state State, now int64) {
	r.State, r.TotalMs, r.Progress, r.Waiting, r.Delay = state, now-r.StartedAt, Progress{}, "", ""
	r.NeedsForce = false
	if state == Landed { // in spite of an attempt to give it up
		r.Reason, r.Error = "", ""
	}
	if r.FrozenAt != 0 {
		r.FrozenMs = now - r.FrozenAt
	}
}

// StandbyState says how a standby's copy stands.
type StandbyState string

// The states of a standby.
const (
	StandbyChecking StandbyState = "checking"
	StandbyCopying  StandbyState = "copying"
	StandbyWarm     StandbyState = "warm"
	StandbyWaiting  StandbyState = "waiting" // for the target or the relay
	StandbyRefused  StandbyState = "refused" // until the next turn has ended
	StandbyOff      StandbyState = "off"
)

// A Standby is a copy of a chat that another machine keeps ready.
type Standby struct {
	SessionID string       `json:"sessionId"`
	Name      string       `json:"name"`
	On        string       `json:"on"`
	State     StandbyState `json:"state"`
	Problem   string       `json:"problem,omitempty"`
}
