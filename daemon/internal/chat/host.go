package chat

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/harness"
	"baton/daemon/internal/home"
	"baton/daemon/internal/rawjson"
	"baton/daemon/internal/setup"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// A Host is what the chats of one daemon share.
type Host struct {
	Home      *home.Home
	Harnesses *harness.Set
	Setups    *setup.Runner
	// Executable serves an agent's offer tool, and reaches the daemon at Socket.
	Executable, Socket string
	// InterruptTimeout is how long a cancelled turn has to end before a move.
	InterruptTimeout time.Duration
	// ResumeMove takes up the move of a chat that is opened frozen. It may be repeated.
	ResumeMove func(*Chat) error

	offerMu sync.Mutex // one answer to an offer at a time

	mu       sync.Mutex
	watchers []Client // replaced and never changed
}

// Watch says whether a client is told when the summary of any chat changes.
func (h *Host) Watch(cl Client, on bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watchers = slices.DeleteFunc(slices.Clone(h.watchers), func(other Client) bool { return other == cl })
	if on {
		h.watchers = append(h.watchers, cl)
	}
}

// A Client is a connection, as a chat sees it. No method waits.
type Client interface {
	// Label names it in records.
	Label() string
	IsPerson() bool
	// IsRemote reports whether it comes from another machine.
	IsRemote() bool
	Notify(text []byte)
	// Lag tells it that it has missed notifications.
	Lag(dropped int)
	// Follow has it call [Readers.Unsubscribe] at its end, and reports whether that is still to come.
	Follow(chatID string) bool
}

// Notification encodes a notification for [Client.Notify].
func Notification(method string, params any) []byte {
	return jsonrpc.Notification(method, rawjson.Must(params))
}

// A Call is a request and who made it.
type Call struct {
	Request *jsonrpc.Request
	Client  Client
}

// Context ends when the daemon stops, or as [jsonrpc.Request.Context] says.
func (r *Call) Context() context.Context { return r.Request.Context() }

// SessionKey returns the chat that the params name.
func (r *Call) SessionKey() string {
	keys := gjson.GetManyBytes(r.Request.Params, "sessionId", "session", "name")
	return cmp.Or(keys[0].Str, keys[1].Str, keys[2].Str)
}

// RequirePerson refuses any other caller, who has asked to do the thing that to names.
func (r *Call) RequirePerson(to string) error {
	if r.Client.IsPerson() {
		return nil
	}
	return protocol.Errorf(protocol.CodeRefused,
		"only the person may %s, and this connection is an agent's or has not proved the person key: do it from your own terminal", to).
		With(protocol.ErrorData{Reason: protocol.ReasonPersonRequired})
}
