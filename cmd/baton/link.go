package main

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/link"
	"baton/daemon/protocol"
)

func newLinkCommand(a *app) *cobra.Command {
	var replace bool
	var idleExit time.Duration
	cmd := &cobra.Command{
		Use:   "link",
		Short: "Run this machine's end of the relay in the foreground",
		Long: `Run the link, which keeps this machine connected to its relay so that chats can
leave and arrive. Other commands start it in the background when they need it.

With --idle-exit it stops the daemon and exits with 0, once no turn, move, question
or attached person has needed the machine for that long.`,
		Example: `  baton link
  baton link --idle-exit 15m && poweroff`,
		RunE: a.withHome(func(ctx context.Context, _ []string) error {
			if idleExit < 0 {
				return withExit(exitUsage, errors.New("--idle-exit must not be negative"))
			}
			// The daemon would take such a link for the agent, and so the person behind it too.
			if err := refuseAgent(ctx, a.fleet.Home, "start the link"); err != nil {
				return err
			}
			if replace {
				if err := stopLink(ctx, a.fleet.Home); err != nil {
					return err
				}
			}
			return link.Run(ctx, link.Options{Home: a.fleet.Home, Version: version(), Log: a.logger(slog.LevelInfo), IdleExit: idleExit})
		}),
	}
	cmd.Flags().BoolVar(&replace, "replace", false, "first stop the link that runs, if any: for a service manager")
	cmd.Flags().DurationVar(&idleExit, "idle-exit", 0, "exit once nothing has needed this machine for `DURATION`, such as 15m")
	return cmd
}

// stopLink ends the home's link, and leaves its daemon at work.
func stopLink(ctx context.Context, home client.Home) error {
	socket, err := home.Link.Dial(ctx)
	if err == nil {
		l := link.NewClient(socket)
		defer l.Close()
		err = l.Stop(ctx)
	}
	if err != nil && !errors.Is(err, client.ErrNotRunning) && !errors.Is(err, protocol.ErrClosed) {
		return err
	}
	return home.AwaitStop(ctx, home.Link)
}
