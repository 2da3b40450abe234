package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"baton/cmd/baton/internal/doctor"
	"baton/cmd/baton/internal/terminal"
)

func newDoctorCommand(a *app) *cobra.Command {
	var notify bool
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what is wrong with this machine, and how to fix it",
		Long: `Check the daemon, the agents, git, the relay, the clock, notices and the disk. Each
agent is started once and sent no prompt. The exit code is 1 if there is a problem.`,
		Example: `  baton doctor
  baton doctor --notify`,
		RunE: a.withHome(func(ctx context.Context, _ []string) error {
			checks := doctor.Examine(ctx, a.fleet, notify)
			err := a.result(checks, func() {
				for _, c := range checks {
					a.printf("%-8s %s: %s", c.Verdict, c.Name, terminal.OneLine(c.Detail))
					if c.Fix != "" {
						a.printf("%-8s fix: %s", "", c.Fix)
					}
				}
			})
			if slices.ContainsFunc(checks, func(c doctor.Check) bool { return c.Verdict == doctor.Problem }) {
				return errors.Join(err, errors.New("this machine has a problem"))
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&notify, "notify", false, "also send a notice, to see that it arrives")
	return cmd
}
