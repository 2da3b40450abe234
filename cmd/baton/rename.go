package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"baton/cmd/baton/internal/fleet"
	"baton/cmd/baton/internal/terminal"
	"baton/daemon/protocol"
)

func newRenameCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "rename CHAT NAME",
		Short:   "Give a chat another name",
		Long:    "Give a chat another name. A chat that has moved is renamed where it is now.",
		Example: "  baton rename docs manual",
		RunE: a.withHolder(func(ctx context.Context, d fleet.Daemon, args []string) error {
			old, err := d.Chat(ctx, args[0])
			if err != nil {
				return err
			}
			if old.MovedTo != nil {
				return withHint(fmt.Errorf("%s has %s, which cannot be reached from here", old.Name, terminal.State(old.Summary)),
					"rename it there")
			}
			chat, err := protocol.Rename.Call(ctx, d, protocol.RenameParams{SessionID: args[0], NewName: args[1]})
			if err != nil {
				return err
			}
			return a.result(chat, func() { a.sayf("Renamed %s to %s.", d.Key(old.Name), chat.Name) })
		}),
	}
}
