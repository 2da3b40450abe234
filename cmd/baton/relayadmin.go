package main

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"baton/relay"
)

// withOperator makes a subcommand of relay out of a function that needs the running relay.
func withOperator(cmd *cobra.Command, work func(ctx context.Context, o relay.Operator, args []string) error) *cobra.Command {
	var admin, data string
	cmd.Flags().StringVar(&admin, "admin", "", "the relay's admin `ADDR` (default: the one it last ran with)")
	defineDataFlag(cmd.Flags(), &data)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return readVariables(cmd.Flags()) }
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir, err := relayData(data)
		if err != nil {
			return err
		}
		operator, err := relay.OperatorOf(dir)
		if err != nil {
			return err
		}
		operator.Address = cmp.Or(admin, operator.Address)
		return work(cmd.Context(), operator, args)
	}
	return cmd
}

func newRelayInviteCommand(a *app) *cobra.Command {
	return withOperator(&cobra.Command{
		Use:     "invite",
		Short:   "Print a code that opens a new account on this relay",
		Example: `  baton relay invite | baton join http://127.0.0.1:7420`,
	}, func(ctx context.Context, o relay.Operator, _ []string) error {
		invitation, err := o.Invite(ctx)
		if err != nil {
			return err
		}
		return a.result(invitation, func() { showCode(a.voice, invitation.Code, invitation.URL, "a day") })
	})
}

func newRelayDashboardCommand(a *app) *cobra.Command {
	return withOperator(&cobra.Command{
		Use:   "dashboard",
		Short: "Print the link to this relay's live dashboard",
		Long: `Print the link to the dashboard. Whoever has it, and can reach the admin address,
sees the names of all machines and their moves, and can change nothing.`,
		Example: `  baton relay dashboard
  baton relay dashboard --data /var/lib/baton-relay`,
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

func newRelayAccountsCommand(a *app) *cobra.Command {
	cmd := withOperator(&cobra.Command{
		Use:     "accounts",
		Short:   "List the accounts on this relay",
		Example: `  baton relay accounts`,
	}, func(ctx context.Context, o relay.Operator, _ []string) error {
		accounts, err := o.Accounts(ctx)
		if err != nil {
			return err
		}
		return list(a.voice, accounts, "This relay has no account. Get a code that opens one with `baton relay invite`.",
			[]string{"ID", "OPENED", "MOVES", "PARKED", "MACHINES"}, func(t relay.Account) []string {
				return []string{t.ID[:relay.ShortAccount], ago(t.Opened), strconv.Itoa(t.Moves), byteSize(t.ParkedBytes), machineNames(t)}
			})
	})
	cmd.AddCommand(withOperator(&cobra.Command{
		Use:   "remove ID",
		Short: "Remove an account, with its moves and parked chats",
		Long: `Remove an account and disconnect its machines. Their chats stay on them. A chat
that was parked stays frozen on its source until the account joins a relay again,
or until "baton cancel --force".

Put -- before an ID that starts with a dash.`,
		Example: `  baton relay accounts remove Zk3v9QxA`,
	}, func(ctx context.Context, o relay.Operator, args []string) error {
		removed, err := o.RemoveAccount(ctx, args[0])
		if err != nil {
			return err
		}
		return a.result(removed, func() {
			a.printf("Removed the account %s, with the machines %s.", removed.ID[:relay.ShortAccount], machineNames(removed))
		})
	}))
	return cmd
}

func machineNames(t relay.Account) string {
	var names []string
	for _, m := range t.Machines {
		names = append(names, m.Name)
	}
	return strings.Join(names, ", ")
}
