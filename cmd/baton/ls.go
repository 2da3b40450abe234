package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/terminal"
	"baton/daemon/protocol"
)

func newLsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "ls",
		Aliases: []string{"list"},
		Short:   "List chats, and where the moved ones went",
		Example: `  baton ls
  baton ls --json | jq -r '.[] | select(.status == "waiting").name'`,
		Args: takes(),
		RunE: a.withDaemon(func(ctx context.Context, c *client.Client, _ []string) error {
			chats, err := c.Chats(ctx)
			if err != nil {
				return err
			}
			return a.result(chats, func() { a.listChats(chats) })
		}),
	}
}

func (a *app) listChats(chats []protocol.Summary) {
	if len(chats) == 0 {
		a.sayf("No chats yet. Start one with `baton new`.")
		return
	}
	var rows [][]string
	for _, chat := range chats {
		state := terminal.State(chat)
		switch {
		case chat.Queued > 0 && chat.QueuePaused:
			state += fmt.Sprintf(", %d held", chat.Queued)
		case chat.Queued > 0:
			state += fmt.Sprintf(", %d queued", chat.Queued)
		}
		if chat.OpenOffers > 0 {
			state += fmt.Sprintf(", %d offered", chat.OpenOffers)
		}
		rows = append(rows, []string{chat.Name, chat.Harness, state, ago(time.UnixMilli(chat.UpdatedAt)), shortPath(chat.Cwd)})
	}
	a.table([]string{"NAME", "AGENT", "STATE", "UPDATED", "FOLDER"}, rows)
}
