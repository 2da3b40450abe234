package protocol

// Methods for an agent's own UI. A wrapper makes one connection for each life of
// its UI, and the UI drives the chat that it shows until its process has ended.
const (
	// UIOpen keeps a chat for a UI that is about to start. It waits for the running turn, or cuts it.
	UIOpen Method[UIOpenParams, UIOpened] = "_baton/ui_open"
	// UIStarted has the daemon follow a UI from chat to chat.
	UIStarted Method[UIStartedParams, Empty] = "_baton/ui_started"
	// UIHook is called by a UI's hooks, each on a connection of its own.
	UIHook Method[UIHookParams, UIVerdict] = "_baton/ui_hook"
	// UIStay answers a [NotifyUILeave] whose move has failed while the UI still runs.
	UIStay Method[UIVerdict, Empty] = "_baton/ui_stay"
)

// What the daemon asks of a wrapper.
const (
	NotifyUILeave = "_baton/ui_leave" // a [UILeave]
	NotifyUIEnd   = "_baton/ui_end"   // a [UIEnd]
)

// UIMark is in the environment of a wrapped UI, beside the [AgentMark]. It tells the UI from the daemon's own agents.
const UIMark = "BATON_UI=1"

// UIHookCommand is the command of baton that a UI runs as its hook.
const UIHookCommand = "ui-hook"

// UIOpenParams are the params of [UIOpen].
type UIOpenParams struct {
	SessionID string `json:"sessionId"`
	Interrupt bool   `json:"interrupt,omitempty"`
}

// UIOpened is the result of [UIOpen].
type UIOpened struct {
	Summary
	// Resume is the agent's own command for the chat. It is empty if the agent has no record of it yet.
	Resume []string `json:"resume,omitempty"`
	// Prompt is to be the UI's first, if a cut turn waits to be continued.
	Prompt string `json:"prompt,omitempty"`
}

// UIStartedParams are the params of [UIStarted].
type UIStartedParams struct {
	Harness   string `json:"harness"`
	PID       int    `json:"pid"`
	StartedAt int64  `json:"startedAt"`
}

// UIHookParams are the params of [UIHook].
type UIHookParams struct {
	AgentSessionID string `json:"agentSessionId"`
	Cwd            string `json:"cwd"`
	// Asking says that the UI asks for a permission. Otherwise it is about to take Prompt.
	Asking bool   `json:"asking,omitempty"`
	Prompt string `json:"prompt,omitempty"`
	// TurnID is Codex's. A prompt that is typed into a running turn has that turn's.
	TurnID string `json:"turnId,omitempty"`
	// LeaveTo is the machine that Prompt names, if it is the command to leave.
	LeaveTo string `json:"leaveTo,omitempty"`
}

// A UIVerdict says what becomes of a prompt.
type UIVerdict struct {
	Block    string `json:"block,omitempty"`    // why the UI must not run it
	Briefing string `json:"briefing,omitempty"` // what the model hears with it
}

// A UILeave asks the wrapper to order a move, since the person has typed the command for it.
type UILeave struct {
	SessionID string `json:"sessionId"`
	To        string `json:"to"`
}

// A UIEnd asks the wrapper to end its UI now.
type UIEnd struct {
	SessionID string `json:"sessionId"`
	Name      string `json:"name"`
	// Move takes the chat. Without one, another terminal opens it.
	Move *Leaving `json:"move,omitempty"`
	// Commands are the agent's, and end with it.
	Commands []string `json:"commands,omitempty"`
	// Suspended says that the UI must be killed: to end in good order, it would need the terminal.
	Suspended bool `json:"suspended,omitempty"`
}
