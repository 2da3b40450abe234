package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"baton/cmd/internal/demo"
)

func newDemoCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "demo",
		Short: "Watch a chat move between two machines, all in a scratch folder",
		Long: `Start a relay and two machines as real processes in a scratch folder, and move a
chat between them. It uses a built-in agent, needs no account or network, and
leaves nothing behind. On a terminal, it then offers to keep running with the
relay's dashboard.`,
		Example: `  baton demo`,
		RunE:    func(cmd *cobra.Command, _ []string) error { return runDemo(cmd.Context(), a.voice) },
	}
}

func runDemo(ctx context.Context, v voice) (err error) {
	baton, err := os.Executable()
	if err != nil {
		return err
	}
	say := v.printf
	if v.json {
		say = v.sayf
	}
	d, err := demo.Start(ctx, baton, say)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	report, err := d.Play(ctx)
	if err != nil {
		return err
	}
	if v.json || !isTerminal(v.stdin) || !isTerminal(v.stdout) {
		return v.result(report, func() {})
	}
	v.promptf("\nKeep it running, and watch it on the relay's dashboard? [y/N] ")
	if !v.saysYes(ctx) {
		return nil
	}
	return d.Linger(ctx)
}
