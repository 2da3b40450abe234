package main

import (
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/offer"
)

func newOfferMCPCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "offer-mcp",
		Short: "Serve an agent the offer_session tool, over MCP on stdio",
		Long: `Serve an agent the offer_session tool, over MCP on stdio. A daemon that starts
with ACPMUX_OFFER_TOOLS=1 has each agent run this by itself.`,
		Example: "  " + offer.EnvSession + "=CHAT_ID baton offer-mcp",
		Args:    takes(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			chat := os.Getenv(offer.EnvSession)
			if chat == "" {
				return usagef("%s must hold the id of the chat that makes the offers", offer.EnvSession)
			}
			home, err := client.FindHome()
			if err != nil {
				return err
			}
			return offer.NewServer(home.Daemon.Socket, chat, a.clientOptions()).Run(cmd.Context(), &mcp.StdioTransport{})
		},
	}
}
