package relay

import (
	"context"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// forward passes a segment of a tunnel to another machine of the account.
func (s *session) forward(ctx context.Context, segment relayproto.Segment) (none protocol.Empty, err error) {
	switch {
	case segment.Open && s.machine.Role != trust.Personal:
		return none, protocol.Errorf(protocol.CodeRefused, "a cloud machine cannot reach the others")
	case len(segment.Data) > relayproto.MaxPage:
		return none, protocol.Errorf(protocol.CodeRefused, "a segment has %d bytes, and the limit is %d",
			len(segment.Data), relayproto.MaxPage)
	}
	to := s.peer(segment.Peer)
	segment.Peer = s.Machine
	if _, err = relayproto.Deliver.Call(ctx, s.relay.store.Machine(to), segment); err != nil && protocol.Code(err) == 0 {
		err = protocol.Errorf(protocol.CodeRefused, "the machine is offline").With(protocol.ErrorData{Reason: relayproto.ReasonOffline})
	}
	return none, err
}
