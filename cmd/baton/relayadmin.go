package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"baton/relay/operator"
)

// operatorFlags say which relay a subcommand of relay is for.
type operatorFlags struct{ admin, tokenFile, data string }

func (f *operatorFlags) define(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.admin, "admin", "", "the relay's admin `ADDR`, or its URL (default: the one it last ran with)")
	cmd.Flags().StringVar(&f.tokenFile, "admin-token-file", "", "a `FILE` with the admin token (default: the token in --data)")
	defineDataFlag(cmd.Flags(), &f.data)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error { return readVariables(cmd.Flags()) }
}

// client takes from the data folder what the flags do not say.
func (f *operatorFlags) client() (c operator.Client, err error) {
	if f.admin == "" || f.tokenFile == "" {
		dir, err := relayData(f.data)
		if err == nil {
			c, err = operator.Local(dir)
		}
		if err != nil && (f.tokenFile == "" || !errors.Is(err, operator.ErrNeverRan)) {
			return c, err
		}
	}
	c.Address = cmp.Or(f.admin, c.Address, defaultAdmin)
	if f.tokenFile != "" {
		c.Token, err = operator.ReadToken(f.tokenFile)
	}
	return c, err
}

// withOperator makes a subcommand of relay out of a function that needs the running relay.
func withOperator(cmd *cobra.Command, work func(ctx context.Context, o operator.Client, args []string) error) *cobra.Command {
	var f operatorFlags
	f.define(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		o, err := f.client()
		if err != nil {
			return err
		}
		return work(cmd.Context(), o, args)
	}
	return cmd
}

func newRelayInviteCommand(a *app) *cobra.Command {
	var label string
	cmd := withOperator(&cobra.Command{
		Use:   "invite",
		Short: "Print a code that opens a new account on this relay",
		Example: `  baton relay invite --label "Support desk"
  baton relay invite | baton join http://127.0.0.1:7420`,
	}, func(ctx context.Context, o operator.Client, _ []string) error {
		invitation, err := o.Invite(ctx, label)
		if err != nil {
			return err
		}
		return a.result(invitation, func() { showCode(a.voice, invitation.Code, invitation.URL, "a day") })
	})
	cmd.Flags().StringVar(&label, "label", "", "say in this `TEXT` whose the account is")
	return cmd
}

func newRelayCodesCommand(a *app) *cobra.Command {
	cmd := withOperator(&cobra.Command{
		Use:     "codes",
		Short:   "List the codes that can still open an account",
		Example: `  baton relay codes`,
	}, func(ctx context.Context, o operator.Client, _ []string) error {
		codes, err := o.Codes(ctx)
		if err != nil {
			return err
		}
		return list(a.voice, codes, "No code waits to be used. Make one with `baton relay invite`.",
			[]string{"ID", "EXPIRES", "LABEL"}, func(c operator.Code) []string {
				return []string{c.ID, c.Expires.Local().Format("Jan 2 15:04"), c.Label}
			})
	})
	cmd.AddCommand(withOperator(&cobra.Command{
		Use:     "revoke ID",
		Short:   "Void a code that has not been used",
		Example: `  baton relay codes revoke 7KQ2M`,
	}, func(ctx context.Context, o operator.Client, args []string) error {
		code, err := o.RevokeCode(ctx, args[0])
		if err != nil {
			return err
		}
		return a.result(code, func() { a.printf("Revoked the code %s.", withLabel(code.ID, code.Label)) })
	}))
	return cmd
}

func newRelayDashboardCommand(a *app) *cobra.Command {
	return withOperator(&cobra.Command{
		Use:   "dashboard",
		Short: "Print the link to this relay's live dashboard",
		Long: `Print the link to the dashboard. Whoever has it, and can reach the admin address,
sees the names of all machines and their moves, and can change nothing.`,
		Example: `  baton relay dashboard
  baton relay dashboard --data /var/lib/baton-relay`,
	}, func(ctx context.Context, o operator.Client, _ []string) error {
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
	}, func(ctx context.Context, o operator.Client, _ []string) error {
		accounts, err := o.Accounts(ctx)
		if err != nil {
			return err
		}
		return listAccounts(a.voice, accounts, noAccountText)
	})
	cmd.AddCommand(withOperator(&cobra.Command{
		Use:     "label ID TEXT",
		Short:   "Say whose an account is",
		Example: `  baton relay accounts label Zk3v9QxA "Support desk"`,
	}, func(ctx context.Context, o operator.Client, args []string) error {
		account, err := o.LabelAccount(ctx, args[0], args[1])
		if err != nil {
			return err
		}
		return a.result(account, func() { a.printf("The account is now %s.", withLabel(account.ID, account.Label)) })
	}), withOperator(&cobra.Command{
		Use:   "remove ID",
		Short: "Remove an account for good, with its moves and parked chats",
		Long: `Remove an account and disconnect its machines. No code brings it back. Its chats
stay on its machines. One that was parked stays frozen on its source until the
account joins another relay, or until "baton cancel --force".`,
		Example: `  baton relay accounts remove Zk3v9QxA`,
	}, func(ctx context.Context, o operator.Client, args []string) error {
		removed, err := o.RemoveAccount(ctx, args[0])
		if err != nil {
			return err
		}
		return a.result(removed, func() {
			a.printf("Removed the account %s, with the machines %s.", withLabel(removed.ID, removed.Label), machineNames(removed))
		})
	}))
	return cmd
}

const noAccountText = "This relay has no account. Get a code that opens one with `baton relay invite`."

func listAccounts(v voice, accounts []operator.Account, none string) error {
	return list(v, accounts, none, []string{"ID", "LABEL", "OPENED", "MOVES", "PARKED", "MACHINES"}, func(t operator.Account) []string {
		return []string{
			operator.ShortID(t.ID), cmp.Or(t.Label, "-"), ago(t.Opened), strconv.Itoa(t.Moves), byteSize(t.ParkedBytes), machineNames(t),
		}
	})
}

func newRelayMachinesCommand(a *app) *cobra.Command {
	cmd := withOperator(&cobra.Command{
		Use:     "machines",
		Short:   "List the machines of all accounts, with their version and when they were last seen",
		Example: `  baton relay machines`,
	}, func(ctx context.Context, o operator.Client, _ []string) error {
		machines, err := o.Machines(ctx)
		if err != nil {
			return err
		}
		return list(a.voice, machines, noAccountText,
			[]string{"KEY", "NAME", "ROLE", "VERSION", "SEEN", "ACCOUNT"}, func(m operator.Machine) []string {
				return []string{operator.ShortID(m.Key), m.Name, string(m.Role), cmp.Or(m.Version, "-"), lastSeen(m), withLabel(m.Account, m.Label)}
			})
	})
	cmd.AddCommand(withOperator(&cobra.Command{
		Use:   "revoke KEY",
		Short: "Bar one machine from this relay for good",
		Long: `Disconnect a machine, and refuse it from now on, as well as the reusable code that
added it. The rest of its account goes on.
Only its owner can take it out of the account, with "baton machines remove".`,
		Example: `  baton relay machines revoke p0Yc7dLw`,
	}, func(ctx context.Context, o operator.Client, args []string) error {
		m, err := o.BarMachine(ctx, args[0])
		if err != nil {
			return err
		}
		return a.result(m, func() {
			a.printf("Barred %s of the account %s.", m.Name, withLabel(m.Account, m.Label))
			a.sayf("Its owner should also run `baton machines remove %s`, so that their other machines stop trusting it.", m.Name)
			if m.Code != "" {
				a.sayf("The reusable code that added it is barred too. Its owner should run `baton codes revoke %s`, and make a new one.", m.Code)
			}
		})
	}))
	return cmd
}

func lastSeen(m operator.Machine) string {
	seen := "-"
	if m.Online {
		seen = "online"
	} else if !m.LastSeen.IsZero() {
		seen = ago(m.LastSeen)
	}
	if m.Barred {
		return seen + ", barred"
	}
	return seen
}

func withLabel(id, label string) string {
	if label == "" {
		return operator.ShortID(id)
	}
	return fmt.Sprintf("%s (%s)", operator.ShortID(id), label)
}

func machineNames(t operator.Account) string {
	var names []string
	for _, m := range t.Machines {
		if m.Barred {
			m.Name += " (barred)"
		}
		names = append(names, m.Name)
	}
	return strings.Join(names, ", ")
}
