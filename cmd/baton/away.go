package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/client/move"
	"baton/client/trust"
	"baton/cmd/baton/internal/fleet"
	"baton/cmd/baton/internal/wrapper"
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
			var unseen []fleet.Chat
			chats, err := pickHere(ctx, a, func(chat protocol.Summary) bool {
				if mayBeAtWork(chat) {
					unseen = append(unseen, fleet.Chat{Summary: chat})
				}
				return atWork(chat)
			})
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
			say("%s", lidLine(chats, reports, unseen))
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

// mayBeAtWork reports whether a chat only seems idle. Its turn could be cut, but not continued.
func mayBeAtWork(chat protocol.Summary) bool {
	return chat.UI && !wrapper.Wraps(chat.Family) && !atWork(chat)
}

// lidLine is the last line of an away that moved all its chats.
func lidLine(chats []fleet.Chat, reports []move.Report, unseen []fleet.Chat) string {
	if len(unseen) == 0 {
		return "It is safe to close the lid: " + whereTheyAre(chats, reports) + "."
	}
	var fates []string
	for _, chat := range unseen {
		fates = append(fates, chat.Name+" stayed, since its UI does not show whether it is at work")
	}
	if len(reports) > 0 {
		fates = append(fates, whereTheyAre(chats, reports))
	}
	return "Look before you close the lid: " + strings.Join(fates, "; ") + "."
}

// whereTheyAre says what becomes of the chats, each of which has the report at its index.
func whereTheyAre(chats []fleet.Chat, reports []move.Report) string {
	if len(reports) == 0 {
		return "no chat is at work here"
	}
	var fates []string
	for i, r := range reports {
		if chat := chats[i]; chat.QueuePaused && !chat.HasWork() && !chat.UI {
			fates = append(fates, fmt.Sprintf("%s will not go on until you run `baton queue %s resume`", r.Name, link.JoinChat(r.To, r.Name)))
		}
	}
	if going := len(reports) - len(fates); going > 0 {
		where := ", on " + reports[0].To
		if slices.ContainsFunc(reports, func(r move.Report) bool { return r.State == move.Parked }) {
			where = " when " + reports[0].To + " is online"
		}
		fates = slices.Insert(fates, 0, english.Plural(going, "chat", "")+" will go on"+where)
	}
	return strings.Join(fates, "; ")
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
			chats, err := pickHere(ctx, a, func(chat protocol.Summary) bool {
				if chat.Revived != nil { // the person has given the original up
					delete(sent, chat.Revived.SessionID)
				}
				return hasLeft(chat)
			})
			if err != nil {
				return err
			}
			chats = slices.DeleteFunc(chats, func(chat fleet.Chat) bool { return sent[chat.SessionID].State != move.Landed })
			reports, err := f.moveAll(ctx, l, chats, link.OrderParams{To: trust.Here, Interrupt: true}, true)
			if err != nil {
				return err
			}
			for _, r := range sent {
				if r.State == move.GivenBack {
					a.sayf("%s had not left, and is still here.", r.Name)
				} else if !r.State.Ended() {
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
// It calls off those that seem to be on their way, which may have landed while the lid was closed.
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
		if r.State.Ended() {
			continue
		}
		settling.Go(func() { // one that does not end is reported as it stands
			if now, err := l.Cancel(ctx, link.CancelParams{Move: r.MoveID}); err == nil {
				r = now
			}
			if !r.State.Ended() && !r.NeedsForce {
				f.sayOnce("Asking " + r.To + " what has landed there. This waits for up to a minute.")
			}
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
