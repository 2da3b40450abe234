package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/client/trust"
)

func newCodesCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "codes",
		Short: "List this account's standing codes",
		Long: `List the codes from "baton invite --cloud --reusable" and "baton invite --recovery"
that still work. A code's id is its first five characters.`,
		Example: `  baton codes`,
		RunE: a.withLink(func(ctx context.Context, l *link.Client, _ []string) error {
			codes, err := l.Codes(ctx)
			if err != nil {
				return err
			}
			return list(a.voice, codes, "This account has no standing code.", []string{"ID", "KIND", "MADE", "BY", "MACHINES"},
				func(c link.Code) []string {
					return []string{c.ID, c.Kind, time.UnixMilli(c.MadeAt).Format(time.DateOnly), c.MadeBy, strings.Join(c.Machines, ", ")}
				})
		}),
	}
	cmd.AddCommand(&cobra.Command{
		Use:               "revoke ID",
		Short:             "End a standing code",
		Long:              `End a standing code. The machines that it added stay in the account.`,
		Example:           `  baton codes revoke 7K2QF`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: a.withLink(func(ctx context.Context, l *link.Client, args []string) error {
			code, err := l.Revoke(ctx, args[0])
			if err != nil {
				return err
			}
			return a.result(code, func() {
				a.printf("Revoked the %s code %s.", code.Kind, code.ID)
				if len(code.Machines) > 0 {
					a.sayf("What it added is still in the account: %s. See `baton machines remove`.", strings.Join(code.Machines, ", "))
				}
			})
		}),
	})
	return cmd
}

// suggestRecovery speaks up if the account has no recovery code.
func suggestRecovery(ctx context.Context, v voice, l *link.Client) {
	if codes, err := l.Codes(ctx); err == nil && !slices.ContainsFunc(codes, func(c link.Code) bool { return c.Role == trust.Personal }) {
		v.sayf("Run `baton invite --recovery` for a code that gets you back into this account if you lose this machine.")
	}
}
