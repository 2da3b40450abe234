package main

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/client/move"
	"baton/client/trust"
	"baton/daemon/protocol"
)

func newAwayCommand(a *app) *cobra.Command {
	p := link.OrderParams{Interrupt: true, Away: true}
	cmd := &cobra.Command{
		Use:   "away [--to MACHINE]",
		Short: "Send every chat that is at work to the cloud",
		Long: `Move every chat of this machine that is working, waiting or has a queue. Running
turns are cut, and go on there. The last line says whether the lid may close.
"baton back" brings the chats home.`,
		Example: `  baton away
  baton away --to desktop`,
		RunE: a.withLink(func(ctx context.Context, l *link.Client, _ []string) error {
			if p.To == "" {
				p.To = trust.AnyCloud
			}
			chats, err := pickHere(ctx, a, atWork)
			if err == nil && len(chats) > 0 {
				err = l.CheckTarget(ctx, p.To)
			}
			f, reports := newFollower(a), []move.Report{}
			if err == nil {
				a.announce(ctx, l) // now, and not after the last line
				reports, err = f.moveAll(ctx, l, chats, p, true)
			}
			if err == nil {
				err = f.tellAll(reports, true)
			}
			if err != nil {
				failed := explain(err)
				failed.error = fmt.Errorf("keep the lid open: %w", failed.error)
				return failed
			}
			say := a.printf
			if a.json {
				say = a.sayf
			}
			say("It is safe to close the lid: %s.", whereTheyAre(reports))
			return nil
		}),
	}
	a.takeMachine(cmd, &p.To, "to", "the `MACHINE` to move them to (default \"cloud\")")
	return cmd
}

// atWork reports whether a chat would come to a halt if this machine slept.
func atWork(chat protocol.Summary) bool {
	busy := chat.Status == protocol.StatusRunning || chat.Status == protocol.StatusWaiting || chat.Queued > 0 || chat.Setup != ""
	return busy && chat.MovedTo == nil
}

func whereTheyAre(reports []move.Report) string {
	if len(reports) == 0 {
		return "no chat is at work here"
	}
	chats := english.Plural(len(reports), "chat", "")
	if slices.ContainsFunc(reports, func(r move.Report) bool { return r.State == move.Parked }) {
		return chats + " will go on when " + reports[0].To + " is online"
	}
	return chats + " will go on, on " + reports[0].To
}

func newBackCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "back",
		Short: "Bring home the chats that away sent",
		Long: `Bring home every chat that "baton away" sent from this machine, from wherever it
is now. Running turns are cut. What comes from a cloud machine has its queue
held until you resume it.`,
		Example: "  baton back",
		RunE: a.withLink(func(ctx context.Context, l *link.Client, _ []string) error {
			f := newFollower(a)
			sent, err := f.sentAway(ctx, l)
			if err != nil {
				return err
			}
			chats, err := pickHere(ctx, a, func(chat protocol.Summary) bool { return hasLeft(chat) && sent[chat.SessionID].State == move.Landed })
			if err != nil {
				return err
			}
			reports, err := f.moveAll(ctx, l, chats, link.OrderParams{To: trust.Here, Interrupt: true}, true)
			if err != nil {
				return err
			}
			for _, r := range sent {
				if !r.State.Ended() {
					r.State = move.Moving // a parked chat is not where it was asked to be
					reports = append(reports, r)
				}
			}
			if len(reports) == 0 {
				a.sayf("No chat that `baton away` has sent is elsewhere.")
			}
			return f.tellAll(reports, true)
		}),
	}
}

// sentAway returns, by chat, the moves of `baton away` with which chats last left this machine.
// It sees through those that are still on their way, as after a night with the lid closed.
func (f *follower) sentAway(ctx context.Context, l *link.Client) (map[string]move.Report, error) {
	self, err := l.Status(ctx)
	if err != nil {
		return nil, err
	}
	moves, err := l.Moves(ctx)
	seen := map[string]bool{}
	moves = slices.DeleteFunc(moves, func(r move.Report) bool { // the newest is first
		if r.State == move.GivenBack || seen[r.SessionID] {
			return true
		}
		seen[r.SessionID] = r.Away || r.From == self.Name
		return !r.Away || r.To == self.Name
	})
	var settling sync.WaitGroup
	for i, r := range moves {
		settling.Go(func() { // one that does not end is reported as it stands
			moves[i], _ = f.follow(ctx, l, r, func(r move.Report) bool { return r.State.Ended() })
		})
	}
	settling.Wait()
	sent := map[string]move.Report{}
	for _, r := range moves {
		sent[r.SessionID] = r
	}
	return sent, err
}
