package main

import (
	"context"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/client/move"
	"baton/cmd/baton/internal/fleet"
)

func newAcceptCommand(a *app) *cobra.Command {
	var on string
	cmd := &cobra.Command{
		Use:   "accept OFFER",
		Short: "Start a chat that an agent offered",
		Long: `Start a chat that an agent offered, send it the offer's prompt, and print its
name. If the offer asks for a git worktree, the chat gets one, on a new branch.
OFFER is an id from "baton offers", or a unique prefix of one.`,
		Example: "  baton accept 3fa9\n  baton accept 3fa9 --on cloud",
		RunE: a.withChat(func(ctx context.Context, d fleet.Daemon, args []string) error {
			o, err := findOffer(ctx, d.Client, args[0])
			if err != nil {
				return err
			}
			if on != "" {
				return orderMove(ctx, a, true, func(l *link.Client) (move.Report, error) { return a.fleet.AcceptOn(ctx, l, d, o, on) })
			}
			child, err := a.fleet.Accept(ctx, d, o)
			if err != nil {
				return err
			}
			return tellStarted(a.voice, child, d.Machine)
		}),
	}
	a.takeMachine(cmd, &on, "on", "move the new chat, with its folder, to `MACHINE` before it runs")
	a.takePersonKey(cmd)
	return cmd
}
