package main

import (
	"context"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"baton/relay"
)

func newRelayAccountsCommand(a *app) *cobra.Command {
	cmd := withOperator(&cobra.Command{
		Use:     "accounts",
		Short:   "List the accounts on this relay",
		Example: `  baton relay accounts`,
		Args:    takes(),
	}, func(ctx context.Context, o relay.Operator, _ []string) error {
		accounts, err := o.Accounts(ctx)
		if err != nil {
			return err
		}
		return a.result(accounts, func() { showAccounts(a.voice, accounts) })
	})
	cmd.AddCommand(withOperator(&cobra.Command{
		Use:   "remove ID",
		Short: "Remove an account, with its moves and parked chats",
		Long: `Remove an account and disconnect its machines. Their chats stay on them. A chat
that was parked stays frozen on its source until the account joins a relay again,
or until "baton cancel --force".

Put -- before an ID that starts with a dash.`,
		Example: `  baton relay accounts remove Zk3v9QxA`,
		Args:    takes("ID"),
	}, func(ctx context.Context, o relay.Operator, args []string) error {
		removed, err := o.RemoveAccount(ctx, args[0])
		if err != nil {
			return err
		}
		return a.result(removed, func() {
			a.printf("Removed the account %s, with the machines %s.", shortAccount(removed), machineNames(removed))
		})
	}))
	return cmd
}

func showAccounts(v voice, accounts []relay.Account) {
	if len(accounts) == 0 {
		v.sayf("This relay has no account. Get a code that opens one with `baton relay invite`.")
		return
	}
	var rows [][]string
	for _, t := range accounts {
		rows = append(rows, []string{shortAccount(t), ago(t.Opened), strconv.Itoa(t.Moves), byteSize(t.ParkedBytes), machineNames(t)})
	}
	v.table([]string{"ID", "OPENED", "MOVES", "PARKED", "MACHINES"}, rows)
}

func shortAccount(t relay.Account) string { return t.ID[:min(len(t.ID), relay.ShortAccount)] }

func machineNames(t relay.Account) string {
	var names []string
	for _, m := range t.Machines {
		names = append(names, m.Name)
	}
	return strings.Join(names, ", ")
}
