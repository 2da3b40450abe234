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
			return list(a.voice, machines, "This account has no machine.", []string{"NAME", "ROLE", "STATUS"},
				func(m link.Machine) []string { return []string{m.Name, string(m.Role), presence(m)} })
		}),
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "remove NAME",
		Short: "Take a machine out of this account",
		Long: `Take a machine out of this account. Nothing that it signs counts from then on.
The standing codes that it made end too. The chats that are on it stay there.`,
		Example:           `  baton machines remove old-laptop`,
		ValidArgsFunction: eachArg(a.completeMachines),
		RunE: a.withLink(func(ctx context.Context, l *link.Client, args []string) error {
			gone, err := l.Remove(ctx, args[0])
			if err != nil {
				return err
			}
			return a.result(gone, func() { a.printf("Removed %s.", gone.Name) })
		}),
	}, &cobra.Command{
		Use:               "rename OLD NEW",
		Short:             "Give a machine another name",
		Example:           `  baton machines rename ip-10-0-3-7 builder`,
		ValidArgsFunction: eachArg(a.completeMachines),
		RunE: a.withLink(func(ctx context.Context, l *link.Client, args []string) error {
			renamed, err := l.Rename(ctx, args[0], args[1])
			if err != nil {
				return err
			}
			return a.result(renamed, func() { a.printf("Renamed %s to %s.", args[0], renamed.Name) })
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
