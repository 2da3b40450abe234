package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"baton/client/fleet"
	"baton/client/link"
	"baton/client/terminal"
	"baton/daemon/protocol"
)

// A listedChat is an element of the JSON of the ls command.
type listedChat struct {
	protocol.Summary
	Machine string `json:"machine,omitempty"`
}

func newLsCommand(a *app) *cobra.Command {
	var here bool
	cmd := &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List the chats of all machines, and where the moved ones went",
		Example: `  baton ls
  baton ls --json | jq -r '.[] | select(.status == "waiting").name'`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return survey(cmd.Context(), a, here, chatsOn, a.listChats)
		},
	}
	cmd.Flags().BoolVar(&here, "here", false, "ask no other machine")
	return cmd
}

// chatsOn leaves out the copies that another machine has kept of chats that moved on.
func chatsOn(ctx context.Context, d fleet.Daemon) (listed []listedChat, err error) {
	chats, err := d.Chats(ctx)
	for _, chat := range chats {
		if d.Machine == "" || chat.MovedTo == nil {
			listed = append(listed, listedChat{chat, d.Machine})
		}
	}
	return listed, err
}

func (a *app) listChats(chats []listedChat) {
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
