package protocol

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
)

// Methods about the daemon and the connection.
const (
	Initialize  Method[InitializeParams, InitializeResult] = "initialize"
	PersonProve Method[ProveParams, PersonResult]          = "_acpmux/person_prove"
	// Status describes the daemon.
	Status Method[Empty, DaemonStatus] = "_baton/status"
	// Commands names those that agents have running, by the id of the chat.
	Commands Method[Empty, map[string][]string] = "_baton/commands"
	// Stop ends the daemon and its agents after the reply. Queues stay on disk.
	Stop Method[Empty, Empty] = "_baton/stop"
	// PersonCheck says whether a process is clear of the daemon's agents. The
	// link asks it about its own callers.
	PersonCheck Method[PersonCheckParams, PersonResult] = "_baton/person_check"
)

// Features that Baton's clients look for in [DaemonMeta].
const (
	FeatureTransfer = "sessionTransfer"
	FeatureLink     = "baton.link.v1"
	FeatureLinkKey  = "baton.link.key" // see [LinkKeyFile]
)

// InitializeParams are the params of [Initialize].
type InitializeParams struct {
	ProtocolVersion    int             `json:"protocolVersion"`
	ClientCapabilities json.RawMessage `json:"clientCapabilities,omitempty"`
	ClientInfo         Program         `json:"clientInfo,omitzero"`
}

// A Program names a client or an agent.
type Program struct {
	Name    string `json:"name"`
	Title   string `json:"title,omitempty"`
	Version string `json:"version,omitempty"`
}

// InitializeResult is the result of [Initialize].
type InitializeResult struct {
	ProtocolVersion   int               `json:"protocolVersion"`
	AuthMethods       []json.RawMessage `json:"authMethods"`
	AgentInfo         Program           `json:"agentInfo"`
	AgentCapabilities json.RawMessage   `json:"agentCapabilities"`
	Meta              Meta[DaemonMeta]  `json:"_meta"`
}

// Meta is the "_meta" member of an ACP message, with acpmux's part of it.
type Meta[T any] struct {
	Acpmux T `json:"acpmux"`
}

// DaemonMeta is what a daemon tells a new connection.
type DaemonMeta struct {
	Version         string           `json:"version"`
	Build           string           `json:"build"`
	Origin          string           `json:"origin"`
	Auth            string           `json:"auth"`
	Person          bool             `json:"person"`
	PersonChallenge *PersonChallenge `json:"personChallenge,omitempty"`
	PersonInstance  string           `json:"personInstance,omitempty"`
	Extensions      []string         `json:"extensions"`
	Operations      []string         `json:"operations"`
	Features        []string         `json:"features"`
}

// A PersonChallenge is what [PersonProve] answers.
type PersonChallenge struct {
	Nonce      string `json:"nonce"`
	Connection string `json:"connection"`
}

// Proof answers the challenge with the raw person key.
func (c PersonChallenge) Proof(key []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("acpmux-person-v1\x00unix\x00" + c.Nonce + "\x00" + c.Connection))
	return hex.EncodeToString(mac.Sum(nil))
}

// ProveParams are the params of [PersonProve].
type ProveParams struct {
	Proof string `json:"proof"`
}

// PersonCheckParams are the params of [PersonCheck].
type PersonCheckParams struct {
	PID int `json:"pid"`
}

// PersonResult says whether the caller counts as the person.
type PersonResult struct {
	Person bool `json:"person"`
}

// DaemonStatus is the result of [Status].
type DaemonStatus struct {
	Version   string   `json:"version"`
	PID       int      `json:"pid"`
	Socket    string   `json:"socket"`
	Home      string   `json:"home"`
	UserHome  string   `json:"userHome"`
	Roots     []string `json:"roots"` // the folders that chats from other machines may land in
	Harnesses []string `json:"harnesses"`
	Chats     int      `json:"chats"`
	Running   int      `json:"running"` // chats with a turn under way
	// ConfigError says why config.json cannot be used since its last edit.
	ConfigError string `json:"configError,omitempty"`
}
