package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/cmd/baton/internal/fleet"
	"baton/cmd/baton/internal/terminal"
	"baton/daemon/protocol"
)

func newRmCommand(a *app) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "rm CHAT...",
		Short: "Delete chats",
		Long: `Delete each chat's history, queue and draft from its machine, for good. The files
in its folder stay. A chat that is at work is deleted only with --force. If one
is unknown, at work or moving, none is deleted.`,
		Example:           "  baton rm docs\n  baton rm docs desktop:fix",
		ValidArgsFunction: a.fromDaemon(chatNames),
		RunE: a.withHome(func(ctx context.Context, args []string) error {
			return removeChats(ctx, a, args, force)
		}),
	}
	cmd.Flags().BoolVarP(&force, "force", "f", false, "delete a chat even while a turn runs")
	return cmd
}

func removeChats(ctx context.Context, a *app, keys []string, force bool) (err error) {
	daemons := map[string]fleet.Daemon{}
	var chats []fleet.Chat
	for _, key := range keys {
		machine, name := link.SplitChat(key)
		d, reached := daemons[machine]
		if !reached {
			if d, err = a.reach(ctx, machine); err != nil {
				return err
			}
			defer d.Close()
			daemons[machine], daemons[d.Machine] = d, d
		}
		chat, err := removable(ctx, d, name, force)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(chats, func(c fleet.Chat) bool { return c.Machine == d.Machine && c.SessionID == chat.SessionID }) {
			chats = append(chats, fleet.Chat{Summary: chat, Machine: d.Machine})
		}
	}

	var deleted []protocol.KillResult
	for _, chat := range chats {
		d := daemons[chat.Machine]
		if err := d.Delete(ctx, chat.SessionID); err != nil && len(deleted) > 0 {
			return withHint(explain(err), "the chats before %s were deleted, and the rest were not", d.Key(chat.Name))
		} else if err != nil {
			return err
		}
		deleted = append(deleted, protocol.KillResult{SessionID: chat.SessionID, Purged: true})
		switch {
		case a.json:
		case chat.MovedTo != nil:
			a.sayf("Deleted the old copy of %s. The chat itself has %s.", d.Key(chat.Name), terminal.State(chat.Summary))
		default:
			a.sayf("Deleted %s.", d.Key(chat.Name))
		}
	}
	if len(keys) == 1 {
		return a.result(deleted[0], func() {})
	}
	return a.result(deleted, func() {})
}

// removable finds a chat, and refuses one that is busy.
func removable(ctx context.Context, d fleet.Daemon, name string, force bool) (protocol.Summary, error) {
	chat, err := d.Chat(ctx, name)
	switch {
	case err != nil:
	case chat.Move != nil:
		err = withHint(fmt.Errorf("%s is moving", d.Key(chat.Name)), "see `baton moves`")
	case chat.Turn != nil && !force:
		err = withHint(fmt.Errorf("%s is in the middle of a turn", d.Key(chat.Name)),
			"`baton rm --force %s` stops its agent and deletes it", d.Key(chat.Name))
	}
	return chat.Summary, err
}
