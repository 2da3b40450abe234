package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"baton/cmd/baton/internal/terminal"
)

func newAttachCommand(a *app) *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "attach CHAT",
		Short: "Follow a chat and talk to its agent",
		Long: `Show a chat's history, follow it, and talk to its agent. /help lists the keys.
Ctrl-C leaves the agent running, and keeps your unsent text as the draft.
If the chat moves to another machine, attach follows it.

From a pipe, each line is a prompt, and attach ends when they have all run.
With --json it prints the chat's events, one a line.`,
		Example: `  baton attach docs
  baton attach cloud:fix
  baton attach docs --all </dev/null >transcript.txt`,
		RunE: a.withHome(func(ctx context.Context, args []string) error {
			s := seat{app: a}
			return s.stay(ctx, s.attach(args[0], terminal.AttachOptions{All: all}))
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "show the whole history, not only its last page")
	return cmd
}

func attachMode(v voice) terminal.Mode {
	switch {
	case v.json:
		return terminal.Events
	case isTerminal(v.stdin) && isTerminal(v.stdout) && os.Getenv("TERM") != "dumb":
		return terminal.Screen
	}
	return terminal.Lines
}
