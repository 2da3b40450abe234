package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/offer"
	"baton/client/trust"
	"baton/cmd/baton/internal/terminal"
	"baton/daemon/protocol"
)

// completionTime bounds how long a shell waits after Tab.
const completionTime = 3 * time.Second

// eachArg completes a command's arguments in turn, and none after those.
func eachArg(complete ...cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) >= len(complete) {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete[len(args)](cmd, args, prefix)
	}
}

func oneOf(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// fromDaemon completes with the words that list finds in the daemon. A completion
// has nowhere to show an error, so after one it offers nothing.
func (a *app) fromDaemon(list func(context.Context, *client.Client, func(word, about string))) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, prefix string) (words []cobra.Completion, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTime)
		defer cancel()
		if a.findHome() != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		if d, err := a.fleet.Reach(ctx, ""); err == nil {
			defer d.Close()
			list(ctx, d.Client, func(word, about string) {
				if strings.HasPrefix(word, prefix) {
					words = append(words, cobra.CompletionWithDesc(terminal.OneLine(word), terminal.OneLine(about)))
				}
			})
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}

func chatNames(ctx context.Context, c *client.Client, add func(word, about string)) {
	chats, _ := c.Chats(ctx)
	for _, chat := range chats {
		add(chat.Name, terminal.State(chat))
	}
}

func offerIDs(ctx context.Context, c *client.Client, add func(word, about string)) {
	offers, _ := offer.List(ctx, c)
	for _, o := range offers {
		add(client.ShortID(o.OfferID), o.Title)
	}
}

func harnessNames(ctx context.Context, c *client.Client, add func(word, about string)) {
	status, _ := protocol.Status.Call(ctx, c, protocol.Empty{})
	for _, name := range status.Harnesses {
		add(name, "")
	}
}

func adoptableIDs(ctx context.Context, c *client.Client, add func(word, about string)) {
	chats, _ := adoptableHere(ctx, c)
	for _, chat := range chats {
		add(chat.ID, chat.Title)
	}
}

// completePlaces offers the machines, and the words that stand for one.
func (a *app) completePlaces(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	names, directive := a.completeMachines(cmd, args, prefix)
	return append(names, cobra.CompletionWithDesc(trust.AnyCloud, "the least busy cloud machine"), trust.Here), directive
}

func (a *app) completeMachines(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if a.findHome() != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	if l, err := a.fleet.Link(cmd.Context()); err == nil {
		defer l.Close()
		machines, _ := l.Machines(cmd.Context())
		for _, m := range machines {
			names = append(names, cobra.CompletionWithDesc(m.Name, presence(m)))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
