package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/daemon/protocol"
)

func newRmCommand(a *app) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "rm CHAT",
		Short: "Delete a chat from this machine",
		Long: `Delete a chat's history, queue and draft from this machine, for good. The files
in its folder stay. A chat that is at work is deleted only with --force.`,
		Example:           "  baton rm docs",
		Args:              takes("CHAT"),
		ValidArgsFunction: firstArg(a.completeChats),
		RunE: a.withDaemon(func(ctx context.Context, c *client.Client, args []string) error {
			chat, err := c.Chat(ctx, args[0])
			if err != nil {
				return err
			}
			if chat.Turn != nil && !force {
				return withHint(fmt.Errorf("%s is in the middle of a turn", chat.Name), "`baton rm --force %s` stops its agent and deletes it", chat.Name)
			}
			if err := c.Delete(ctx, chat.SessionID); err != nil {
				return err
			}
			return a.result(protocol.KillResult{SessionID: chat.SessionID, Purged: true}, func() { a.sayf("Deleted %s.", chat.Name) })
		}),
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "delete it even while a turn runs")
	return cmd
}
