package relayproto

import (
	"github.com/google/uuid"

	"baton/client/trust"
	"baton/daemon/protocol"
)

// A tunnel is a byte stream between two links, which run TLS in it. The relay
// keeps nothing about one: it passes each [Segment] on, and answers when the
// other link has taken it. So a slow reader holds back only its own tunnel.
const (
	Forward protocol.Method[Segment, protocol.Empty] = "relay.forward"
	Deliver protocol.Method[Segment, protocol.Empty] = "link.deliver"
)

// ReasonOffline marks the error of a [Forward] to a machine that is not connected.
const ReasonOffline = "relay.offline"

// A Segment is the next bytes in one direction of a tunnel.
type Segment struct {
	protocol.Page
	// Peer is the receiver on the way to the relay, and the sender from there on.
	Peer   trust.Key `json:"peer"`
	Tunnel uuid.UUID `json:"tunnel"`
	Index  int       `json:"index"`
	// Open marks the first segment from the link that dialled, and Close either side's last.
	Open  bool `json:"open,omitempty"`
	Close bool `json:"close,omitempty"`
}
