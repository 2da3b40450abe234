package link

import (
	"context"
	"strings"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/daemon/protocol"
)

// cancel gives a chat back at once if it is not released, and otherwise asks for
// the target's word, or goes without it by force (R9).
func (l *Link) cancel(ctx context.Context, p CancelParams) (move.Report, error) {
	if machine, key := SplitChat(p.Move); machine != "" {
		return l.cancelOn(ctx, machine, key, p)
	}
	e, err := l.findMove(p.Move)
	switch {
	case err != nil:
		return move.Report{}, err
	case e.Stage == settled:
		return e.Report, nil
	case !e.Leaving:
		report, err := l.cancelOn(ctx, e.Report.From, e.Report.MoveID, p)
		if err == nil || p.IfUnreleased || e.Move.Target != l.account.get().key {
			return report, err
		}
		e.Report.Notes = append(e.Report.Notes,
			e.Report.From+" did not answer. If the chat is frozen there, it thaws once both machines are online.")
		err = l.abandonPull(e, errCancelled)
		return l.report(e.Move.ID), err
	}
	d := l.departureOf(e.Move.ID)
	result, err := d.withdraw(errCancelled.Reason, errCancelled.Text, p.Force)
	if err != nil {
		l.background.Go(l.thawAll)
		return move.Report{}, err
	}
	if !result.State.Ended() {
		if p.IfUnreleased {
			return l.report(e.Move.ID), nil
		}
		if err := d.askToCancel(); err != nil {
			return move.Report{}, err
		}
	}
	// The relay hears of it now, or else when the link next connects.
	l.background.Go(func() { _, _ = relayproto.Drive.Call(l.ctx, &l.uplink, relayproto.DriveParams{Order: e.Order}) })
	return l.report(e.Move.ID), nil
}

// cancelOn passes a cancel to the move's source, which alone can thaw the chat.
func (l *Link) cancelOn(ctx context.Context, name, key string, p CancelParams) (move.Report, error) {
	a := l.account.get()
	source, err := a.machine(name)
	p.Move = key
	if err != nil {
		return move.Report{}, err
	} else if source.Key == a.key {
		return l.cancel(ctx, p)
	}
	return callMachine(ctx, l, source, linkService, cancelMethod, p)
}

func (d *departure) askToCancel() error {
	d.deciding.Lock()
	defer d.deciding.Unlock()
	e := d.entry()
	if e.Stage != released {
		return nil
	}
	e.Cancel = true
	return d.journal.put(e)
}

// findMove finds a move by a prefix of its id, or else the unsettled move of the chat so called.
func (l *Link) findMove(key string) (entry, error) {
	var found []entry
	for _, e := range l.journal.all() {
		if key != "" && strings.HasPrefix(e.Report.MoveID, strings.ToLower(key)) ||
			e.Stage != settled && (key == e.Terms.Chat || key == e.Terms.SessionID) {
			found = append(found, e)
		}
	}
	switch len(found) {
	case 0:
		return entry{}, notFound("no move matches %q: see `baton moves`", key)
	case 1:
		return found[0], nil
	}
	return entry{}, protocol.Errorf(protocol.CodeInvalidParams, "%d moves match %q: give more of the id from `baton moves`",
		len(found), key)
}
