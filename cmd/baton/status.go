package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/link"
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
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			var status machineStatus
			err := a.visitRunning(cmd.Context(), func(ctx context.Context, l *link.Client) error {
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
			return a.result(status, func() { a.describeStatus(status) })
		},
	}
}

// visitRunning calls a function for the link and then one for the daemon, each only if it runs.
func (a *app) visitRunning(
	ctx context.Context, onLink func(context.Context, *link.Client) error, onDaemon func(context.Context, *client.Client) error,
) error {
	home, err := client.FindHome()
	if err != nil {
		return err
	}
	socket, err := home.Link.Dial(ctx)
	if err == nil {
		l := link.NewClient(socket)
		defer l.Close()
		err = onLink(ctx, l)
	}
	if err != nil && !errors.Is(err, client.ErrNotRunning) {
		return err
	}
	if socket, err = home.Daemon.Dial(ctx); errors.Is(err, client.ErrNotRunning) {
		return nil
	} else if err != nil {
		return err
	}
	c, err := client.New(ctx, socket, a.clientOptions())
	if err != nil {
		return err
	}
	defer c.Close()
	return onDaemon(ctx, c)
}

func (a *app) describeStatus(s machineStatus) {
	stale := false
	if d := s.Daemon; d == nil {
		a.printf("daemon  not running")
	} else {
		a.printf("daemon  running as process %d, with %d chats, of which %d are at work", d.PID, d.Chats, d.Running)
		stale = d.Version != version()
	}
	switch l := s.Link; {
	case l == nil:
		a.printf("link    not running, so no chat can arrive: `baton machines` starts it")
	case l.Problem != "":
		a.printf("link    running as process %d: %s", l.PID, l.Problem)
	case l.Relay == "":
		a.printf("link    running as process %d, and has joined no relay", l.PID)
	default:
		a.printf("link    running as process %d, connected to %s as the %s machine %s", l.PID, l.Relay, l.Role, l.Name)
	}
	if s.Link != nil && s.Link.Moving > 0 {
		a.printf("moves   %d under way: see `baton moves`", s.Link.Moving)
	}
	if stale || s.Link != nil && s.Link.Version != version() {
		a.sayf("They were started by another version of baton than this one, %s. Run `baton stop` to have them start afresh.",
			version())
	}
}
