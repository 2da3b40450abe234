package relay

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
	"baton/relay/cluster"
	"baton/relay/store"
)

// A member is a machine that has logged in to this node.
type member struct {
	node    *node
	link    *session
	at      cluster.Address
	called  atomic.Pointer[string] // a rename changes it
	role    trust.Role
	version string // of its baton, or empty
	account *localAccount
	drivers driverSet
}

func (m *member) name() string { return *m.called.Load() }

// peer is the address of another machine of the account.
func (m *member) peer(machine trust.Key) cluster.Address {
	return cluster.Address{Account: m.at.Account, Machine: machine}
}

// caller reaches a machine of the account. For this one, that is always this connection.
func (m *member) caller(machine trust.Key) protocol.Caller {
	if machine == m.at.Machine {
		return m.link
	}
	return m.node.router.Machine(m.peer(machine))
}

func (m *member) syncRoster(ctx context.Context, p relayproto.Roster) (relayproto.Roster, error) {
	roster, err := m.node.mergeRoster(ctx, m.at, p.Chain)
	return relayproto.Roster{Chain: roster.Chain()}, err
}

func (m *member) online(ctx context.Context, _ protocol.Empty) (keys []trust.Key, err error) {
	roster, err := m.node.store.Accounts.Roster(ctx, m.at.Account)
	if err != nil {
		return nil, err
	}
	keys = make([]trust.Key, len(roster.Machines()))
	var asking sync.WaitGroup
	for i, other := range roster.Machines() {
		asking.Go(func() {
			if online, _ := m.node.router.Online(ctx, m.peer(other.Key)); online { // unreachable counts as offline
				keys[i] = other.Key
			}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(keys, func(key trust.Key) bool { return key == trust.Key{} }), nil
}

func (m *member) invite(ctx context.Context, p relayproto.InviteParams) (none protocol.Empty, err error) {
	if m.role != trust.Personal || !trust.ValidCodeID(p.CodeID) {
		return none, protocol.Errorf(protocol.CodeRefused, "only a personal machine can invite another")
	}
	limit := m.node.options.Limits.Codes
	if allowed, err := m.node.store.Codes.CountInvite(ctx, m.at.Account, p.CodeID, limit); err != nil {
		return none, err
	} else if !allowed {
		return none, m.node.refuse(refusedCodes,
			"the account has made %d codes in the last day, and the relay's limit is %[1]d: try again later", limit)
	}
	err = m.node.store.Codes.Add(ctx, p.CodeID, store.Code{Account: m.at.Account, Inviter: m.at.Machine})
	if errors.Is(err, store.ErrExists) {
		err = protocol.Errorf(protocol.CodeRefused, "by chance another code starts the same way: run the command again")
	}
	return none, err
}

// forward passes a segment of a tunnel to another machine of the account.
func (m *member) forward(ctx context.Context, segment relayproto.Segment) (none protocol.Empty, err error) {
	switch {
	case segment.Open && m.role != trust.Personal:
		return none, protocol.Errorf(protocol.CodeRefused, "a cloud machine cannot reach the others")
	case len(segment.Data) > relayproto.MaxPage:
		return none, protocol.Errorf(protocol.CodeRefused, "a segment has %d bytes, and the limit is %d",
			len(segment.Data), relayproto.MaxPage)
	}
	to := m.caller(segment.Peer)
	segment.Peer = m.at.Machine
	if _, err = relayproto.Deliver.Call(ctx, to, segment); err != nil && protocol.Code(err) == 0 {
		err = protocol.Errorf(protocol.CodeRefused, "the machine is offline").With(protocol.ErrorData{Reason: relayproto.ReasonOffline})
	}
	return none, err
}
