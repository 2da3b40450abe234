package agent

import (
	"encoding/json"
	"fmt"

	"github.com/tidwall/gjson"

	"baton/daemon/protocol"
)

// The ACP methods that differ from their namesakes on the daemon's socket.
const (
	Initialize protocol.Method[protocol.InitializeParams, Greeting] = "initialize"
	New        protocol.Method[SessionParams, Session]              = "session/new"
	Load       protocol.Method[SessionParams, Session]              = "session/load"
	Fork       protocol.Method[SessionParams, Session]              = "session/fork"
	Prompt     protocol.Method[PromptParams, json.RawMessage]       = "session/prompt"
	AuthStatus protocol.Method[protocol.Empty, Auth]                = "auth/status"
	Steer      protocol.Method[SteerParams, SteerResult]            = "_session/steering"
)

// The calls that an agent may make.
const (
	RequestPermission protocol.Method[json.RawMessage, PermissionResult] = "session/request_permission"
	Elicit            protocol.Method[json.RawMessage, ElicitResult]     = "elicitation/create"
)

// ClientCapabilities are what Baton offers an agent.
const ClientCapabilities = `{"elicitation":{"form":{}}}`

// Version is the version of ACP that Baton speaks.
const Version = 1

// A Greeting is an agent's answer to [Initialize].
type Greeting struct {
	ProtocolVersion int `json:"protocolVersion"`
	Hello
}

// Check refuses an agent that has answered in a later version, as one does that lacks ours.
func (g Greeting) Check() error {
	if g.ProtocolVersion > Version {
		return fmt.Errorf("the agent speaks version %d of ACP, and this baton version %d: upgrade baton", g.ProtocolVersion, Version)
	}
	return nil
}

// Hello is what an agent says of itself.
type Hello struct {
	AgentInfo    json.RawMessage `json:"agentInfo,omitempty"`
	Capabilities json.RawMessage `json:"agentCapabilities,omitempty"`
	Meta         json.RawMessage `json:"_meta,omitempty"`
}

// CanLoad reports whether the agent serves [Load].
func (h Hello) CanLoad() bool { return gjson.GetBytes(h.Capabilities, "loadSession").Bool() }

// CanFork reports whether the agent serves [Fork].
func (h Hello) CanFork() bool {
	return gjson.GetBytes(h.Capabilities, "sessionCapabilities.fork").IsObject()
}

// CanTellAuth reports whether the agent serves [AuthStatus].
func (h Hello) CanTellAuth() bool { return gjson.GetBytes(h.Capabilities, "auth.status").IsObject() }

// CanSteer reports whether the agent takes a prompt into a running turn.
func (h Hello) CanSteer() bool { return gjson.GetBytes(h.Meta, "steering.supported").Bool() }

// CanUse reports whether the agent supports a server's transport. All have stdio.
func (h Hello) CanUse(s MCPServer) bool {
	transport := gjson.GetBytes(s.Given, "type").Str
	return transport == "" || transport == "stdio" || gjson.GetBytes(h.Capabilities, "mcpCapabilities").Map()[transport].Bool()
}

// Auth is an agent's answer to [AuthStatus].
type Auth struct {
	State string `json:"state"`
}

// SignedOut is false for an agent that cannot tell, or needs no sign-in.
func (a Auth) SignedOut() bool { return a.State == "unauthenticated" }

// SessionParams are the params of [New], [Load] and [Fork].
type SessionParams struct {
	SessionID  string      `json:"sessionId,omitempty"`
	Cwd        string      `json:"cwd"`
	MCPServers []MCPServer `json:"mcpServers"`
}

// An MCPServer is a tool server for the agent. Baton's own is on stdio.
type MCPServer struct {
	Name    string   `json:"name"`
	Command string   `json:"command"`
	Args    []string `json:"args"`
	Env     []EnvVar `json:"env"`
	// Given is a client's description, which is sent in place of the rest.
	Given json.RawMessage `json:"-"`
}

// MarshalJSON implements [json.Marshaler].
func (s MCPServer) MarshalJSON() ([]byte, error) {
	if s.Given != nil {
		return s.Given, nil
	}
	type fields MCPServer
	return json.Marshal(fields(s))
}

// An EnvVar is one variable of an [MCPServer].
type EnvVar struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// A Session is an agent's answer to [New], [Load] and [Fork].
type Session struct {
	SessionID string `json:"sessionId,omitempty"`
	Controls
}

// Controls are the settings that an agent offers, with their current values.
type Controls struct {
	Modes         json.RawMessage `json:"modes,omitempty"`
	ConfigOptions json.RawMessage `json:"configOptions,omitempty"`
	Models        json.RawMessage `json:"models,omitempty"`
}

// Categories of config option.
const (
	CategoryMode   = "mode"
	CategoryModel  = "model"
	CategoryEffort = "thought_level"
)

// Option returns the config option with this id, or else of this category.
func (c Controls) Option(key string) (option gjson.Result) {
	for _, o := range gjson.ParseBytes(c.ConfigOptions).Array() {
		if o.Get("id").Str == key {
			return o
		} else if o.Get("category").Str == key && !option.Exists() {
			option = o
		}
	}
	return option
}

// Mode returns the current mode, if the agent has modes.
func (c Controls) Mode() string { return c.current(c.Modes, "currentModeId", CategoryMode) }

// Model returns the current model, if the agent names it.
func (c Controls) Model() string { return c.current(c.Models, "currentModelId", CategoryModel) }

// Offered lists the models to choose from.
func (c Controls) Offered() (models []protocol.Model) {
	for _, m := range gjson.GetBytes(c.Models, "availableModels").Array() {
		models = append(models, protocol.Model{ID: m.Get("modelId").Str, Name: m.Get("name").Str})
	}
	if models != nil {
		return models
	}
	for _, choice := range c.Option(CategoryModel).Get("options").Array() {
		if group := choice.Get("options"); group.IsArray() {
			choice = group
		}
		for _, m := range choice.Array() {
			models = append(models, protocol.Model{ID: m.Get("value").Str, Name: m.Get("name").Str})
		}
	}
	return models
}

func (c Controls) current(state json.RawMessage, member, category string) string {
	if id := gjson.GetBytes(state, member); id.Exists() {
		return id.Str
	}
	return c.Option(category).Get("currentValue").Str
}

// PromptParams are the params of [Prompt].
type PromptParams struct {
	SessionID string            `json:"sessionId"`
	Prompt    []json.RawMessage `json:"prompt"`
	Meta      PromptMeta        `json:"_meta,omitzero"`
}

// PromptMeta marks a prompt that joins the running turn.
type PromptMeta struct {
	Steer bool `json:"steer"`
}

// SteerParams are the params of [Steer].
type SteerParams struct {
	SessionID string            `json:"sessionId"`
	Prompt    []json.RawMessage `json:"prompt"`
	Meta      json.RawMessage   `json:"_meta"`
}

// Steer returns the prompt as a steer, which must not start a turn that nobody waits for.
func (p PromptParams) Steer() SteerParams {
	return SteerParams{p.SessionID, p.Prompt, json.RawMessage(`{"steering":{"idleBehavior":"promptRequired"}}`)}
}

// SteerResult is the result of [Steer].
type SteerResult struct {
	Outcome string `json:"outcome"`
}

// Taken reports whether the agent has the prompt.
func (r SteerResult) Taken() bool { return r.Outcome == "injected" || r.Outcome == "startedNewTurn" }

// ElicitResult is the result of [Elicit].
type ElicitResult struct {
	Action  string          `json:"action"` // "accept", "decline" or "cancel"
	Content json.RawMessage `json:"content,omitempty"`
}

// PermissionResult is the result of [RequestPermission].
type PermissionResult struct {
	Outcome protocol.PermissionOutcome `json:"outcome"`
	Answers json.RawMessage            `json:"answers,omitempty"`
}

// TextBlock returns a content block of plain text.
func TextBlock(text string) json.RawMessage {
	return append(gjson.AppendJSONString([]byte(`{"type":"text","text":`), text), '}')
}
