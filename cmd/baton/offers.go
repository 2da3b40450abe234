package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/link"
	"baton/client/offer"
	"baton/cmd/baton/internal/fleet"
	"baton/cmd/baton/internal/terminal"
)

// A listedOffer is an element of the JSON of the offers command.
type listedOffer struct {
	offer.Open
	Machine string `json:"machine,omitempty"`
}

func newOffersCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "offers [CHAT]",
		Short: "List the parallel chats that agents have offered",
		Long: `List the parallel chats that agents have offered, on all machines or by one chat,
each with its whole prompt. Agents get the tool for this if the daemon starts
with ACPMUX_OFFER_TOOLS=1.`,
		Example:           "  baton offers\n  baton offers cloud:fix",
		Args:              takes("[CHAT]"),
		ValidArgsFunction: firstArg(a.completeChats),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return survey(cmd.Context(), a, false, func(ctx context.Context, d fleet.Daemon) ([]listedOffer, error) {
					offers, err := offer.List(ctx, d.Client)
					return offersOn(d, offers), err
				}, nil, a.listOffers)
			}
			return a.withChat(func(ctx context.Context, d fleet.Daemon, args []string) error {
				chat, err := d.Chat(ctx, args[0])
				if err != nil {
					return err
				}
				offers := offersOn(d, offer.Of(chat))
				return a.result(offers, func() { a.listOffers(offers) })
			})(cmd, args)
		},
	}
}

func offersOn(d fleet.Daemon, offers []offer.Open) []listedOffer {
	listed := make([]listedOffer, len(offers))
	for i, o := range offers {
		listed[i] = listedOffer{o, d.Machine}
	}
	return listed
}

func (a *app) listOffers(offers []listedOffer) {
	for _, o := range offers {
		a.printf("%s  %s (from %s)",
			terminal.OneLine(link.JoinChat(o.Machine, client.ShortID(o.OfferID))), terminal.OneLine(o.Title), terminal.OneLine(o.Chat))
		a.printf("    %s\n", strings.ReplaceAll(offer.Describe(o.Proposal), "\n", "\n    "))
	}
	if len(offers) == 0 {
		a.sayf("No offer is open.")
	} else {
		a.sayf("Answer with `baton accept OFFER` or `baton dismiss OFFER`.")
	}
}

func findOffer(ctx context.Context, c *client.Client, id string) (offer.Open, error) {
	if strings.TrimSpace(id) == "" {
		return offer.Open{}, usagef("OFFER is empty")
	}
	offers, err := offer.List(ctx, c)
	if err != nil {
		return offer.Open{}, err
	}
	o, err := offer.Pick(offers, id)
	if err != nil {
		return o, withHint(err, "`baton offers` lists them")
	}
	return o, nil
}
