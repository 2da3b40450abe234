package main

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/client/move"
	"baton/client/trust"
	"baton/cmd/baton/internal/fleet"
	"baton/daemon/protocol"
)

func newMoveCommand(a *app) *cobra.Command {
	var p link.OrderParams
	var all, noWait bool
	cmd := &cobra.Command{
		Use:   "move [CHAT...] --to MACHINE",
		Short: "Move chats to another machine",
		Long: `Move a chat with its history, queue, draft, the agent's memory and the
uncommitted work in its folder. A running turn ends here first, unless you
pass --interrupt; queued prompts run there.

With no CHAT, it is this folder's latest. Chats that share a checkout leave
together. If MACHINE is offline, the relay keeps the sealed chat until it wakes.`,
		Example: `  baton move --to desktop
  baton move fix docs --to cloud --interrupt
  baton move fix --to cloud --include .env --setup 'npm ci' --remember
  baton move cloud:fix --to here`,
		RunE: a.withHome(func(ctx context.Context, args []string) error {
			several := all || len(args) > 1
			switch err := checkFolderOn(p.To, p.Cwd); {
			case all && len(args) > 0:
				return usagef("--all takes no CHAT")
			case several && p.Name != "":
				return usagef("--name is for one chat")
			case p.Remember && p.Include == nil && p.Setup == nil:
				return usagef("--remember needs --include or --setup")
			case err != nil && !strings.EqualFold(p.To, trust.Here):
				return err
			case err != nil:
				if p.Cwd, err = filepath.Abs(p.Cwd); err != nil {
					return err
				}
			}
			if several {
				return a.useLink(ctx, func(l *link.Client) error { return moveSeveral(ctx, a, l, args, p, !noWait) })
			}
			return orderMove(ctx, a, !noWait, func(l *link.Client) (move.Report, error) { return orderOne(ctx, a, l, args, p) })
		}),
	}
	flags := cmd.Flags()
	a.takeMachine(cmd, &p.To, "to", "the `MACHINE` to move it to, \"cloud\" for any cloud machine, or \"here\"")
	flags.BoolVar(&all, "all", false, "move every chat of this machine; to \"here\", every chat that has left it")
	flags.StringVar(&p.Cwd, "cwd", "", "its `DIR` there (default: found from its folder here)")
	flags.StringVar(&p.Name, "name", "", "its `NAME` there")
	flags.BoolVar(&p.Interrupt, "interrupt", false, "cut the running turn, and continue it there")
	flags.BoolVar(&p.NoWorkspace, "no-workspace", false, "leave the folder's files and commits behind")
	flags.StringArrayVar(&p.Include, "include", nil, "also send the ignored files that match a gitignore `PATTERN`; may be repeated")
	flags.Func("setup", "run `COMMAND` in its folder there first, unless it has succeeded there before", func(command string) error {
		p.Setup = &command
		return nil
	})
	flags.BoolVar(&p.Remember, "remember", false, "keep --include and --setup for this repository's later moves")
	cmd.MarkFlagsMutuallyExclusive("include", "no-workspace")
	cmd.MarkFlagsMutuallyExclusive("remember", "no-workspace")
	flags.BoolVar(&noWait, "no-wait", false, "return once the move has started")
	cobra.CheckErr(cmd.MarkFlagRequired("to"))
	return cmd
}

// orderOne orders the move of the one chat that args name, or else of this folder's latest.
func orderOne(ctx context.Context, a *app, l *link.Client, args []string, p link.OrderParams) (none move.Report, err error) {
	p.Chat = cmp.Or(args...)
	if machine, _ := link.SplitChat(p.Chat); machine != "" { // the link asks that machine, which saves a tunnel
		return l.Order(ctx, p)
	}
	if err := l.CheckTarget(ctx, p.To); err != nil { // before anything is adopted
		return none, err
	}
	chats := make([]fleet.Chat, 1)
	if len(args) == 0 {
		chats[0], err = pickLatest(ctx, a, p.Name)
	} else {
		chats, err = pickNamed(ctx, a, args, p.Name)
	}
	if err != nil {
		return none, err
	}
	orders, err := ordersFor(ctx, a.voice, l, chats, p)
	if err != nil {
		return none, err
	}
	return l.Order(ctx, orders[0])
}

// moveSeveral moves the named chats, or all if none is named.
func moveSeveral(ctx context.Context, a *app, l *link.Client, keys []string, p link.OrderParams, wait bool) (err error) {
	if err := l.CheckTarget(ctx, p.To); err != nil {
		return err
	}
	var chats []fleet.Chat
	switch {
	case len(keys) > 0:
		chats, err = pickNamed(ctx, a, keys, "")
	case strings.EqualFold(p.To, trust.Here):
		chats, err = pickHere(ctx, a, hasLeft)
	default:
		chats, err = pickHere(ctx, a, func(chat protocol.Summary) bool { return chat.MovedTo == nil })
	}
	if err != nil {
		return err
	} else if len(chats) == 0 {
		a.sayf("There is no chat to move.")
	}
	f := newFollower(a)
	reports, err := f.moveAll(ctx, l, chats, p, wait)
	if err != nil {
		return err
	}
	return f.tellAll(reports, wait)
}
