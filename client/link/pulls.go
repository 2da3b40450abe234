package link

// A move that this machine ordered from another ends here by the source's report,
// or by the chat's arrival. This file has the ends for a source that is silent or lies.

import (
	"time"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/daemon/protocol"
)

// recordReported ends a pull as its source reports. The source may be a cloud machine,
// so that a chat has landed here, and what to run for it, is for this one to say.
func (l *Link) recordReported(e entry) {
	if r := &e.Report; r.State == move.Landed && e.Move.Target == l.account.get().key {
		outcome, err := protocol.TransferOutcome.Call(l.ctx, l.daemon, protocol.OutcomeParams{TransferID: r.MoveID})
		if err != nil || outcome.State != protocol.OutcomeLanded {
			return
		}
		r.Name, r.Cwd, r.Resume = outcome.Name, outcome.Cwd, outcome.Resume
	}
	l.record(e)
}

// abandonPull ends a pull without its source. A chat that was to come here then
// never lands, unless it has, and the source gets the refusal when it asks (R5).
func (l *Link) abandonPull(e entry, why *move.Refusal) error {
	if e.Move.Target == l.account.get().key {
		a, err := l.arrival(l.ctx, relayproto.Ref{Move: e.Move.ID, Order: &e.Order})
		if err != nil {
			return err
		}
		if _, err := a.Forget(l.ctx, &move.Refusal{Reason: why.Reason, Sealed: e.Secret.seal(forRefusal, why.Text)}); err != nil {
			return err
		}
		if outcome, err := a.outcome(); err != nil || outcome.State == protocol.OutcomeLanded {
			return err // the arrival lists a chat that has landed
		}
	}
	e.Report.Reason, e.Report.Error = why.Reason, why.Text
	e.Report.End(move.GivenBack, time.Now().UnixMilli())
	l.record(e)
	return nil
}

// endRemoved ends the pulls from machines that have left the account, and the standbys on them.
func (l *Link) endRemoved() {
	roster := l.account.get().roster
	for _, e := range l.journal.unsettled() {
		if _, member := roster.Machine(e.Move.Source); member || e.Stage != ordered {
			continue
		}
		why := move.ReasonUnauthorized.Refuse("%s was removed from the account before it said how the move ended: see `baton ls`",
			e.Report.From)
		if err := l.abandonPull(e, why); err != nil {
			l.log.Warn("cannot end a move from a removed machine", "move", e.Move.ID, "error", err)
		}
	}
	for _, e := range l.journal.standbys() {
		if !l.bothAreMembers(e) {
			l.standbys.wake(e.Move.ID)
		}
	}
}
