package move

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// A Transfer is a move between two daemons on one machine. It needs only plain
// acpmux.transfer.v1 of either, and carries no workspace.
type Transfer struct {
	Chat string // an id, a name, or a unique prefix
	// From and To call the daemons. If they can reconnect, a transfer is settled
	// even when a daemon restarts in the middle of it.
	From, To             protocol.Caller
	FromSocket, ToSocket string // absolute

	Cwd, Name string // on the target; by default they stay as they are
	Interrupt bool   // cut a running turn and continue it there, instead of waiting for it
}

// settleTime is how long a transfer that broke off keeps trying to reach the daemons.
const settleTime = 5 * time.Second

// Run moves the chat. If ctx ends first, the chat is given back unless it has
// landed. With an error, a report whose state is [Moving] means that the chat
// may be frozen; the source daemon then settles it with the target by itself.
func (t Transfer) Run(ctx context.Context, observe func(Progress)) (Report, error) {
	chat, err := protocol.Info.Call(ctx, t.From, protocol.SessionRef{SessionID: t.Chat})
	if err != nil {
		return Report{}, err
	}
	s := &sockets{Transfer: t, chat: chat.Summary, report: Report{
		MoveID: uuid.NewString(), State: Moving, SessionID: chat.SessionID, Name: cmp.Or(t.Name, chat.Name),
		From: t.FromSocket, To: t.ToSocket, StartedAt: time.Now().UnixMilli(), LeftBehind: []string{},
	}}
	result, err := Run(ctx, s, s, func(p Progress) {
		s.report.WireBytes = p.Wire
		observe(p)
	})
	if err != nil {
		why := ReasonFailed.Refuse("%v", err)
		if ctx.Err() != nil {
			why = ReasonCancelled.Refuse("the move was cancelled")
		}
		if result, err = s.giveUp(context.WithoutCancel(ctx), why); err != nil {
			s.report.Waiting = "the source daemon, which asks the target within 5 minutes whether the chat landed"
			return s.report, fmt.Errorf("%s, and then: %w", why.Text, err)
		}
	}
	s.report.End(result.State, time.Now().UnixMilli())
	return s.report, nil
}

func (s *sockets) giveUp(ctx context.Context, why *Refusal) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, settleTime)
	defer cancel()
	for {
		result, err := GiveUp(ctx, s, s, why)
		if err == nil || protocol.Code(err) != 0 || !wait.For(ctx, settleTime/20) { // only a lost call is repeated
			return result, err
		}
	}
}
