package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/client/move"
)

func newMovesCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "moves",
		Short:   "List this machine's moves of the last 30 days",
		Example: `  baton moves`,
		Args:    takes(),
		RunE: a.withLink(func(ctx context.Context, l *link.Client, _ []string) error {
			reports, err := l.Moves(ctx)
			if err != nil {
				return err
			}
			return a.result(reports, func() { a.listMoves(reports) })
		}),
	}
}

func (a *app) listMoves(reports []move.Report) {
	if len(reports) == 0 {
		a.sayf("No moves yet. Start one with `baton move CHAT --to MACHINE`.")
		return
	}
	var rows [][]string
	for _, r := range reports {
		rows = append(rows, []string{move.ShortID(r.MoveID), r.Name, r.From, r.To, string(r.State), ago(time.UnixMilli(r.StartedAt)), moveDetail(r)})
	}
	a.table([]string{"MOVE", "CHAT", "FROM", "TO", "STATE", "STARTED", "DETAIL"}, rows)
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
