package main

import (
	"context"

	"github.com/spf13/cobra"

	"baton/client/offer"
	"baton/cmd/baton/internal/fleet"
	"baton/daemon/protocol"
)

func newDismissCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "dismiss OFFER",
		Short:   "Turn down a chat that an agent offered",
		Example: "  baton dismiss 3fa9",
		RunE: a.withChat(func(ctx context.Context, c fleet.Daemon, args []string) error {
			o, err := findOffer(ctx, c.Client, args[0])
			if err != nil {
				return err
			}
			if err := offer.Dismiss(ctx, c.Client, o); err != nil {
				return err
			}
			return a.result(protocol.OfferDecision{OfferID: o.OfferID, Outcome: protocol.OfferDismissed}, func() {
				a.sayf("Dismissed %q.", o.Title)
			})
		}),
	}
	a.takePersonKey(cmd)
	return cmd
}
