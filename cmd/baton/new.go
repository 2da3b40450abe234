package main

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"baton/daemon/protocol"
)

var policies = []string{"deny-all", "ask", "approve-reads", "approve-edits", "approve-all"}

func newNewCommand(a *app) *cobra.Command {
	var options protocol.NewOptions
	var cwd string
	cmd := &cobra.Command{
		Use:   "new [PROMPT]",
		Short: "Start a chat",
		Long: `Start a chat with an agent and print its name. With PROMPT ("-" reads stdin),
the agent sets to work in the background.`,
		Example: `  baton new --name docs "Bring the README up to date"
  baton attach "$(baton new --harness codex --cwd ~/src/app)"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.newChat(cmd.Context(), cwd, options, args)
		},
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().StringVar(&options.Name, "name", "", "the chat's `NAME`")
	cmd.Flags().StringVar(&cwd, "cwd", ".", "the `DIR` that the agent works in")
	a.takeAgentOptions(cmd, &options)
	a.takePersonKey(cmd)
	return cmd
}

// takeAgentOptions gives cmd the flags that choose a new chat's agent.
func (a *app) takeAgentOptions(cmd *cobra.Command, options *protocol.NewOptions) {
	flags := cmd.Flags()
	flags.StringVar(&options.Harness, "harness", "", "the `AGENT`: claude, codex, gemini, opencode, or one from config.json")
	flags.StringVar(&options.Model, "model", "", "the agent's `MODEL`")
	flags.StringVar((*string)(&options.Policy), "policy", "", "permission `POLICY`: "+strings.Join(policies, ", "))
	cobra.CheckErr(errors.Join( // only if a flag above is misspelt
		cmd.RegisterFlagCompletionFunc("harness", a.completeHarnesses),
		cmd.RegisterFlagCompletionFunc("policy", cobra.FixedCompletions(policies, cobra.ShellCompDirectiveNoFileComp)),
	))
}

func (a *app) newChat(ctx context.Context, cwd string, options protocol.NewOptions, words []string) (err error) {
	var prompt string
	if len(words) > 0 {
		if prompt, err = a.promptText(ctx, words); err != nil {
			return err
		}
	}
	if cwd, err = filepath.Abs(cwd); err != nil {
		return err
	}
	c, err := a.daemon(ctx)
	if err != nil {
		return err
	}
	defer c.Close()

	chat, err := c.NewChat(ctx, cwd, options)
	if err != nil {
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
	return a.started(chat)
}

// started reports a new chat: its name is the data, so that a script can use it.
func (a *app) started(chat protocol.Summary) error {
	return a.result(chat, func() {
		a.printf("%s", chat.Name)
		if isTerminal(a.stderr) {
			a.sayf("Started %s in %s. Join it with `baton attach %s`.", chat.Harness, shortPath(chat.Cwd), chat.Name)
		}
	})
}
