package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/client/link"
	"baton/client/move"
)

func newMovesCommand(a *app) *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use:   "moves",
		Short: "List this machine's moves of the last 30 days",
		Long: `List the moves that left this machine, arrived on it or were ordered from it.

With --watch, a terminal shows them live. Anything else gets a line for each
step of a move, and with --json that line is the move's object.`,
		Example: `  baton moves
  baton moves --watch`,
		RunE: a.withLink(func(ctx context.Context, l *link.Client, _ []string) error {
			if watch {
				return watchMoves(ctx, a, l)
			}
			reports, err := l.Moves(ctx)
			if err != nil {
				return err
			}
			return listMoves(a.voice, reports, moveDetail)
		}),
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep showing them as they change")
	return cmd
}

func listMoves(v voice, reports []move.Report, detail func(move.Report) string) error {
	return list(v, reports, "No moves yet. Start one with `baton move CHAT --to MACHINE`.",
		[]string{"MOVE", "CHAT", "FROM", "TO", "STATE", "STARTED", "DETAIL"}, func(r move.Report) []string {
			return []string{client.ShortID(r.MoveID), r.Name, r.From, r.To, string(r.State), ago(time.UnixMilli(r.StartedAt)), detail(r)}
		})
}

func moveDetail(r move.Report) string {
	switch r.State {
	case move.Landed:
		return fmt.Sprintf("in %s, after %s", r.Cwd, millis(r.TotalMs))
	case move.GivenBack:
		return r.Error
	}
	return progressText(r.To, r.Progress, r.Waiting)
}
