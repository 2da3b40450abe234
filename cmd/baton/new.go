package main

import (
	"context"
	"errors"
	"strings"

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
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.newChat(cmd.Context(), on, cwd, options, args)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().StringVar(&options.Name, "name", "", "the chat's `NAME`")
	cmd.Flags().StringVar(&cwd, "cwd", ".", "the `DIR` that the agent works in")
	a.takeMachine(cmd, &on, "on", "start it on `MACHINE`, in a folder that is there already")
	a.takeAgentOptions(cmd, &options)
	a.takePersonKey(cmd)
	return cmd
}

// takeAgentOptions gives cmd the flags that choose a new chat's agent.
func (a *app) takeAgentOptions(cmd *cobra.Command, options *protocol.NewOptions) {
	flags := cmd.Flags()
	flags.StringVar(&options.Harness, "harness", "", "the `AGENT`: claude, codex, gemini, opencode, or one from config.json")
	flags.StringVar(&options.Model, "model", "", "the agent's `MODEL`")
	flags.StringVar((*string)(&options.Policy), "policy", "", "permission `POLICY`: "+strings.Join(protocol.Policies, ", "))
	cobra.CheckErr(errors.Join( // only if a flag above is misspelt
		cmd.RegisterFlagCompletionFunc("harness", a.completeHarnesses),
		cmd.RegisterFlagCompletionFunc("policy", cobra.FixedCompletions(protocol.Policies, cobra.ShellCompDirectiveNoFileComp)),
	))
}

func (a *app) newChat(ctx context.Context, machine, cwd string, options protocol.NewOptions, words []string) (err error) {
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
	return a.started(chat, c.Machine)
}

// started reports a new chat: its name is the data, so that a script can use it.
func (a *app) started(chat protocol.Summary, machine string) error {
	key := link.JoinChat(machine, chat.Name)
	return a.result(fleet.Chat{Summary: chat, Machine: machine}, func() {
		a.printf("%s", key)
		if isTerminal(a.stderr) {
			a.sayf("Started %s in %s. Join it with `baton attach %s`.", chat.Harness, shortPath(chat.Cwd), key)
		}
	})
}
