package relay

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/relay/store"
)

// A signal is news for the node that holds a machine's connection. One that is
// lost costs only time: drivers and the sweep look again by themselves.
type signal struct {
	Drive  *cue               `json:"drive,omitempty"`
	Update *relayproto.Update `json:"update,omitempty"`
	// Probe asks the node to make sure that the connection lives.
	Probe bool `json:"probe,omitempty"`
	// Connected is when some connection of the machine began.
	Connected time.Time `json:"connected,omitzero"`
}

func (r *Relay) signal(to store.Address, s signal) {
	message, err := json.Marshal(s)
	if err == nil {
		err = r.store.Tell(to, message)
	}
	if err != nil {
		r.log.Debug("cannot reach other nodes", "error", err)
	}
}

// cue signals the driver of one of a move's two machines.
func (r *Relay) cue(machine trust.Key, c cue) {
	r.signal(store.Address{Account: c.Move.Account, Machine: machine}, signal{Drive: &c})
}

// Told implements [store.Machine].
func (s *session) Told(message []byte) {
	var heard signal
	switch err := json.Unmarshal(message, &heard); {
	case err != nil:
		s.relay.log.Warn("another node's signal is unreadable", "error", err)
	case heard.Drive != nil:
		s.drive(*heard.Drive)
	case heard.Update != nil:
		s.update(*heard.Update)
	case heard.Probe && !s.probing.Swap(true):
		s.spawn(func() {
			defer s.probing.Store(false)
			s.probe()
		})
	case !heard.Connected.IsZero() && !heard.Connected.Equal(s.since):
		s.spawn(func() { s.contest(heard.Connected) })
	}
}

// update tells the link how a move stands, unless the link is far behind.
func (s *session) update(u relayproto.Update) {
	if params, err := json.Marshal(u); err == nil {
		s.conn.TryNotify(jsonrpc.Notification(relayproto.NotifyUpdate, params))
	}
}

// present is answered by the node that holds a machine's connection, not by the machine.
const present protocol.Method[protocol.Empty, protocol.Empty] = "node.present"

// isOnline reports whether any node has the machine. It fails if it cannot tell.
func (r *Relay) isOnline(ctx context.Context, machine store.Address) (bool, error) {
	_, err := present.Call(ctx, r.store.Machine(machine), protocol.Empty{})
	if errors.Is(err, store.ErrOffline) {
		return false, nil
	}
	return err == nil, err
}
