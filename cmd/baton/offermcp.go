package main

import (
	"context"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"baton/client/offer"
)

func newOfferMCPCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "offer-mcp",
		Short: "Serve an agent the offer_session tool, over MCP on stdio",
		Long: `Serve an agent the offer_session tool, over MCP on stdio. A daemon that starts
with ACPMUX_OFFER_TOOLS=1 has each agent run this by itself.`,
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
