package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/cmd/baton/internal/fleet"
	"baton/cmd/baton/internal/terminal"
)

func newLsCommand(a *app) *cobra.Command {
	var here bool
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the chats of all machines",
		Example: `  baton ls
  baton ls --json | jq -r '.[] | select(.status == "waiting").name'`,
		RunE: a.withHome(func(ctx context.Context, _ []string) error {
			return survey(ctx, a, here, fleet.ChatsOn, func(chats []fleet.Chat, absent []fleet.Absence) error {
				return listChats(a.voice, fleet.Once(chats, absent))
			})
		}),
	}
	cmd.Flags().BoolVar(&here, "here", false, "ask no other machine, and so list the old copies of chats that have left")
	return cmd
}

func listChats(v voice, chats []fleet.Chat) error {
	err := list(v, chats, "No chats yet. Start one with `baton new`.", []string{"NAME", "AGENT", "STATE", "UPDATED", "FOLDER"}, chatRow)
	noteTwins(v, chats)
	for _, chat := range chats {
		if chat.Fault != "" && !v.json {
			v.sayf("%s", terminal.OneLine(chat.Fault))
		}
	}
	return err
}

func chatRow(chat fleet.Chat) []string {
	state := terminal.State(chat.Summary)
	if chat.Queued > 0 {
		state += fmt.Sprintf(", %d %s", chat.Queued, terminal.QueueState(chat.QueuePaused))
	}
	if chat.OpenOffers > 0 {
		state += fmt.Sprintf(", %d offered", chat.OpenOffers)
	}
	return []string{link.JoinChat(chat.Machine, chat.Name), chat.Harness, state, ago(time.UnixMilli(chat.UpdatedAt)), shortPath(chat.Cwd)}
}
