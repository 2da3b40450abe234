package link

import (
	"context"
	"fmt"
	"time"

	"baton/client/link/internal/account"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// A Departure says what a machine left behind in its account.
type Departure struct {
	Name string     `json:"name"` // empty if it had been removed
	Role trust.Role `json:"role"`
	// Listed means that the account still has the machine, which could not take itself out.
	Listed bool `json:"listed"`
	// Last means that the account has no other personal machine.
	Last bool `json:"last"`
	// EndedCodes are the ids of the standing codes that ended with it.
	EndedCodes []string `json:"endedCodes,omitempty"`
}

// Leave has the machine forget its account and its keys. It needs no relay, and keeps every chat.
func (c *Client) Leave(ctx context.Context) (Departure, error) {
	return leaveMethod.Call(ctx, c.conn, protocol.Empty{})
}

// goodbyeTime is how long a machine that leaves tries to tell its relay.
const goodbyeTime = 5 * time.Second

func (l *Link) leave(ctx context.Context, _ protocol.Empty) (Departure, error) {
	l.rosterMu.Lock()
	defer l.rosterMu.Unlock()
	a := l.account.Get()
	if a.Roster.Len() == 0 {
		return Departure{}, account.ErrNotJoined
	}
	if err := l.takeChatsBack(); err != nil {
		return Departure{}, err
	}
	self, member := a.Roster.Machine(a.Key)
	left := Departure{Name: self.Name, Role: self.Role, Listed: member, Last: self.Role == trust.Personal}
	for _, m := range a.Roster.Machines() {
		left.Last = left.Last && (m.Key == a.Key || m.Role != trust.Personal)
	}
	if self.Role == trust.Personal && !left.Last {
		ctx, cancel := context.WithTimeout(ctx, goodbyeTime)
		defer cancel()
		left.Listed = l.remove(ctx, self) != nil
	}
	for _, code := range a.Roster.Codes() {
		if code.Maker == a.Key && !left.Listed {
			left.EndedCodes = append(left.EndedCodes, code.ID)
		}
	}
	err := l.account.Reset()
	l.uplink.reconnect()
	l.mover.RosterChanged()
	return left, err
}

// takeChatsBack cancels the moves from this machine. It fails on one that is
// released, since only the person can decide that without the target's word (R9).
func (l *Link) takeChatsBack() error {
	for _, e := range l.mover.Unsettled() {
		if !e.Leaving {
			continue
		}
		if report, err := l.mover.Cancel(e, false, true); err != nil {
			return err
		} else if !report.State.Ended() {
			return fmt.Errorf("%s may have landed on %s, and this machine could never learn it: wait for the move, or run `baton cancel %[1]s --force`",
				report.Name, report.To)
		}
	}
	return nil
}
