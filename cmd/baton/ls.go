package main

import (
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
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return survey(cmd.Context(), a, here, fleet.ChatsOn, fleet.Once, a.listChats)
		},
	}
	cmd.Flags().BoolVar(&here, "here", false, "ask no other machine, and so list the old copies of chats that have left")
	return cmd
}

func (a *app) listChats(chats []fleet.Chat) {
	if len(chats) == 0 {
		a.sayf("No chats yet. Start one with `baton new`.")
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
	a.table([]string{"NAME", "AGENT", "STATE", "UPDATED", "FOLDER"}, rows)
	for _, chat := range chats {
		if chat.Fault != "" {
			a.sayf("%s", terminal.OneLine(chat.Fault))
		}
	}
}
