package main

import (
	"context"

	"github.com/spf13/cobra"

	"baton/relay"
)

func newRelayDashboardCommand(a *app) *cobra.Command {
	return withOperator(&cobra.Command{
		Use:   "dashboard",
		Short: "Print the link to this relay's live dashboard",
		Long: `Print the link to the dashboard. Whoever has it, and can reach the admin address,
sees the names of all machines and their moves, and can change nothing.`,
		Example: `  baton relay dashboard
  baton relay dashboard --data /var/lib/baton-relay`,
		Args: takes(),
	}, func(ctx context.Context, o relay.Operator, _ []string) error {
		url, err := o.Dashboard(ctx)
		if err != nil {
			return err
		}
		return a.result(struct {
			URL string `json:"url"`
		}{url}, func() { a.printf("%s", url) })
	})
}
