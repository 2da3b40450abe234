package main

import (
	"context"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/cmd/baton/internal/fleet"
	"baton/cmd/baton/internal/terminal"
)

func newReviveCommand(a *app) *cobra.Command {
	var p link.ReviveParams
	cmd := &cobra.Command{
		Use:   "revive CHAT",
		Short: "Go on with a chat whose machine is lost",
		Long: `Make a new chat from this machine's newest copy of one that has left, with the
agent's memory and the uncommitted work. A chat in the cloud sends a copy home
after each turn; of any other, the copy is the chat as it left.

The queue is held, since its prompts may have run on the lost machine. If that
machine comes back, both chats go on apart.`,
		Example: "  baton revive fix\n  baton queue fix-revived resume",
		RunE: a.withLink(func(ctx context.Context, l *link.Client, args []string) (err error) {
			if p.Chat = args[0]; p.Cwd != "" {
				if p.Cwd, err = filepath.Abs(p.Cwd); err != nil {
					return err
				}
			}
			return revive(ctx, a.voice, l, p)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&p.Name, "name", "", "the new chat's `NAME` (default: the old one with -revived)")
	flags.StringVar(&p.Cwd, "cwd", "", "its `DIR` (default: the folder that it left)")
	flags.BoolVar(&p.NoWorkspace, "no-workspace", false, "leave the folder's files as they are")
	return cmd
}

func revive(ctx context.Context, v voice, l *link.Client, p link.ReviveParams) error {
	r, err := l.Revive(ctx, p)
	if err != nil {
		return err
	}
	from := r.Chat.Revived
	err = v.result(r.Chat, func() { v.printf("Revived %s as %s, in %s.", p.Chat, r.Chat.Name, shortPath(r.Chat.Cwd)) })
	copied := time.UnixMilli(from.CopiedAt)
	v.sayf("The copy was made %s (%s). It lacks whatever %s did after that.", ago(copied), copied.Format(time.DateTime), from.Machine)
	for _, note := range r.Notes {
		v.sayf("%s", terminal.OneLine(note))
	}
	return err
}

// noteTwins tells of each listed chat that is there again after it was revived, until the two are on one machine.
func noteTwins(v voice, chats []fleet.Chat) {
	held := map[string]fleet.Chat{}
	for _, chat := range chats {
		if chat.MovedTo == nil {
			held[chat.SessionID] = chat
		}
	}
	for _, chat := range chats {
		if chat.Revived == nil || chat.MovedTo != nil {
			continue
		}
		if original, back := held[chat.Revived.SessionID]; back && original.Machine != chat.Machine {
			v.sayf("%s is back, and %s was revived from it. Both are intact and go on apart: keep both, or delete one with `baton rm`.",
				link.JoinChat(original.Machine, original.Name), link.JoinChat(chat.Machine, chat.Name))
		}
	}
}
