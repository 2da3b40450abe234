package main

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/relay"
)

func newRelayCommand(a *app) *cobra.Command {
	var f relayFlags
	cmd := &cobra.Command{
		Use:   "relay",
		Short: "Run a relay, which carries chats between machines and cannot read them",
		Long: `Run a relay. It needs no other server, and is closed: only a code from
"baton relay invite" opens an account on it.

Every flag has a variable: --public-url is BATON_PUBLIC_URL, and so on.`,
		Example: `  baton relay
  baton relay --public-url https://relay.example.com --data /var/lib/baton`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := readVariables(cmd.Flags()); err != nil {
				return err
			}
			if err := f.Check(); err != nil {
				return withExit(exitUsage, err)
			}
			if f.Log, err = f.logger(a.stderr, a.json); err != nil {
				return err
			}
			return runRelay(cmd.Context(), a.voice, f.Options)
		},
	}
	f.define(cmd.Flags())
	cmd.AddCommand(newRelayInviteCommand(a), newRelayDashboardCommand(a), newRelayAccountsCommand(a))
	return cmd
}

func relayData(flag string) (string, error) {
	if flag != "" {
		return filepath.Abs(flag)
	}
	home, err := client.FindHome()
	return filepath.Join(home.Dir, "relay"), err
}

func runRelay(ctx context.Context, v voice, o relay.Options) (err error) {
	if o.Data, err = relayData(o.Data); err != nil {
		return err
	}
	o.Version = version()
	r, err := relay.Open(ctx, o)
	if err != nil {
		return err
	}
	addresses := struct {
		URL    string `json:"url"`
		Listen string `json:"listen"`
		Admin  string `json:"admin"`
	}{r.URL(), r.Address(), r.AdminAddress()}
	if err := v.result(addresses, func() { sayHowToJoin(ctx, v, r) }); err != nil {
		o.Log.Warn("cannot print the relay's addresses", "error", err)
	}
	return r.Serve(ctx)
}

// sayHowToJoin greets the operator of a new relay. A code goes only to a terminal, never into a log.
func sayHowToJoin(ctx context.Context, v voice, r *relay.Relay) {
	if unused, err := r.Unused(ctx); err != nil || !unused {
		return
	}
	if isTerminal(v.stdout) {
		if code, err := r.NewCode(ctx); err == nil {
			v.printf("This relay has no account yet. On your first machine, run\n\n  baton join %s\n\nand type this code: %s\n%s",
				r.URL(), code.Text(), loopbackNote(r.URL()))
			return
		}
	}
	v.printf("This relay has no account yet. Get a code with `baton relay invite`, and run `baton join %s` with it.", r.URL())
}

// withOperator makes a subcommand of relay out of a function that needs the running relay.
func withOperator(cmd *cobra.Command, work func(ctx context.Context, o relay.Operator, args []string) error) *cobra.Command {
	var admin, data string
	cmd.Flags().StringVar(&admin, "admin", "", "the relay's admin `ADDR` (default: the one it last ran with)")
	defineDataFlag(cmd.Flags(), &data)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := readVariables(cmd.Flags()); err != nil {
			return err
		}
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
		Args:    takes(),
	}, func(ctx context.Context, o relay.Operator, _ []string) error {
		invitation, err := o.Invite(ctx)
		if err != nil {
			return err
		}
		return a.result(invitation, func() { showCode(a.voice, invitation.Code, invitation.URL, "a day") })
	})
}
