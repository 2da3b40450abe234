package main

import (
	"context"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/offer"
)

func newAcceptCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept OFFER",
		Short: "Start a chat that an agent offered",
		Long: `Start a chat that an agent offered, send it the offer's prompt, and print its
name. If the offer asks for a git worktree, the chat gets one, on a new branch.
OFFER is an id from "baton offers", or a unique prefix of one.`,
		Example:           "  baton accept 3fa9",
		Args:              takes("OFFER"),
		ValidArgsFunction: firstArg(a.completeOffers),
		RunE: a.withDaemon(func(ctx context.Context, c *client.Client, args []string) error {
			home, err := client.FindHome()
			if err != nil {
				return err
			}
			o, err := findOffer(ctx, c, args[0])
			if err != nil {
				return err
			}
			child, err := offer.Accept(ctx, c, o, home.Worktrees())
			if err != nil {
				return err
			}
			return a.started(child)
		}),
	}
	a.takePersonKey(cmd)
	return cmd
}
