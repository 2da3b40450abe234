package protocol

import (
	"encoding/json"
	"slices"
)

// Methods with which a link looks after a machine that nobody is at.
const (
	// NotifySettings returns "notify" of config.json. Its URL is a secret.
	NotifySettings Method[Empty, Notify] = "_baton/notify"
	// StopIfIdle is [Stop] if nothing has needed the daemon for a while, with no moment in between.
	StopIfIdle Method[IdleParams, IdleResult] = "_baton/stop_if_idle"
)

// Notify says where notices go.
type Notify struct {
	URL     string  `json:"url,omitempty"`
	Command Command `json:"command,omitempty"`
	// Detail adds the chat's own words to a notice.
	Detail bool `json:"detail,omitempty"`
}

// A Command is a program and its arguments.
type Command []string

// UnmarshalJSON also takes one string, which is for sh.
func (c *Command) UnmarshalJSON(data []byte) error {
	var line string
	if json.Unmarshal(data, &line) != nil {
		return json.Unmarshal(data, (*[]string)(c))
	}
	if *c = nil; line != "" {
		*c = Command{"sh", "-c", line}
	}
	return nil
}

// IdleParams are the params of [StopIfIdle].
type IdleParams struct {
	IdleMs int64 `json:"idleMs"`
}

// IdleResult is the result of [StopIfIdle].
type IdleResult struct {
	Stopping bool `json:"stopping"`
}

// HasWork reports whether the chat will go on by itself, or has a question open.
func (s Summary) HasWork() bool {
	waiting := slices.ContainsFunc(s.Queue, func(p QueueEntry) bool { return !p.Held })
	return s.MovedTo == nil && (s.Turn != nil || s.PendingPermissions > 0 || s.Setup != "" || waiting && s.Status != StatusClosed)
}
