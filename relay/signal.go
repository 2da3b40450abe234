package relay

import (
	"context"
	"encoding/json"
	"time"

	"baton/client/wire"
	"baton/daemon/protocol"
	"baton/relay/store"
)

// signalMethod is a call for the node that holds a machine's connection, not for the machine.
const signalMethod protocol.Method[signal, protocol.Empty] = "node.signal"

// A signal says that something changed. One that is lost costs only time: a
// driver looks again by itself. The empty signal asks whether anybody is there.
type signal struct {
	Drive   *cue         `json:"drive,omitempty"`
	Roster  bool         `json:"roster,omitempty"`
	Update  *wire.Update `json:"update,omitempty"`
	Dismiss *dismissal   `json:"dismiss,omitempty"`
}

// A dismissal ends the connections that logged in before a time.
type dismissal struct {
	Before time.Time `json:"before"`
	Why    string    `json:"why"`
}

func (r *Relay) signal(to store.Address, s signal) {
	if err := r.store.Tell(to, string(signalMethod), s); err != nil {
		r.log.Warn("cannot reach other nodes", "error", err)
	}
}

func (r *Relay) isOnline(ctx context.Context, machine store.Address) bool {
	_, err := signalMethod.Call(ctx, r.store.Machine(machine), signal{})
	return err == nil
}

// Call implements [protocol.Caller] for whoever addresses the session's machine.
func (s *session) Call(ctx context.Context, method string, params, result any) error {
	if method != string(signalMethod) {
		return s.conn.Call(ctx, method, params, result)
	}
	var heard signal
	body, err := protocol.EncodeBody(params)
	if err == nil {
		err = body.Decode(&heard)
	}
	switch {
	case err != nil:
		return err
	case heard.Drive != nil:
		s.drive(*heard.Drive)
	case heard.Update != nil:
		s.update(*heard.Update)
	case heard.Roster:
		return s.pushRoster(ctx)
	case heard.Dismiss != nil && s.since.Before(heard.Dismiss.Before):
		s.dismiss(heard.Dismiss.Why)
	}
	return s.conn.Err()
}

// update tells the link how a move stands, unless the link is far behind.
func (s *session) update(u wire.Update) {
	if params, err := json.Marshal(u); err == nil {
		s.conn.TryNotify(protocol.Notification(wire.NotifyUpdate, params))
	}
}
