package main

import (
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/client/trust"
)

func newInviteCommand(a *app) *cobra.Command {
	var cloud, reusable, recovery bool
	cmd := &cobra.Command{
		Use:   "invite",
		Short: "Print a code that adds another machine to this account",
		Long: `Print a code that adds one machine to this account. This machine must stay
online until the other has joined.

A standing code, made with --reusable or --recovery, needs no machine online. It
lasts until you revoke it, or remove the machine that made it. See "baton codes".`,
		Example: `  baton invite
  baton invite --cloud > code.txt
  baton invite --cloud --reusable > code.txt
  baton invite --recovery`,
		RunE: a.withLink(func(ctx context.Context, l *link.Client, _ []string) error {
			if reusable && !cloud {
				return usagef("only a code for cloud machines can be reusable: add --cloud, or see --recovery")
			}
			role, invite := trust.Personal, l.Invite
			if cloud {
				role = trust.Cloud
			}
			if reusable || recovery {
				invite = l.InviteStanding
			}
			invitation, err := invite(ctx, role)
			if err != nil {
				return err
			}
			return a.result(invitation, func() {
				if reusable || recovery {
					showStandingCode(a.voice, invitation)
				} else {
					showCode(a.voice, invitation.Code, invitation.URL, fmt.Sprintf("%.0f minutes", link.InviteTime.Minutes()))
				}
			})
		}),
	}
	cmd.Flags().BoolVar(&cloud, "cloud", false, "for a machine that only obeys orders, and cannot reach your others")
	cmd.Flags().BoolVar(&reusable, "reusable", false, "with --cloud: add any number of them, for a server that boots on an empty disk")
	cmd.Flags().BoolVar(&recovery, "recovery", false, "add one personal machine at any time, for the day that this one is lost")
	cmd.MarkFlagsMutuallyExclusive("recovery", "cloud")
	return cmd
}

func showStandingCode(v voice, i link.Invitation) {
	v.printf("%s", i.Code)
	if i.Role == trust.Cloud {
		v.sayf("Keep it as a secret of the server, and run `baton join %s` with it at each boot. Whoever has it can add a cloud machine, and get the chats that you send there.", i.URL)
	} else {
		v.sayf("Keep it away from this machine, with the URL %s: in a password manager, or on paper. It works once, with `baton join`. Whoever has it can take over the account.", i.URL)
	}
	id, _, _ := strings.Cut(i.Code, "-")
	v.sayf("It is not shown again. `baton codes revoke %s` ends it.%s", id, loopbackNote(i.URL))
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
