package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/cmd/baton/internal/fleet"
	"baton/daemon/protocol"
)

func newNewCommand(a *app) *cobra.Command {
	var options protocol.NewOptions
	var cwd, on string
	cmd := &cobra.Command{
		Use:   "new [PROMPT]",
		Short: "Start a chat",
		Long: `Start a chat with an agent and print its name. With PROMPT ("-" reads stdin),
the agent sets to work in the background.`,
		Example: `  baton new --name docs "Bring the README up to date"
  baton attach "$(baton new --harness codex --cwd ~/src/app)"`,
		Args: cobra.ArbitraryArgs,
		RunE: a.withHome(func(ctx context.Context, args []string) error {
			return newChat(ctx, a, on, cwd, options, args)
		}),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().StringVar(&options.Name, "name", "", "the chat's `NAME`")
	cmd.Flags().StringVar(&cwd, "cwd", ".", "the `DIR` that the agent works in")
	a.takeMachine(cmd, &on, "on", "start it on `MACHINE`, in a folder that is there already")
	a.takeAgentOptions(cmd, &options)
	return cmd
}

func newChat(ctx context.Context, a *app, machine, cwd string, options protocol.NewOptions, words []string) (err error) {
	var prompt string
	if len(words) > 0 {
		if prompt, err = a.promptText(ctx, words); err != nil {
			return err
		}
	}
	c, err := a.reach(ctx, machine)
	if err != nil {
		return err
	}
	defer c.Close()
	if cwd, err = c.Folder(ctx, cwd); err != nil {
		return err
	}

	chat, err := c.NewChat(ctx, cwd, options)
	if c.Machine != "" && protocol.Data(err).Reason == protocol.ReasonCwdMissing {
		return withHint(err, "name a folder on %s with --cwd, or start the chat here and move it, which brings its folder along",
			c.Machine)
	} else if err != nil {
		return err
	}
	if prompt != "" {
		if _, err := c.Send(ctx, chat.SessionID, prompt); err != nil {
			return errors.Join(err, c.Delete(context.WithoutCancel(ctx), chat.SessionID))
		}
		if detail, err := c.Chat(ctx, chat.SessionID); err == nil {
			chat = detail.Summary
		}
	}
	return tellStarted(a.voice, chat, c.Machine)
}

// tellStarted reports a new chat: its name is the data, so that a script can use it.
func tellStarted(v voice, chat protocol.Summary, machine string) error {
	key := link.JoinChat(machine, chat.Name)
	return v.result(fleet.Chat{Summary: chat, Machine: machine}, func() {
		v.printf("%s", key)
		if isTerminal(v.stderr) {
			v.sayf("Started %s in %s. Join it with `baton attach %s`.", chat.Harness, shortPath(chat.Cwd), key)
		}
	})
}
