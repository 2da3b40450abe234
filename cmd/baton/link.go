package main

import (
	"context"
	"log/slog"

	"github.com/spf13/cobra"

	"baton/client/link"
)

func newLinkCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "link",
		Short: "Run this machine's end of the relay in the foreground",
		Long: `Run the link, which keeps this machine connected to its relay so that chats can
leave and arrive. Other commands start it in the background when they need it.`,
		Example: `  baton link`,
		RunE: a.withHome(func(ctx context.Context, _ []string) error {
			// The daemon would take such a link for the agent, and so the person behind it too.
			if err := refuseAgent(ctx, a.fleet.Home, "start the link"); err != nil {
				return err
			}
			return link.Run(ctx, link.Options{Home: a.fleet.Home, Version: version(), Log: a.logger(slog.LevelInfo)})
		}),
	}
}
