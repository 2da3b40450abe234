package main

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/offer"
	"baton/cmd/baton/internal/terminal"
	"baton/daemon/protocol"
)

// completionTime bounds how long a shell waits after Tab.
const completionTime = 3 * time.Second

// firstArg completes a command's first argument, and no other.
func firstArg(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, prefix)
	}
}

// complete offers the words that list finds in the daemon. A failure offers none.
func (a *app) complete(
	cmd *cobra.Command, prefix string, list func(context.Context, *client.Client, func(word, about string)),
) (words []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTime)
	defer cancel()
	if c, err := a.daemon(ctx); err == nil {
		defer c.Close()
		list(ctx, c, func(word, about string) {
			if strings.HasPrefix(word, prefix) {
				words = append(words, cobra.CompletionWithDesc(terminal.OneLine(word), terminal.OneLine(about)))
			}
		})
	}
	return words, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeChats(cmd *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.complete(cmd, prefix, func(ctx context.Context, c *client.Client, add func(word, about string)) {
		chats, _ := c.Chats(ctx)
		for _, chat := range chats {
			add(chat.Name, terminal.State(chat))
		}
	})
}

func (a *app) completeOffers(cmd *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.complete(cmd, prefix, func(ctx context.Context, c *client.Client, add func(word, about string)) {
		offers, _ := offer.List(ctx, c)
		for _, o := range offers {
			add(client.ShortID(o.OfferID), o.Title)
		}
	})
}

func (a *app) completeHarnesses(cmd *cobra.Command, _ []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return a.complete(cmd, prefix, func(ctx context.Context, c *client.Client, add func(word, about string)) {
		status, _ := protocol.Status.Call(ctx, c, protocol.Empty{})
		for _, name := range status.Harnesses {
			add(name, "")
		}
	})
}
