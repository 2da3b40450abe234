package relay

import (
	"context"
	"encoding/json"
	"time"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/jsonrpc"
	"baton/relay/cluster"
)

// A signal is news for the node that holds a machine's connection. One that is
// lost costs only time: drivers and the sweep look again by themselves.
type signal struct {
	Drive  *driveRequest      `json:"drive,omitempty"`
	Update *relayproto.Update `json:"update,omitempty"`
	// Probe asks the node to make sure that the connection lives.
	Probe bool `json:"probe,omitempty"`
	// Connected is when some connection of the machine began.
	Connected time.Time `json:"connected,omitzero"`
}

func (n *node) signal(to cluster.Address, s signal) {
	message, _ := json.Marshal(s) // it has only plain fields
	if err := n.router.Tell(to, message); err != nil {
		n.log.Debug("cannot reach other nodes", "error", err)
	}
}

// requestDrive signals the driver of one of a move's two machines.
func (n *node) requestDrive(machine trust.Key, r driveRequest) {
	n.signal(cluster.Address{Account: r.Move.Account, Machine: machine}, signal{Drive: &r})
}

// Told implements [cluster.Machine].
func (s *session) Told(message []byte) {
	var heard signal
	switch err := json.Unmarshal(message, &heard); {
	case err != nil:
		s.node.log.Warn("another node's signal is unreadable", "error", err)
	case heard.Drive != nil:
		s.member.drive(*heard.Drive, nil)
	case heard.Update != nil:
		s.update(*heard.Update)
	case heard.Probe && !s.probing.Swap(true):
		s.spawn(func(context.Context) {
			defer s.probing.Store(false)
			s.probe()
		})
	case !heard.Connected.IsZero() && !heard.Connected.Equal(s.since):
		s.spawn(func(context.Context) { s.contest(heard.Connected) })
	}
}

// update tells the machine how a move stands, unless it is far behind.
func (s *session) update(u relayproto.Update) {
	if params, err := json.Marshal(u); err == nil {
		s.conn.TryNotify(jsonrpc.Notification(relayproto.NotifyUpdate, params))
	}
}
