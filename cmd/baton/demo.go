package main

import (
	"bufio"
	"context"
	"errors"
	"os"
	"strings"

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
		Args:    takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.demo(cmd.Context()) },
	}
}

func (a *app) demo(ctx context.Context) (err error) {
	baton, err := os.Executable()
	if err != nil {
		return err
	}
	say := a.printf
	if a.json {
		say = a.sayf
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
	if a.json || !isTerminal(a.stdin) || !isTerminal(a.stdout) {
		return a.result(report, func() {})
	}
	a.promptf("\nKeep it running, and watch it on the relay's dashboard? [y/N] ")
	if !a.saysYes(ctx) {
		return nil
	}
	return d.Linger(ctx)
}

// saysYes reads an answer. Ctrl-C and Ctrl-D say no.
func (a *app) saysYes(ctx context.Context) bool {
	line, _ := interruptible(ctx, func() (string, error) { return bufio.NewReader(a.stdin).ReadString('\n') })
	word := strings.ToLower(strings.TrimSpace(line))
	return word == "y" || word == "yes"
}
