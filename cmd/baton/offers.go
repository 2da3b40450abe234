package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/offer"
	"baton/client/terminal"
)

func newOffersCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "offers",
		Short: "List the parallel chats that agents have offered",
		Long: `List the parallel chats that agents have offered, each with its whole prompt.
Agents get the tool for this if the daemon starts with ACPMUX_OFFER_TOOLS=1.`,
		Example: "  baton offers",
		Args:    takes(),
		RunE: a.withDaemon(func(ctx context.Context, c *client.Client, _ []string) error {
			offers, err := offer.List(ctx, c)
			if err != nil {
				return err
			}
			return a.result(offers, func() {
				for _, o := range offers {
					a.printf("%s  %s (from %s)", terminal.OneLine(offer.ShortID(o.OfferID)), terminal.OneLine(o.Title), o.Chat)
					a.printf("    %s\n", strings.ReplaceAll(offer.Describe(o.Proposal), "\n", "\n    "))
				}
				if len(offers) == 0 {
					a.sayf("No offer is open.")
				} else {
					a.sayf("Answer with `baton accept OFFER` or `baton dismiss OFFER`.")
				}
			})
		}),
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
