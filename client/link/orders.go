package link

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"

	"baton/client/link/internal/mover"
	"baton/client/move"
	"baton/client/trust"
	"baton/client/workspace"
	"baton/daemon/protocol"
)

// What a link asks of the source of a move that it orders.
const (
	takeUpMethod protocol.Method[takeUpParams, mover.TakeUp] = "takeUp"
	hurryMethod  protocol.Method[hurryParams, move.Report]   = "hurry"
)

type takeUpParams struct {
	Terms  mover.Terms `json:"terms"`
	Target trust.Key   `json:"target"`
}

type hurryParams struct {
	Move uuid.UUID `json:"move"`
}

// order starts a move. Until it is in the journal, a failure changes nothing.
func (l *Link) order(ctx context.Context, p OrderParams) (none move.Report, err error) {
	if _, err := l.checkTarget(ctx, named{p.To}); err != nil {
		return none, err
	}
	source, chat, err := l.locate(ctx, p.Chat)
	if err != nil {
		return none, err
	}
	target, err := l.findTarget(ctx, source, chat.Summary, p.To)
	if err != nil {
		return none, err
	}
	if err := l.checkAwake(ctx, target); err != nil {
		return none, err
	}
	needs, err := l.needs(ctx, source, chat.Summary, p)
	if err != nil {
		return none, err
	}
	if chat.Move != nil && p.Interrupt {
		if e, err := l.findMove(chat.Move.TransferID); err == nil && e.Move.Target == target.Key && p.repeats(e.Terms) {
			if e.Leaving {
				return l.mover.Hurry(e.Move.ID)
			}
			return callMachine(ctx, l, source, linkService, hurryMethod, hurryParams{e.Move.ID})
		}
	}
	t := mover.Terms{
		SessionID: chat.SessionID, Chat: chat.Name, Name: p.Name, Cwd: p.Cwd, Interrupt: p.Interrupt,
		NoWorkspace: p.NoWorkspace, Include: needs.Include, Setup: needs.Setup, SendDraft: p.SendDraft, Party: p.Party, Away: p.Away,
		Notify: l.notifyFor(target),
	}
	var up mover.TakeUp // without it, the move only takes longer
	if self := l.account.Get(); source.Key == self.Key {
		up = l.mover.TakeUp(t, target.Key)
	} else if copies := l.mover.CopiesOf(t.SessionID); target.Key == self.Key && copies != nil || target.Key != self.Key && source.Role == trust.Personal {
		up, _ = callMachine(ctx, l, source, linkService, takeUpMethod, takeUpParams{t, target.Key})
		if source.Role != trust.Personal && !slices.Contains(copies, up.Move.String()) { // a cloud machine must not name another move
			up = mover.TakeUp{}
		}
	}
	report, err := l.mover.Order(source, target, t, up)
	if chat.UI {
		report.Delay = uiWarning(chat)
	}
	return report, err
}

// uiWarning says what a move does to the UI that has its chat open.
func uiWarning(chat protocol.Detail) string {
	text := chat.Name + " is open in its agent's own UI, which ends with the move. Text that is typed there but not sent is lost."
	if len(chat.UICommands) > 0 {
		text += " The move cuts these commands if they still run: " + strings.Join(chat.UICommands, ", ") + "."
	}
	return text
}

// repeats reports whether p asks for nothing, but for an interrupt, that a move on these terms would not do.
func (p OrderParams) repeats(t mover.Terms) bool {
	needs := workspace.Needs{Include: t.Include, Setup: t.Setup}.With(p.Include, p.Setup)
	return !p.SendDraft && cmp.Or(p.Name, t.Name) == t.Name && cmp.Or(p.Cwd, t.Cwd) == t.Cwd &&
		(t.NoWorkspace || !p.NoWorkspace) && slices.Equal(needs.Include, t.Include) && needs.Setup == t.Setup
}

func (l *Link) cancel(ctx context.Context, p CancelParams) (move.Report, error) {
	if machine, key := SplitChat(p.Move); machine != "" {
		return l.cancelOn(ctx, machine, key, p)
	}
	e, err := l.findMove(p.Move)
	switch {
	case err != nil, e.Report.State.Ended():
		return e.Report, err
	case e.Leaving:
		return l.mover.Cancel(e, p.Force, p.IfUnreleased)
	}
	report, err := l.cancelOn(ctx, e.Report.From, e.Report.MoveID, p)
	if err == nil || p.IfUnreleased || e.Move.Target != l.account.Get().Key {
		return report, err
	}
	return l.mover.CancelPull(e)
}

// cancelOn passes a cancel to the move's source, which alone can give the chat back.
func (l *Link) cancelOn(ctx context.Context, name, key string, p CancelParams) (move.Report, error) {
	a := l.account.Get()
	source, err := findMachine(a, name)
	p.Move = key
	if err != nil {
		return move.Report{}, err
	} else if source.Key == a.Key {
		return l.cancel(ctx, p)
	}
	return callMachine(ctx, l, source, linkService, cancelMethod, p)
}

func (l *Link) watch(ctx context.Context, seen move.Report) (move.Report, error) {
	e, err := l.findMove(seen.MoveID)
	if err != nil {
		return move.Report{}, err
	}
	return l.mover.Watch(ctx, e.Move.ID, seen)
}

// findMove finds a move by a prefix of its id, or else the unsettled move of the chat so called.
func (l *Link) findMove(key string) (none mover.Entry, _ error) {
	switch found := l.mover.Find(key); len(found) {
	case 0:
		return none, notFound("no move matches %q: see `baton moves`", key)
	case 1:
		return found[0], nil
	default:
		return none, protocol.Errorf(protocol.CodeInvalidParams, "%d moves match %q: give more of the id from `baton moves`", len(found), key)
	}
}

func (l *Link) standBy(ctx context.Context, p StandbyParams) (none move.Standby, err error) {
	self, err := l.account.Get().Personal("keep a chat on standby")
	if err != nil {
		return none, err
	}
	at, chat, err := l.locate(ctx, p.Chat)
	if err != nil {
		return none, err
	} else if at.Key != self.Key {
		return none, fmt.Errorf("%s is on %s, and only the machine that has a chat can keep it on standby", chat.Name, at.Name)
	}
	target, err := l.findTarget(ctx, self, chat.Summary, p.On)
	if err != nil {
		return none, err
	} else if !p.Off {
		return l.mover.StandBy(ctx, mover.Terms{SessionID: chat.SessionID, Chat: chat.Name, Cwd: p.Cwd}, target.Key, p.Wait)
	}
	e, ok := l.mover.StandbyOf(chat.SessionID, target.Key)
	if !ok {
		return none, notFound("%s has no standby on %s: see `baton standby`", chat.Name, target.Name)
	}
	return l.mover.EndStandby(ctx, e)
}
