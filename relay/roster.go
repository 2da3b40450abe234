package relay

import (
	"context"
	"errors"
	"time"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
	"baton/relay/cluster"
	"baton/relay/store"
)

var errNoAccount = protocol.Errorf(protocol.CodeRefused,
	"the relay does not have this account: get a code from its operator's `baton relay invite`, and run `baton join` with it on one of the account's machines")

// shutOut returns what to tell a machine that the operator keeps from the relay, or nil if err means something else.
func shutOut(err error) error {
	switch {
	case errors.Is(err, store.ErrRemoved):
		return protocol.Errorf(protocol.CodeRefused,
			"the relay's operator has removed this account: your chats are still here, and after `baton leave` a new code opens a new account")
	case errors.Is(err, store.ErrBarred):
		return protocol.Errorf(protocol.CodeRefused,
			"the relay's operator has barred this machine, or the machine or code that added it: your chats are still here; ask the operator why")
	}
	return nil
}

// mergeRoster merges a machine's roster into the stored one. On a fork
// it returns the stored one, so that the machine sees the fork for itself.
func (n *node) mergeRoster(ctx context.Context, from cluster.Address, chain trust.Chain) (trust.Roster, error) {
	roster, err := n.store.Accounts.MergeRoster(ctx, from.Account, from.Machine, chain, func(before, after trust.Roster) error {
		if by, _ := before.Machine(from.Machine); by.Role != trust.Personal {
			if err := n.checkReplaced(ctx, before, after); err != nil {
				return err
			}
		}
		if count := len(after.Machines()); count > len(before.Machines()) {
			return n.checkMachines(count)
		}
		return nil
	})
	switch {
	case shutOut(err) != nil:
		return roster, shutOut(err)
	case errors.Is(err, store.ErrNotFound):
		return roster, errNoAccount
	case errors.Is(err, trust.ErrFork):
		return roster, nil
	}
	return roster, err
}

// aliveTime is how long a machine has to answer before another may replace it.
const aliveTime = 3 * time.Second

// checkReplaced keeps a reusable code from replacing a machine that is online. It
// asks the machine, since the connection of one that was killed can look alive.
func (n *node) checkReplaced(ctx context.Context, before, after trust.Roster) error {
	if before.Head() != after.Head() {
		return nil // a personal machine has signed what there was
	}
	ctx, cancel := context.WithTimeout(ctx, aliveTime)
	defer cancel()
	for _, m := range before.Machines() {
		if _, stays := after.Machine(m.Key); stays {
			continue
		}
		old := n.router.Machine(cluster.Address{Account: before.Account(), Machine: m.Key})
		if _, err := relayproto.Ping.Call(ctx, old, protocol.Empty{}); err == nil {
			return protocol.Errorf(protocol.CodeRefused, "the cloud machine %s is online: stop it first, or join with another --name", m.Name)
		}
	}
	return nil
}

// review acts on a change to the session's account. One review runs at a time.
func (s *session) review() {
	s.spawn(func(ctx context.Context) {
		s.reviewing.Lock()
		defer s.reviewing.Unlock()
		if err := s.pushRoster(ctx); err != nil && ctx.Err() == nil {
			s.conn.Close() // the next login gets the roster
		}
	})
}

// pushRoster gives the link the stored roster, and hangs up if it is not in it.
func (s *session) pushRoster(ctx context.Context) error {
	roster, err := s.node.store.Accounts.RosterFor(ctx, s.member.at.Account, s.member.at.Machine)
	if shut := shutOut(err); shut != nil {
		s.dismiss(shut.Error())
		return nil
	} else if err != nil {
		return err
	}
	push := func(ctx context.Context) error {
		_, err := relayproto.RosterChanged.Call(ctx, s, relayproto.Roster{Chain: roster.Chain()})
		return err
	}
	if self, isMember := roster.Machine(s.member.at.Machine); !isMember {
		s.farewell(push)
	} else if roster.Tip() != s.rosterTip {
		s.rosterTip = roster.Tip()
		s.member.called.Store(&self.Name)
		// A link that does not answer must not delay a later review, which may remove it.
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = push(ctx) // a link that missed it asks when it is shown a newer roster
	}
	return nil
}
