package main

import (
	"context"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/link"
)

func newLinkCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "link",
		Short: "Run this machine's end of the relay in the foreground",
		Long: `Run the link, which keeps this machine connected to its relay so that chats can
leave and arrive. Other commands start it in the background when they need it.`,
		Example: `  baton link`,
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := client.FindHome()
			if err != nil {
				return err
			}
			// The daemon would take such a link for the agent, and so the person behind it too.
			if err := refuseAgent(cmd.Context(), home, "start the link"); err != nil {
				return err
			}
			return link.Run(cmd.Context(), link.Options{Home: home, Version: version(), Log: a.logger()})
		},
	}
}

// link connects to this machine's link, and starts it if need be.
func (a *app) link(ctx context.Context) (*link.Client, error) {
	f, err := a.fleet()
	if err != nil {
		return nil, err
	}
	return f.Link(ctx)
}

// withLink makes a RunE of a function that needs this machine's link.
func (a *app) withLink(work func(ctx context.Context, l *link.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		l, err := a.link(cmd.Context())
		if err != nil {
			return err
		}
		defer l.Close()
		defer a.announce(cmd.Context(), l)
		return work(cmd.Context(), l, args)
	}
}

// announce tells the person of changes to the account that they have not seen.
func (a *app) announce(ctx context.Context, l *link.Client) {
	news, _ := l.News(ctx) // what is not shown now is shown by the next command
	for _, change := range news {
		a.sayf("Account change: %s.", change)
	}
}
