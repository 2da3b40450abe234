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
			return survey(ctx, a, here, fleet.ChatsOn, fleet.Once, listChats)
		}),
	}
	cmd.Flags().BoolVar(&here, "here", false, "ask no other machine, and so list the old copies of chats that have left")
	return cmd
}

func listChats(v voice, chats []fleet.Chat) {
	if len(chats) == 0 {
		v.sayf("No chats yet. Start one with `baton new`.")
		return
	}
	var rows [][]string
	for _, chat := range chats {
		state := terminal.State(chat.Summary)
		switch {
		case chat.Queued > 0 && chat.QueuePaused:
			state += fmt.Sprintf(", %d held", chat.Queued)
		case chat.Queued > 0:
			state += fmt.Sprintf(", %d queued", chat.Queued)
		}
		if chat.OpenOffers > 0 {
			state += fmt.Sprintf(", %d offered", chat.OpenOffers)
		}
		rows = append(rows, []string{
			link.JoinChat(chat.Machine, chat.Name), chat.Harness, state, ago(time.UnixMilli(chat.UpdatedAt)), shortPath(chat.Cwd),
		})
	}
	v.table([]string{"NAME", "AGENT", "STATE", "UPDATED", "FOLDER"}, rows)
	for _, chat := range chats {
		if chat.Fault != "" {
			v.sayf("%s", terminal.OneLine(chat.Fault))
		}
	}
}
