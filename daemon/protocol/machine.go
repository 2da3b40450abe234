package protocol

// Methods that a link, or a command, uses to look after a machine.
const (
	// Restrict marks the connection, for good, as another machine's. It may then
	// work in chats, but not move, import, export or offer one, and the chats
	// that it starts are remote-origin. A link calls it before it hands a connection over.
	Restrict Method[Empty, Empty] = "_baton/restrict"
	// Probe starts a harness's agent and opens a session in a scratch folder, to
	// show that a chat could run. Its error has the agent's own words.
	Probe Method[ProbeParams, Empty] = "_baton/probe"
	// Adoptable lists chats that were begun in an agent's own CLI, newest first.
	Adoptable Method[AdoptableParams, []AgentChat] = "_baton/adoptable"
)

// ProbeParams are the params of [Probe].
type ProbeParams struct {
	Harness string `json:"harness"`
	// Model, if set, is that of a chat which is to run here.
	Model *string `json:"model,omitempty"`
	// Fresh starts the agent even if it started well a short while ago.
	Fresh bool `json:"fresh,omitempty"`
}

// AdoptableParams ask for the chats of a folder or, with ID, for those of any
// folder whose id starts that way.
type AdoptableParams struct {
	Cwd string `json:"cwd,omitempty"`
	ID  string `json:"id,omitempty"`
	// Recent asks instead for this many of each agent's newest, of any folder, less those that are adopted.
	Recent int `json:"recent,omitempty"`
}

// An AgentChat is a chat in an agent's own store that is no chat of the daemon's.
type AgentChat struct {
	ID        string `json:"id"`
	Harness   string `json:"harness"`
	Cwd       string `json:"cwd"`
	Title     string `json:"title"`
	UpdatedAt int64  `json:"updatedAt"`
}
