package main

import (
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/move"
)

func newTransferCommand(a *app) *cobra.Command {
	var t move.Transfer
	cmd := &cobra.Command{
		Use:   "transfer CHAT --to SOCKET",
		Short: "Move a chat to another daemon on this machine",
		Long: `Move a chat to the daemon that serves SOCKET, with no relay. Either daemon may be
any that speaks acpmux.transfer.v1. The files in the chat's folder stay where they are.`,
		Example:           `  baton transfer docs --to ~/.baton-work/daemon.sock`,
		Args:              takes("CHAT"),
		ValidArgsFunction: firstArg(a.completeChats),
		RunE: func(cmd *cobra.Command, args []string) error {
			t.Chat = args[0]
			return a.transfer(cmd.Context(), t)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&t.ToSocket, "to", "", "the target daemon's `SOCKET`")
	flags.StringVar(&t.Cwd, "cwd", "", "the chat's `DIR` there (default: the same)")
	flags.StringVar(&t.Name, "name", "", "its `NAME` there")
	flags.BoolVar(&t.Interrupt, "interrupt", false, "cut the running turn, and continue it there")
	cobra.CheckErr(cmd.MarkFlagRequired("to"))
	return cmd
}

func (a *app) transfer(ctx context.Context, t move.Transfer) error {
	home, err := client.FindHome()
	if err != nil {
		return err
	}
	for _, path := range []*string{&t.ToSocket, &t.Cwd} {
		if *path != "" {
			if *path, err = filepath.Abs(*path); err != nil {
				return err
			}
		}
	}
	from := &client.Redialer{Dial: a.daemon}
	defer from.Close()
	to := &client.Redialer{Dial: func(ctx context.Context) (*client.Client, error) {
		return client.Dial(ctx, t.ToSocket, a.clientOptions())
	}}
	defer to.Close()
	t.From, t.To, t.FromSocket = from, to, home.Daemon.Socket

	bar := a.newProgressBar()
	report, err := t.Run(ctx, func(p move.Progress) { bar.show(t.ToSocket, p, "") })
	bar.clear()
	if report.State == move.Moving {
		return withExit(exitUndecided, withHint(err, "%s may be frozen, waiting for %s", report.Name, report.Waiting))
	} else if err != nil {
		return err
	}
	return a.tellMove(ctx, report, true)
}
