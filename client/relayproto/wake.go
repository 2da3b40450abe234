package relayproto

import (
	"baton/client/trust"
	"baton/daemon/protocol"
)

const (
	// Wake asks the relay to have a cloud machine started, unless it is online. It
	// answers at once, and a link repeats it for as long as it waits.
	Wake protocol.Method[WakeParams, Woken] = "relay.wake"
	// Stay tells a link that it is about to be needed. One that answers starts its idle time again.
	Stay protocol.Method[protocol.Empty, protocol.Empty] = "link.stay"
)

// WakeParams are the params of [Wake].
type WakeParams struct {
	// Machine is zero for one that has yet to enrol.
	Machine trust.Key `json:"machine,omitzero"`
}

// Woken is the result of [Wake].
type Woken struct {
	State WakeState `json:"state"`
	Calls int       `json:"calls,omitempty"` // of the wake URL, since the machine was last online
}

// A WakeState says how waking a machine stands.
type WakeState string

// The states of waking.
const (
	WakeOnline  WakeState = "online"
	WakeCalled  WakeState = "called"
	WakeFailing WakeState = "failing" // the latest call of the wake URL failed
	WakeOff     WakeState = "off"     // the relay has no wake URL
)
