package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/terminal"
)

func newAttachCommand(a *app) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "attach CHAT",
		Short: "Follow a chat and talk to its agent",
		Long: `Show a chat's history, follow it, and talk to its agent. /help lists the keys.
Ctrl-C leaves the agent running, and keeps your unsent text as the draft.

From a pipe, each line is a prompt, and attach ends when they have all run.
With --json it prints the chat's events, one a line.`,
		Example: `  baton attach docs
  baton attach docs --all </dev/null >transcript.txt`,
		Args:              takes("CHAT"),
		ValidArgsFunction: firstArg(a.completeChats),
		RunE: func(cmd *cobra.Command, args []string) error {
			home, err := client.FindHome()
			if err != nil {
				return err
			}
			c, err := home.Open(cmd.Context(), a.clientOptions())
			if err != nil {
				return err
			}
			return terminal.Attach(cmd.Context(), c, args[0], terminal.AttachOptions{
				Mode: a.attachMode(), In: a.stdin, Out: a.stdout, Color: hasColor(a.stdout), All: all,
				Worktrees: home.Worktrees(),
				// This starts no daemon: the person may have stopped it on purpose.
				Redial: func(ctx context.Context) (*client.Client, error) {
					return client.Dial(ctx, home.Daemon.Socket, a.clientOptions())
				},
			})
		},
	}
	cmd.Flags().BoolVar(&all, "all", false, "show the whole history, not only its last page")
	a.takePersonKey(cmd)
	return cmd
}

func (a *app) attachMode() terminal.Mode {
	switch {
	case a.json:
		return terminal.Events
	case isTerminal(a.stdin) && isTerminal(a.stdout) && os.Getenv("TERM") != "dumb":
		return terminal.Screen
	}
	return terminal.Lines
}
