package main

import (
	"os"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/daemon"
	"baton/daemon/scripted"
)

func newDaemonCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "daemon",
		Short: "Host this machine's chats, in the foreground",
		Long: `Host this machine's chats, in the foreground. Other commands start the daemon
by themselves; run it this way under a service manager, or to watch its log.`,
		Example: "  ACPMUX_OFFER_TOOLS=1 baton daemon",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := client.FindHome()
			if err != nil {
				return err
			}
			executable, err := os.Executable()
			if err != nil {
				return err
			}
			return daemon.Run(cmd.Context(), daemon.Options{
				Home:       home.Dir,
				Socket:     home.Daemon.Socket,
				Env:        os.Environ(),
				Version:    version(),
				Executable: executable,
				PersonKey:  a.personKey,
				Log:        a.logger(),
			})
		},
	}
	a.takePersonKey(cmd)
	return cmd
}

func newScriptedAgentCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:    "scripted-agent",
		Short:  "Be the built-in agent of the demo, on stdio",
		Hidden: true,
		Args:   takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return scripted.Run(cmd.Context(), a.stdin, a.stdout, os.Environ())
		},
	}
}
