package main

import (
	"context"
	"fmt"
	"net/netip"
	"net/url"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/client/trust"
)

func newInviteCommand(a *app) *cobra.Command {
	var cloud bool
	cmd := &cobra.Command{
		Use:   "invite",
		Short: "Print a code that adds another machine to this account",
		Long: `Print a code that adds one machine to this account. This machine must stay
online until the other has joined.`,
		Example: `  baton invite
  baton invite --cloud > code.txt`,
		RunE: a.withLink(func(ctx context.Context, l *link.Client, _ []string) error {
			role := trust.Personal
			if cloud {
				role = trust.Cloud
			}
			invitation, err := l.Invite(ctx, role)
			if err != nil {
				return err
			}
			return a.result(invitation, func() {
				showCode(a.voice, invitation.Code, invitation.URL, fmt.Sprintf("%.0f minutes", link.InviteTime.Minutes()))
			})
		}),
	}
	cmd.Flags().BoolVar(&cloud, "cloud", false, "for a machine that only obeys orders, and cannot reach your others")
	return cmd
}

// showCode prints the code alone as data, so that it can be piped to `baton join`.
func showCode(v voice, code, relay, lasts string) {
	v.printf("%s", code)
	v.sayf("On the machine to add, run `baton join %s` and type the code. It works once, within %s.%s",
		relay, lasts, loopbackNote(relay))
}

func loopbackNote(relay string) string {
	u, err := url.Parse(relay)
	if err != nil {
		return ""
	}
	if ip, _ := netip.ParseAddr(u.Hostname()); !ip.IsLoopback() && u.Hostname() != "localhost" {
		return ""
	}
	return "\nOn another computer, put the relay's name or address in place of " + u.Hostname() + "."
}
