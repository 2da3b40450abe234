package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"baton/cmd/baton/internal/fleet"
	"baton/daemon/protocol"
)

func newPolicyCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "policy CHAT POLICY",
		Short: "Set what a chat's agent may do without asking",
		Long: "Set which permission requests are answered without you. From narrow to wide:\n" +
			strings.Join(protocol.Policies, ", ") + ".",
		Example:           `  baton policy docs approve-edits`,
		ValidArgsFunction: eachArg(a.fromDaemon(chatNames), oneOf(protocol.Policies...)),
		RunE: a.withChat(func(ctx context.Context, d fleet.Daemon, args []string) error {
			chat, err := protocol.SetPolicy.Call(ctx, d, protocol.PolicyParams{SessionID: args[0], Policy: protocol.Policy(args[1])})
			if err != nil {
				return err
			}
			return a.result(chat, func() { a.sayf("The policy of %s is now %s.", d.Key(chat.Name), args[1]) })
		}),
	}
}
