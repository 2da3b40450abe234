package main

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/link"
	"baton/client/move"
	"baton/client/trust"
)

func newMoveCommand(a *app) *cobra.Command {
	var p link.OrderParams
	var noWait bool
	cmd := &cobra.Command{
		Use:   "move CHAT --to MACHINE",
		Short: "Move a chat to another machine",
		Long: `Move a chat with its history, queue, draft, the agent's memory and the
uncommitted work in its folder. A running turn ends here first, unless you
pass --interrupt; queued prompts run there.

If MACHINE is offline, the relay keeps the sealed chat until it wakes.`,
		Example: `  baton move docs --to desktop
  baton move fix --to cloud --interrupt --include .env
  baton move cloud:fix --to here`,
		RunE: a.withHome(func(ctx context.Context, args []string) error {
			if err := checkFolderOn(p.To, p.Cwd); err != nil {
				if !strings.EqualFold(p.To, trust.Here) {
					return err
				}
				if p.Cwd, err = filepath.Abs(p.Cwd); err != nil {
					return err
				}
			}
			p.Chat = args[0]
			return orderMove(ctx, a, !noWait, func(l *link.Client) (move.Report, error) {
				// The order is never cut short: only its answer tells which move to cancel.
				return orderOrAdopt(context.WithoutCancel(ctx), a, l, p)
			})
		}),
	}
	flags := cmd.Flags()
	a.takeMachine(cmd, &p.To, "to", "the `MACHINE` to move it to, \"cloud\" for any cloud machine, or \"here\"")
	flags.StringVar(&p.Cwd, "cwd", "", "its `DIR` there (default: found from its folder here)")
	flags.StringVar(&p.Name, "name", "", "its `NAME` there")
	flags.BoolVar(&p.Interrupt, "interrupt", false, "cut the running turn, and continue it there")
	flags.BoolVar(&p.NoWorkspace, "no-workspace", false, "leave the folder's files and commits behind")
	flags.StringArrayVar(&p.Include, "include", nil, "also send the ignored files that match a gitignore `PATTERN`; may be repeated")
	cmd.MarkFlagsMutuallyExclusive("include", "no-workspace")
	flags.BoolVar(&noWait, "no-wait", false, "return once the move has started")
	cobra.CheckErr(cmd.MarkFlagRequired("to"))
	return cmd
}

// minAdoptPrefix keeps a misspelt chat name from adopting something.
const minAdoptPrefix = 8

// orderOrAdopt orders a move. A chat that is unknown may be one that was begun in an agent's own CLI.
func orderOrAdopt(ctx context.Context, a *app, l *link.Client, p link.OrderParams) (move.Report, error) {
	report, unknown := l.Order(ctx, p)
	if !client.IsNoChat(unknown) || len(p.Chat) < minAdoptPrefix {
		return report, unknown
	}
	if err := l.CheckTarget(ctx, p.To); err != nil {
		return report, err
	}
	d, err := a.reach(ctx, "")
	if err != nil {
		return report, err
	}
	defer d.Close()
	chat, found, err := adopt(ctx, d.Client, p.Chat, p.Name)
	if err != nil || !found {
		return report, cmp.Or(err, unknown)
	}
	a.sayf("Adopted it as %s.", chat.Name)
	p.Chat = chat.SessionID
	return l.Order(ctx, p)
}
