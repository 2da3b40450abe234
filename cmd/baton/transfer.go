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
		Example: `  baton transfer docs --to ~/.baton-work/daemon.sock`,
		RunE: a.withHome(func(ctx context.Context, args []string) error {
			t.Chat = args[0]
			return transfer(ctx, a, t)
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&t.ToSocket, "to", "", "the target daemon's `SOCKET`")
	flags.StringVar(&t.Cwd, "cwd", "", "the chat's `DIR` there (default: the same)")
	flags.StringVar(&t.Name, "name", "", "its `NAME` there")
	flags.BoolVar(&t.Interrupt, "interrupt", false, "cut the running turn, and continue it there")
	cobra.CheckErr(cmd.MarkFlagRequired("to"))
	return cmd
}

func transfer(ctx context.Context, a *app, t move.Transfer) (err error) {
	for _, path := range []*string{&t.ToSocket, &t.Cwd} {
		if *path != "" {
			if *path, err = filepath.Abs(*path); err != nil {
				return err
			}
		}
	}
	from := &client.Redialer{Dial: func(ctx context.Context) (*client.Client, error) {
		d, err := a.reach(ctx, "")
		return d.Client, err
	}}
	defer from.Close()
	to := &client.Redialer{Dial: func(ctx context.Context) (*client.Client, error) {
		return client.Dial(ctx, t.ToSocket, a.fleet.Options)
	}}
	defer to.Close()
	t.From, t.To, t.FromSocket = from, to, a.fleet.Home.Daemon.Socket

	f := newFollower(a)
	report, err := t.Run(ctx, func(p move.Progress) { f.showBar(move.Report{To: t.ToSocket, Progress: p}) })
	f.record(move.Report{})
	if report.State == move.Moving {
		return withExit(exitUndecided, withHint(err, "%s may be frozen, waiting for %s", report.Name, report.Waiting))
	} else if err != nil {
		return err
	}
	return f.tell(ctx, report, true)
}
