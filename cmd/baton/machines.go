package main

import (
	"context"

	"github.com/spf13/cobra"

	"baton/client/link"
)

func newMachinesCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "machines",
		Short:   "List the machines of this account",
		Example: `  baton machines`,
		RunE: a.withLink(func(ctx context.Context, l *link.Client, _ []string) error {
			machines, err := l.Machines(ctx)
			if err != nil {
				return err
			}
			return a.result(machines, func() {
				var rows [][]string
				for _, m := range machines {
					rows = append(rows, []string{m.Name, string(m.Role), presence(m)})
				}
				a.table([]string{"NAME", "ROLE", "STATUS"}, rows)
			})
		}),
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "remove NAME",
		Short: "Take a machine out of this account",
		Long: `Take a machine out of this account. Nothing that it signs counts from then on.
The chats that are on it stay there.`,
		Example:           `  baton machines remove old-laptop`,
		ValidArgsFunction: eachArg(a.completeMachines),
		RunE: a.withLink(func(ctx context.Context, l *link.Client, args []string) error {
			gone, err := l.Remove(ctx, args[0])
			if err != nil {
				return err
			}
			return a.result(gone, func() { a.printf("Removed %s.", gone.Name) })
		}),
	})
	return cmd
}

func presence(m link.Machine) string {
	switch {
	case m.Here:
		return "this machine"
	case m.Online:
		return "online"
	}
	return "offline"
}
