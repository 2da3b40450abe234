package link

import (
	"context"
	"slices"

	"baton/client/link/internal/mover"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
)

const (
	reviveMethod protocol.Method[ReviveParams, Revived] = "revive"
	// onlineMethod tells a cloud machine that its standbys at home can be refreshed again.
	onlineMethod protocol.Method[protocol.Empty, protocol.Empty] = "online"
)

// ReviveParams say which chat to revive, and how.
type ReviveParams struct {
	Chat        string `json:"chat"`
	Name        string `json:"name,omitempty"`
	Cwd         string `json:"cwd,omitempty"`
	NoWorkspace bool   `json:"noWorkspace,omitempty"`
}

// Revived is a new chat, with what the person should know of how it landed.
type Revived struct {
	Chat  protocol.Summary `json:"chat"`
	Notes []string         `json:"notes,omitempty"`
}

// Revive makes a new chat, with a held queue, from this machine's newest copy of one that has left. It needs no relay.
func (c *Client) Revive(ctx context.Context, p ReviveParams) (Revived, error) {
	return reviveMethod.Call(ctx, c.conn, p)
}

func (l *Link) revive(ctx context.Context, p ReviveParams) (r Revived, err error) {
	_, chat := SplitChat(p.Chat) // the machine is not asked
	r.Chat, r.Notes, err = l.mover.Revive(ctx, mover.Terms{Chat: chat, Name: p.Name, Cwd: p.Cwd, NoWorkspace: p.NoWorkspace})
	return r, err
}

// callForCopies spares the cloud machines that are online the wait for their next try, so
// that a laptop which is open only briefly gets their turns. It wakes none.
func (l *Link) callForCopies() {
	a := l.account.Get()
	clouds, noCloud := machinesCalled(a, trust.AnyCloud)
	if _, notPersonal := a.Personal(""); noCloud != nil || notPersonal != nil {
		return
	}
	ctx, cancel := context.WithTimeout(l.ctx, callTime)
	defer cancel()
	online, _ := relayproto.Online.Call(ctx, &l.uplink, protocol.Empty{}) // each tries again by itself
	for _, cloud := range clouds {
		if slices.Contains(online, cloud.Key) {
			_, _ = callMachine(ctx, l, cloud, linkService, onlineMethod, protocol.Empty{})
		}
	}
}
