package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/link"
	"baton/cmd/baton/internal/fleet"
	"baton/daemon/protocol"
)

// A machineStatus has a null for what is not running.
type machineStatus struct {
	Daemon *protocol.DaemonStatus `json:"daemon"`
	Link   *link.Status           `json:"link"`
}

func newStatusCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "status",
		Short:   "Show this machine's daemon and link, without starting them",
		Example: `  baton status`,
		RunE: a.withHome(func(ctx context.Context, _ []string) error {
			var status machineStatus
			err := visitRunning(ctx, a.fleet, func(ctx context.Context, l *link.Client) error {
				defer a.announce(ctx, l)
				s, err := l.Status(ctx)
				status.Link = &s
				return err
			}, func(ctx context.Context, c *client.Client) error {
				s, err := protocol.Status.Call(ctx, c, protocol.Empty{})
				status.Daemon = &s
				return err
			})
			if err != nil {
				return err
			}
			return a.result(status, func() { describeStatus(a.voice, status) })
		}),
	}
}

// visitRunning calls a function for the link and then one for the daemon, each only if it runs.
func visitRunning(
	ctx context.Context, f fleet.Fleet,
	onLink func(context.Context, *link.Client) error, onDaemon func(context.Context, *client.Client) error,
) error {
	socket, err := f.Home.Link.Dial(ctx)
	if err == nil {
		l := link.NewClient(socket)
		defer l.Close()
		err = onLink(ctx, l)
	}
	if err != nil && !errors.Is(err, client.ErrNotRunning) {
		return err
	}
	if socket, err = f.Home.Daemon.Dial(ctx); errors.Is(err, client.ErrNotRunning) {
		return nil
	} else if err != nil {
		return err
	}
	c, err := client.New(ctx, socket, f.Options)
	if err != nil {
		return err
	}
	defer c.Close()
	return onDaemon(ctx, c)
}

func describeStatus(v voice, s machineStatus) {
	stale := false
	if d := s.Daemon; d == nil {
		v.printf("daemon  not running")
	} else {
		v.printf("daemon  running as process %d, with %d chats, of which %d are at work", d.PID, d.Chats, d.Running)
		stale = d.Version != version()
	}
	switch l := s.Link; {
	case l == nil:
		v.printf("link    not running, so no chat can arrive: `baton machines` starts it")
	case l.Problem != "":
		v.printf("link    running as process %d: %s", l.PID, l.Problem)
	case l.Relay == "":
		v.printf("link    running as process %d, and has joined no relay", l.PID)
	default:
		v.printf("link    running as process %d, connected to %s as the %s machine %s", l.PID, l.Relay, l.Role, l.Name)
	}
	if s.Link != nil && s.Link.Relay != "" {
		v.printf("account %s", strings.TrimLeft(s.Link.Account.String(), "-")) // as its operator sees it
	}
	if s.Link != nil && s.Link.Moving > 0 {
		v.printf("moves   %d under way: see `baton moves`", s.Link.Moving)
	}
	if stale || s.Link != nil && s.Link.Version != version() {
		v.sayf("They were started by another version of baton than this one, %s. Run `baton stop` to have them start afresh.",
			version())
	}
}
