package relayproto

import (
	"baton/client/move"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// Refresh has the relay bring a standby's copy up to date, and answers when that
// has ended. The relay keeps nothing about a standby: only its source asks again.
const Refresh protocol.Method[RefreshParams, Refreshed] = "relay.refresh"

// RefreshParams are the params of [Refresh].
type RefreshParams struct {
	Order trust.Signed[trust.Order] `json:"order"`
	// Drop has the target forget its copy instead.
	Drop bool `json:"drop,omitempty"`
}

// Refreshed is the result of [Refresh]. The zero value means that it was done.
type Refreshed struct {
	Offline bool          `json:"offline,omitempty"` // the target
	Refusal *move.Refusal `json:"refusal,omitempty"` // by either end
}
