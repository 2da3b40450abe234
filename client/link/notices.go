package link

import (
	"context"
	"os"
	"strings"

	"baton/client"
	"baton/client/link/internal/mover"
	"baton/client/link/internal/notice"
	"baton/client/move"
	"baton/client/trust"
	"baton/daemon/protocol"
)

const noticesMethod protocol.Method[noticesParams, Notices] = "notices"

type noticesParams struct {
	Test bool `json:"test,omitempty"`
}

// Notices say how a machine's notices go out.
type Notices struct {
	Routes  []notice.Route `json:"routes"`
	Problem string         `json:"problem,omitempty"` // of the latest try
}

// Ways names the routes for a person.
func (n Notices) Ways() string {
	ways := make([]string, len(n.Routes))
	for i, route := range n.Routes {
		ways[i] = string(route)
	}
	return strings.Join(ways, " and ")
}

// Notices describes them, and with test first sends one.
func (c *Client) Notices(ctx context.Context, test bool) (Notices, error) {
	return noticesMethod.Call(ctx, c.conn, noticesParams{test})
}

func (l *Link) checkNotices(_ context.Context, p noticesParams) (n Notices, _ error) {
	var problem error
	if n.Routes, problem = l.notices.Check(p.Test); problem != nil {
		n.Problem = problem.Error()
	}
	return n, nil
}

// machineName is this machine's in the account or, without one, its host's.
func (l *Link) machineName() string {
	if self, err := l.account.Get().Self(); err == nil {
		return self.Name
	}
	host, _ := os.Hostname() // a notice can do without
	return host
}

// dialRunningDaemon does not start the daemon, which the person may have stopped on purpose.
func (l *Link) dialRunningDaemon(ctx context.Context) (*client.Client, error) {
	if l.options.Daemon != nil {
		return l.options.Daemon(ctx)
	}
	return client.Dial(ctx, l.options.Home.Daemon.Socket, l.clientOptions())
}

// notifyFor returns what an order tells its target of this machine's settings: the URL, and only to a cloud machine.
func (l *Link) notifyFor(target trust.Machine) (travels protocol.Notify) {
	if target.Role != trust.Cloud {
		return travels
	}
	if own := l.notices.Own(); own.URL != "" {
		travels.URL, travels.Detail = own.URL, own.Detail
	}
	return travels
}

// landing takes the URL of an order before its chat can need it.
func (l *Link) landing(t mover.Terms) {
	if self, _ := l.account.Get().Self(); self.Role == trust.Cloud {
		l.notices.Inherit(t.SessionID, t.Notify)
	}
}

// givenBack tells of a move that the person did not end themselves.
func (l *Link) givenBack(r move.Report) {
	if r.Reason != move.ReasonCancelled && r.Reason != move.ReasonForced {
		l.notices.Tell(notice.Happening{SessionID: r.SessionID, Chat: r.Name, Event: notice.GivenBack, Key: r.MoveID, Detail: r.Error})
	}
}
