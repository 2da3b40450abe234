package main

import (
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
		PreRunE: func(cmd *cobra.Command, _ []string) error { return readVariables(cmd.Flags()) },
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := f.Check(); err != nil {
				return withExit(exitUsage, err)
			}
			if f.Log, err = f.logger(a.voice); err != nil {
				return err
			}
			return runRelay(cmd.Context(), a.voice, f.Options)
		},
	}
	f.define(cmd.Flags())
	cmd.AddCommand(
		newRelayInviteCommand(a), newRelayCodesCommand(a), newRelayAccountsCommand(a), newRelayMachinesCommand(a),
		newRelayDashboardCommand(a), newRelayBackupCommand(a), newRelayRestoreCommand(a),
	)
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
