// Baton-bench measures and batters the real baton binary, on loopback only.
package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
)

// A bench is what every command is given.
type bench struct {
	baton    string // the program under test
	dir      string // a scratch folder, deleted at the end
	slowDisk bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "baton-bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	b := new(bench)
	root := &cobra.Command{
		Use: "baton-bench", Short: "Measure and batter the real baton binary",
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return b.prepare(cmd.Context()) },
	}
	root.PersistentFlags().StringVar(&b.baton, "baton", "", "the `PROGRAM` to run (default: built from the checkout)")
	root.PersistentFlags().BoolVar(&b.slowDisk, "slow-disk", false,
		"build baton with the tag slowdisk, which charges 15 ms for a full flush and 4 ms for a barrier")
	root.AddCommand(
		newFaultBench(b),
		newMoveBench(b),
		newWorkspaceBench(b),
		newPartyBench(b),
		newAgentBench(b),
		newWearBench(b),
		newTransferBench(b),
		newDaemonBench(b),
		newRelayBench(b),
	)
	defer func() { os.RemoveAll(b.dir) }()
	return root.ExecuteContext(ctx)
}

func (b *bench) prepare(ctx context.Context) (err error) {
	if b.dir, err = os.MkdirTemp("", "baton-bench-"); err != nil {
		return err
	}
	if b.baton != "" {
		b.baton, err = filepath.Abs(b.baton)
		return err
	}
	b.baton = filepath.Join(b.dir, "baton")
	build := []string{"build", "-o", b.baton}
	if b.slowDisk {
		build = append(build, "-tags", "slowdisk")
	}
	if out, err := exec.CommandContext(ctx, "go", append(build, "baton/cmd/baton")...).CombinedOutput(); err != nil {
		return fmt.Errorf("cannot build baton (%w): run this in the checkout, or pass --baton\n%s", err, out)
	}
	return nil
}
