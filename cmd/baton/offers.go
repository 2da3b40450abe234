package main

import (
	"context"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"baton/client/move"
	"baton/daemon/protocol"

	"baton/client"
	"baton/client/link"
	"baton/client/offer"
	"baton/cmd/baton/internal/fleet"
	"baton/cmd/baton/internal/terminal"
)

func newOffersCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "offers [CHAT]",
		Short: "List the parallel chats that agents have offered",
		Long: `List the parallel chats that agents have offered, on all machines or by one chat,
each with its whole prompt. Agents get the tool for this if config.json has
"offers": true.`,
		Example: "  baton offers\n  baton offers cloud:fix",
		RunE: a.withHome(func(ctx context.Context, args []string) error {
			if len(args) == 0 {
				return survey(ctx, a, false, func(ctx context.Context, d fleet.Daemon) ([]offer.Open, error) {
					offers, err := offer.List(ctx, d.Client)
					return offersOn(d, offers), err
				}, func(offers []offer.Open, _ []fleet.Absence) error { return listOffers(a.voice, offers) })
			}
			return a.useChat(ctx, args[0], func(d fleet.Daemon, name string) error {
				chat, err := d.Chat(ctx, name)
				if err != nil {
					return err
				}
				return listOffers(a.voice, offersOn(d, offer.Of(chat)))
			})
		}),
	}
}

func offersOn(d fleet.Daemon, offers []offer.Open) []offer.Open {
	for i := range offers {
		offers[i].Machine = d.Machine
	}
	return offers
}

func listOffers(v voice, offers []offer.Open) error {
	if v.json {
		return v.printJSON(offers)
	}
	for _, o := range offers {
		v.printf("%s  %s (from %s)",
			terminal.OneLine(link.JoinChat(o.Machine, client.ShortID(o.OfferID))), terminal.OneLine(o.Title), terminal.OneLine(o.Chat))
		v.printf("    %s\n", strings.ReplaceAll(offer.Describe(o.Proposal), "\n", "\n    "))
	}
	if len(offers) == 0 {
		v.sayf("No offer is open.")
	} else {
		v.sayf("Answer with `baton accept OFFER` or `baton dismiss OFFER`.")
	}
	return nil
}

func newAcceptCommand(a *app) *cobra.Command {
	var on string
	cmd := &cobra.Command{
		Use:   "accept OFFER",
		Short: "Start a chat that an agent offered",
		Long: `Start a chat that an agent offered, send it the offer's prompt, and print its
name. If the offer asks for a git worktree, the chat gets one, on a new branch.
OFFER is an id from "baton offers", or a unique prefix of one.`,
		Example: "  baton accept 3fa9\n  baton accept desktop:3fa9 --on cloud",
		RunE: a.withOffer(func(ctx context.Context, d fleet.Daemon, o offer.Open) error {
			if on != "" {
				return orderMove(ctx, a, true, func(l *link.Client) (move.Report, error) { return a.fleet.AcceptOn(ctx, l, d, o, on) })
			}
			child, err := a.fleet.Accept(ctx, d, o)
			if err != nil {
				return err
			}
			return tellStarted(a.voice, child, d.Machine)
		}),
	}
	a.takeMachine(cmd, &on, "on", "move the new chat, with its folder, to `MACHINE` before it runs")
	return cmd
}

func newDismissCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "dismiss OFFER",
		Short:   "Turn down a chat that an agent offered",
		Example: "  baton dismiss 3fa9",
		RunE: a.withOffer(func(ctx context.Context, d fleet.Daemon, o offer.Open) error {
			if err := offer.Dismiss(ctx, d.Client, o); err != nil {
				return err
			}
			return a.result(protocol.OfferDecision{OfferID: o.OfferID, Outcome: protocol.OfferDismissed}, func() {
				a.sayf("Dismissed %q.", o.Title)
			})
		}),
	}
}

// withOffer finds the open offer that the first argument names.
func (a *app) withOffer(work func(context.Context, fleet.Daemon, offer.Open) error) runE {
	return a.withChat(func(ctx context.Context, d fleet.Daemon, args []string) error {
		if strings.TrimSpace(args[0]) == "" {
			return usagef("OFFER is empty")
		}
		offers, err := offer.List(ctx, d.Client)
		if err != nil {
			return err
		}
		o, err := offer.Pick(offers, args[0])
		if err != nil {
			return withHint(err, "`baton offers` lists them")
		}
		return work(ctx, d, o)
	})
}

func newOfferMCPCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "offer-mcp",
		Short: "Serve an agent the offer_session tool, over MCP on stdio",
		Long: `Serve an agent the offer_session tool, over MCP on stdio. With "offers": true
in config.json, each agent runs this by itself.`,
		Example: "  " + offer.EnvSession + "=CHAT_ID baton offer-mcp",
		RunE: a.withHome(func(ctx context.Context, _ []string) error {
			chat := os.Getenv(offer.EnvSession)
			if chat == "" {
				return usagef("%s must hold the id of the chat that makes the offers", offer.EnvSession)
			}
			return offer.NewServer(a.fleet.Home.Daemon.Socket, chat, a.fleet.Options).Run(ctx, &mcp.StdioTransport{})
		}),
	}
}
