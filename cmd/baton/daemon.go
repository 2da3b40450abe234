package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"baton/daemon"
	"baton/daemon/scripted"
)

func newDaemonCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "daemon",
		Short: "Host this machine's chats, in the foreground",
		Long: `Host this machine's chats, in the foreground. Other commands start the daemon
by themselves; run it this way under a service manager, or to watch its log.`,
		Example: "  baton daemon",
		RunE: a.withHome(func(ctx context.Context, _ []string) error {
			executable, err := os.Executable()
			if err != nil {
				return err
			}
			return daemon.Run(ctx, daemon.Options{
				Home:       a.fleet.Home.Dir,
				Socket:     a.fleet.Home.Daemon.Socket,
				Env:        os.Environ(),
				Version:    version(),
				Executable: executable,
				PersonKey:  a.fleet.Options.PersonKey,
				Log:        a.logger(slog.LevelInfo),
			})
		}),
	}
}

func newScriptedAgentCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:    "scripted-agent",
		Short:  "Be the built-in agent of the demo, on stdio",
		Hidden: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return scripted.Run(cmd.Context(), a.stdin, a.stdout, os.Environ())
		},
	}
}
