package main

import (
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
		Args:              takes("CHAT"),
		ValidArgsFunction: firstArg(a.completeChats),
		RunE: func(cmd *cobra.Command, args []string) error {
			f, err := a.fleet()
			if err != nil {
				return err
			}
			d, id, err := f.Follow(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return terminal.Attach(cmd.Context(), d, id, terminal.AttachOptions{
				Mode: a.attachMode(), In: a.stdin, Out: a.stdout, Color: hasColor(a.stdout), All: all, Fleet: f,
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
