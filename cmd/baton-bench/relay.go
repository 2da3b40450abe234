package main

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"baton/client/relayproto"
	"baton/cmd/internal/rig"
	"baton/relay/operator"
	"baton/relay/relaytest"
)

// A relayBench is one run of `baton-bench relay`.
type relayBench struct {
	*bench
	out             io.Writer
	machines, moves int
	pages, runs     int
	cases           []string
}

func newRelayBench(b *bench) *cobra.Command {
	r := &relayBench{bench: b}
	names := []string{"idle", "burst", "stall", "cross"}
	parts := []func(context.Context) error{r.idle, r.burst, r.stall, r.cross}
	var chosen []string
	cmd := &cobra.Command{
		Use:   "relay",
		Short: "Measure a relay under many machines and moves",
		Long: `Measure a real relay process with its default limits.

  idle   memory for each idle machine, and the time to take all back after a restart
  burst  memory while many moves run at once, each in an account of its own
  stall  what a machine that stops reading does to the other moves of its account
  cross  a move between two nodes on a NATS cluster, against one within a node

The first three use light links that speak the real wire, and the last real ones.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := oneOf("--parts", names, chosen...); err != nil {
				return err
			}
			r.out, r.runs, r.pages = cmd.OutOrStdout(), max(r.runs, 1), max(r.pages, 1)
			for i, name := range names {
				if slices.Contains(chosen, name) {
					if err := parts[i](cmd.Context()); err != nil {
						return fmt.Errorf("%s: %w", name, err)
					}
				}
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&chosen, "parts", names, "the parts to run")
	flags.IntVar(&r.machines, "machines", 10_000, "idle machines")
	flags.IntVar(&r.moves, "moves", 200, "moves in the burst")
	flags.IntVar(&r.pages, "pages", 32, "pages of 240 KiB in a light link's move")
	flags.IntVar(&r.runs, "runs", 7, "rounds of stall, and runs of each case of cross")
	flags.StringSliceVar(&r.cases, "cases", []string{"small", "typical", "large"},
		"the chats of cross, as `baton-bench move` names them")
	return cmd
}

func (r *relayBench) startRelay(ctx context.Context, name string, flags ...string) (*rig.Rig, error) {
	return rig.Start(ctx, r.baton, filepath.Join(r.dir, name), flags...)
}

// openAccounts returns so many accounts, each of size light links.
func openAccounts(ctx context.Context, at *rig.Rig, count, size int) ([][]*relaytest.Puppet, error) {
	admin, err := operator.Local(at.RelayData())
	if err != nil {
		return nil, err
	}
	accounts := make([][]*relaytest.Puppet, count)
	return accounts, inParallel(count, func(i int) error {
		invitation, err := admin.Invite(ctx, "")
		if err == nil {
			accounts[i], err = relaytest.NewPuppets(size)
		}
		if err != nil {
			return err
		}
		return accounts[i][0].Open(ctx, relayproto.Relay{URL: at.URL}, invitation.Code)
	})
}

func inParallel(n int, f func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(16)
	for i := range n {
		group.Go(func() error { return f(i) })
	}
	return group.Wait()
}
