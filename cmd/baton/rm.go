package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"baton/client/fleet"
	"baton/daemon/protocol"
)

func newRmCommand(a *app) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "rm CHAT",
		Short: "Delete a chat",
		Long: `Delete a chat's history, queue and draft from its machine, for good. The files
in its folder stay. A chat that is at work is deleted only with --force.`,
		Example:           "  baton rm docs",
		Args:              takes("CHAT"),
		ValidArgsFunction: firstArg(a.completeChats),
		RunE: a.withChat(func(ctx context.Context, c fleet.Daemon, args []string) error {
			chat, err := c.Chat(ctx, args[0])
			if err != nil {
				return err
			}
			if chat.Turn != nil && !force {
				return withHint(fmt.Errorf("%s is in the middle of a turn", chat.Name),
					"`baton rm --force %s` stops its agent and deletes it", c.Key(chat.Name))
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
