package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/link"
	"baton/cmd/baton/internal/terminal"
	"baton/daemon/protocol"
)

func newGcCommand(a *app) *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "gc",
		Short: "Clear what Baton has left behind and nothing needs",
		Long: `Clear what Baton has left on this machine and nothing needs: the old copies of
chats that another personal machine has, the agents' set-aside memory, the
folders of ended moves, and worktrees, clones, branches and files whose work is
elsewhere. It never removes the only copy of anything, and says why it keeps
what it keeps.`,
		Example: "  baton gc --dry-run\n  baton gc",
		RunE: a.withDaemon(func(ctx context.Context, c *client.Client, _ []string) error {
			found, err := sweep(ctx, a, c, dryRun)
			if err != nil && len(found) == 0 {
				return err
			}
			return errors.Join(err, listLeftovers(a.voice, found, dryRun))
		}),
	}
	cmd.Flags().BoolVarP(&dryRun, "dry-run", "n", false, "only list")
	return cmd
}

// sweep returns what it has found so far, also with an error.
func sweep(ctx context.Context, a *app, c *client.Client, dryRun bool) ([]protocol.Leftover, error) {
	chats, err := c.Chats(ctx)
	if err != nil {
		return nil, err
	}
	holders, err := a.fleet.Holders(ctx, chats)
	if err != nil {
		return nil, err
	}
	found, err := protocol.Sweep.Call(ctx, c, protocol.SweepParams{DryRun: dryRun, Holders: holders})
	if err != nil {
		return nil, err
	}
	if link.Joined(a.fleet.Home) {
		err = a.useLink(ctx, func(l *link.Client) error {
			moves, err := l.Sweep(ctx, dryRun)
			found = append(found, moves...)
			return err
		})
	}
	if err != nil {
		return found, err
	}
	work, err := sweepWorkspaces(ctx, c, found, dryRun)
	return append(found, work...), err
}

// sweepWorkspaces spares the folder of every chat but the old copies that swept
// has as cleared: beside a copy that is kept, the work too may be all there is.
func sweepWorkspaces(ctx context.Context, c *client.Client, swept []protocol.Leftover, dryRun bool) (found []protocol.Leftover, _ error) {
	host, err := link.HostOf(ctx, c)
	if err != nil {
		return nil, err
	}
	chats, err := c.Chats(ctx)
	if err != nil {
		return nil, err
	}
	var inUse []string
	for _, chat := range chats {
		if chat.MovedTo == nil || !slices.ContainsFunc(swept, func(left protocol.Leftover) bool {
			return left.Kind == protocol.LeftoverChat && left.SessionID == chat.SessionID && left.Kept == ""
		}) {
			inUse = append(inUse, chat.Cwd)
		}
	}
	work, err := host.Sweep(ctx, inUse, dryRun)
	for _, left := range work {
		found = append(found, protocol.Leftover{Kind: left.Kind, Name: left.Name, Bytes: left.Bytes, Kept: left.Kept})
	}
	return found, err
}

func listLeftovers(v voice, found []protocol.Leftover, dryRun bool) error {
	verdict, summary := "cleared", "Cleared %s, and kept %s."
	if dryRun {
		verdict, summary = "to be cleared", "`baton gc` would clear %s, and keep %s."
	}
	var cleared, kept int64
	err := list(v, found, "Nothing is left behind.", []string{"KIND", "NAME", "SIZE", "STATE"}, func(left protocol.Leftover) []string {
		state, total := verdict, &cleared
		if left.Kept != "" {
			state, total = "kept", &kept
		}
		*total += left.Bytes
		return []string{left.Kind, shortPath(left.Name), byteSize(left.Bytes), state}
	})
	if v.json || len(found) == 0 {
		return err
	}
	for _, left := range found { // under the table, where a terminal does not cut them
		if left.Kept != "" {
			v.printf("Kept %s %s: %s.", left.Kind, terminal.OneLine(shortPath(left.Name)), terminal.OneLine(left.Kept))
		}
	}
	v.sayf(summary, byteSize(cleared), byteSize(kept))
	return err
}
