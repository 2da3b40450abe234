package main

import (
	"context"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/client/trust"
)

func newMachinesCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "machines",
		Short:   "List the machines of this account",
		Example: `  baton machines`,
		Args:    takes(),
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
		Args:              takes("NAME"),
		ValidArgsFunction: firstArg(a.completeMachines),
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

// takeMachine gives cmd a flag that names a machine.
func (a *app) takeMachine(cmd *cobra.Command, machine *string, flag, usage string) {
	cmd.Flags().StringVar(machine, flag, "", usage)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, a.completePlaces)) // only if it is there twice
}

// completePlaces offers the machines, and the words that stand for one.
func (a *app) completePlaces(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	names, directive := a.completeMachines(cmd, args, prefix)
	return append(names, cobra.CompletionWithDesc(trust.AnyCloud, "the least busy cloud machine"), trust.Here), directive
}

func (a *app) completeMachines(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if l, err := a.link(cmd.Context()); err == nil {
		defer l.Close()
		machines, _ := l.Machines(cmd.Context()) // a completion has nowhere to show an error
		for _, m := range machines {
			names = append(names, cobra.CompletionWithDesc(m.Name, presence(m)))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
