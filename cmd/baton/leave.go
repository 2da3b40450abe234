package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"baton/client/link"
)

func newLeaveCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "leave",
		Short: "Take this machine out of its account, and keep its chats",
		Long: `Have this machine forget its account and its keys, so that it can join another.
It needs no relay. Its chats stay, and those on their way out are given back.

A personal machine also removes itself from the account, if it reaches the relay.`,
		Example: `  baton leave`,
		RunE: a.withLink(func(ctx context.Context, l *link.Client, _ []string) error {
			left, err := l.Leave(ctx)
			if err != nil {
				return err
			}
			return a.result(left, func() {
				a.printf("This machine has left its account. Its chats are still here.")
				switch {
				case left.Last:
					a.sayf("It was the last personal machine, so only a recovery code can open that account again.")
				case left.Listed:
					a.sayf("The account still lists it: run `baton machines remove %s` on a personal machine.", left.Name)
				case len(left.EndedCodes) > 0:
					a.sayf("The standing codes that it made have ended: %s.", strings.Join(left.EndedCodes, ", "))
				}
			})
		}),
	}
}
