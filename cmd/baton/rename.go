package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"baton/cmd/baton/internal/terminal"
	"baton/daemon/protocol"
)

func newRenameCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:               "rename CHAT NAME",
		Short:             "Give a chat another name",
		Long:              "Give a chat another name. A chat that has moved is renamed where it is now.",
		Example:           "  baton rename docs manual",
		Args:              takes("CHAT", "NAME"),
		ValidArgsFunction: firstArg(a.completeChats),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			f, err := a.fleet()
			if err != nil {
				return err
			}
			d, id, err := f.Follow(ctx, args[0])
			if err != nil {
				return err
			}
			defer d.Close()
			old, err := d.Chat(ctx, id)
			if err != nil {
				return err
			}
			if old.MovedTo != nil {
				return withHint(fmt.Errorf("%s has %s, which cannot be reached from here", old.Name, terminal.State(old.Summary)),
					"rename it there")
			}
			chat, err := protocol.Rename.Call(ctx, d, protocol.RenameParams{SessionID: id, NewName: args[1]})
			if err != nil {
				return err
			}
			return a.result(chat, func() { a.sayf("Renamed %s to %s.", d.Key(old.Name), chat.Name) })
		},
	}
}
