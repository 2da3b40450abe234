// Package relayproto owns what a link and a relay say to each other. It is the only
// importer of the WebSocket library.
//
// A link dials [LinkPath], signs the challenge in the response's headers, and
// calls [Login]. From then on both ends make JSON-RPC calls. A message is a text
// frame; one that carries a page or other sealed bytes is a binary frame of the
// text's length (4 bytes, big-endian), the text, and those bytes.
package relayproto

import (
	"github.com/google/uuid"

	"baton/client/move"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// Version is the version of this protocol. Both ends must have the same.
const Version = 2

// Paths under a relay's URL.
const (
	LinkPath = "/v1/link"
	JoinPath = "/v1/join" // POST a [trust.Application], get a [trust.Welcome]
)

// Limits on what either end reads.
const (
	// MaxFrame fits in a NATS message of the default size.
	MaxFrame = 1000 << 10
	MaxPage  = 256 << 10
)

// What a link calls on its relay.
const (
	// Login comes first. Each side offers its roster, and both merge them. A signer that
	// is a standing code, or a removed machine, is given the roster and nothing else.
	Login protocol.Method[LoginParams, Roster] = "relay.login"
	// SyncRoster does the same for the rosters later on.
	SyncRoster protocol.Method[Roster, Roster] = "relay.roster"
	// Invite has applications with this code's id sent to the caller.
	Invite protocol.Method[InviteParams, protocol.Empty] = "relay.invite"
	// Online lists the account's connected machines.
	Online protocol.Method[protocol.Empty, []trust.Key] = "relay.online"
	// Drive asks the relay to drive a move, or to look at it again.
	Drive protocol.Method[DriveParams, protocol.Empty] = "relay.drive"
	// Refresh has the relay bring a standby's copy up to date, and answers when that
	// has ended. The relay keeps nothing about a standby: only its source asks again.
	Refresh protocol.Method[RefreshParams, Refreshed] = "relay.refresh"
)

// What a relay calls on a link, besides the methods of a move's two ends.
const (
	// Ping keeps proxies from closing an idle connection, and shows that it lives.
	Ping protocol.Method[protocol.Empty, protocol.Empty] = "link.ping"
	// Admit passes on an application that uses this link's code.
	Admit protocol.Method[trust.Application, trust.Welcome] = "link.admit"
	// RosterChanged gives a link the roster after a change.
	RosterChanged protocol.Method[Roster, protocol.Empty] = "link.roster"
	// Dismiss tells a link why its connection ends, and not to dial again.
	Dismiss protocol.Method[Dismissal, protocol.Empty] = "link.dismiss"
)

// NotifyUpdate carries an [Update] to a move's source and to the machine that ordered it.
const NotifyUpdate = "link.update"

// LoginParams are the params of [Login].
type LoginParams struct {
	Login trust.Signed[trust.Login] `json:"login"`
	// Visit asks only for the rosters to be merged: the machine does not come online.
	// With no account, it only tries the connection.
	Visit bool `json:"visit,omitempty"`
	// Version is that of the link's baton.
	Version string `json:"version,omitempty"`
	Roster
}

// Roster carries an account's roster.
type Roster struct {
	Chain trust.Chain `json:"roster"`
}

// InviteParams are the params of [Invite].
type InviteParams struct {
	CodeID string `json:"codeId"`
}

// DriveParams are the params of [Drive].
type DriveParams struct {
	Order trust.Signed[trust.Order] `json:"order"`
	// Fresh means that a person is waiting, so a target that is offline is not waited for.
	Fresh bool `json:"fresh,omitempty"`
	// A source may describe the live chat at once, which saves asking it. The
	// description is the page, and Bytes is the chat's size.
	protocol.Page
	Bytes int64 `json:"bytes,omitempty"`
}

// Described returns the description that came with the order, or nil.
func (p DriveParams) Described() *move.Description {
	if len(p.Data) == 0 {
		return nil
	}
	return &move.Description{Data: p.Data, Bytes: p.Bytes, Live: true}
}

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

// A Dismissal is the params of [Dismiss].
type Dismissal struct {
	Why string `json:"why"`
}

// An Update says how a move is getting on. It is for display and decides nothing.
type Update struct {
	Move     uuid.UUID     `json:"move"`
	Progress move.Progress `json:"progress,omitzero"`
	Result   *move.Result  `json:"result,omitempty"`
}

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
