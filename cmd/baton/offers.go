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
		Example: "  baton offers\n  baton offers cloud:fix",
		RunE: a.withHome(func(ctx context.Context, args []string) error {
			if len(args) == 0 {
				return survey(ctx, a, false, func(ctx context.Context, d fleet.Daemon) ([]listedOffer, error) {
					offers, err := offer.List(ctx, d.Client)
					return offersOn(d, offers), err
				}, nil, listOffers)
			}
			machine, name := link.SplitChat(args[0])
			return a.useDaemon(ctx, machine, func(d fleet.Daemon) error {
				chat, err := d.Chat(ctx, name)
				if err != nil {
					return err
				}
				offers := offersOn(d, offer.Of(chat))
				return a.result(offers, func() { listOffers(a.voice, offers) })
			})
		}),
	}
}

func offersOn(d fleet.Daemon, offers []offer.Open) []listedOffer {
	listed := make([]listedOffer, len(offers))
	for i, o := range offers {
		listed[i] = listedOffer{o, d.Machine}
	}
	return listed
}

func listOffers(v voice, offers []listedOffer) {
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
