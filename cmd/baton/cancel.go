package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/client/move"
)

// answerTime is how long cancel waits for the target's word.
const answerTime = 5 * time.Second

func newCancelCommand(a *app) *cobra.Command {
	var p link.CancelParams
	cmd := &cobra.Command{
		Use:   "cancel MOVE",
		Short: "Stop a move and get its chat back",
		Long: `Stop a move. MOVE is the start of its id in "baton moves", or its chat's name.

Once the whole chat has left, only the target can say that it has not landed, so
the chat stays frozen until the target is online. --force does not wait: the chat
is usable here at once with its queue held, and the target may have it too.`,
		Example: `  baton cancel docs
  baton cancel 3f2a9c1e --force`,
		RunE: a.withLink(func(ctx context.Context, l *link.Client, args []string) error {
			p.Move = args[0]
			r, err := l.Cancel(ctx, p)
			if err != nil {
				return err
			}
			waiting, cancel := context.WithTimeout(ctx, answerTime)
			defer cancel()
			// If it has not ended, that is said below.
			r, _ = newFollower(a).follow(waiting, l, r, func(r move.Report) bool { return r.State.Ended() })
			return tellCancel(a.voice, r)
		}),
	}
	cmd.Flags().BoolVar(&p.Force, "force", false, "take the chat back without the target's word")
	return cmd
}

func tellCancel(v voice, r move.Report) error {
	err := v.result(r, func() {
		if r.State == move.GivenBack {
			v.printf("%s is back on %s.", r.Name, r.From)
			for _, note := range r.Notes {
				v.sayf("Note: %s", note)
			}
		}
	})
	switch {
	case err != nil:
		return err
	case r.State == move.Landed:
		return withHint(errors.New("too late: "+r.Name+" has landed on "+r.To), "bring it back with `baton move %s:%s --to here`",
			r.To, r.Name)
	case !r.State.Ended():
		return withExit(exitUndecided, errors.New(r.Name+" is still frozen, waiting for "+r.Waiting))
	case r.Reason == move.ReasonForced:
		v.sayf("%s may have the chat too, so its queue is held here. Check there before you run `baton queue %s resume`.", r.To, r.Name)
	}
	return nil
}
