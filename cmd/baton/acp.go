package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/cmd/baton/internal/editor"
	"baton/daemon/protocol"
)

func newACPCommand(a *app) *cobra.Command {
	var defaults protocol.NewOptions
	cmd := &cobra.Command{
		Use:   "acp",
		Short: "Be an editor's ACP agent, on stdio",
		Long: `Be an editor's ACP agent, on stdio. The editor's chats live in the daemon, so
they outlast the editor, show in "baton ls", and can be moved.`,
		Example: `  acpx --agent "baton acp --harness claude" exec "List the open TODOs"`,
		RunE: a.withDaemon(func(ctx context.Context, c *client.Client, _ []string) error {
			stdio := struct {
				io.Reader
				io.WriteCloser
			}{a.stdin, a.stdout}
			return editor.Serve(ctx, c, stdio, defaults)
		}),
	}
	a.takeAgentOptions(cmd, &defaults)
	return cmd
}
