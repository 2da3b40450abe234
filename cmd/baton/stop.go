package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/link"
	"baton/daemon/protocol"
)

func newStopCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop this machine's link and daemon",
		Long: `Stop the link, the daemon and its agents. Running turns are cut. Chats, queues and
moves are on disk, and go on when the next command starts them again.`,
		Example: `  baton stop`,
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := client.FindHome()
			if err != nil {
				return err
			}
			if err := refuseAgent(cmd.Context(), home, "stop the link and the daemon"); err != nil {
				return err
			}
			stopped := []string{}
			await := func(s client.Service, err error) error {
				if err != nil && !errors.Is(err, protocol.ErrClosed) {
					return err
				}
				stopped = append(stopped, s.Name)
				return home.AwaitStop(cmd.Context(), s)
			}
			// The link goes first, since it would start the daemon again.
			err = a.visitRunning(cmd.Context(), func(ctx context.Context, l *link.Client) error {
				return await(home.Link, l.Stop(ctx))
			}, func(ctx context.Context, c *client.Client) error {
				_, err := protocol.Stop.Call(ctx, c, protocol.Empty{})
				return await(home.Daemon, err)
			})
			if err != nil {
				return err
			}
			return a.result(struct {
				Stopped []string `json:"stopped"`
			}{stopped}, func() {
				for _, name := range stopped {
					a.printf("Stopped the %s.", name)
				}
				if len(stopped) == 0 {
					a.printf("Nothing was running.")
				}
			})
		},
	}
}
