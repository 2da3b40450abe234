package mover

// A pull is a move that this machine ordered from another. It ends here by the
// source's report or when the chat lands, and must end if the source is silent or lies.

import (
	"context"
	"time"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/daemon/protocol"
)

// pull orders a move from another machine, which decides all the rest.
func (m *Mover) pull(o opened) error {
	e := m.newEntry(o, ordered)
	if err := m.journal.put(e); err != nil {
		return err
	}
	// If the call is lost, the order is reported on the next connection.
	_, err := relayproto.Drive.Call(m.ctx, m.options.Relay, relayproto.DriveParams{Order: o.Order, Fresh: true})
	if protocol.Code(err) == protocol.CodeRefused {
		m.recordGivenBack(e, move.ReasonFailed.Refuse("%v", err))
	}
	return nil
}

// CancelPull cancels a pull whose source does not answer.
func (m *Mover) CancelPull(e Entry) (move.Report, error) {
	e.Report.Notes = append(e.Report.Notes,
		e.Report.From+" did not answer. If the chat is frozen there, it is given back once both machines are online.")
	err := m.abandonPull(e, errCancelled)
	return m.report(e.Move.ID), err
}

// recordReported ends a pull as its source reports. The source may be a cloud machine,
// so only our own daemon says whether the chat has landed here, and how to resume it.
func (m *Mover) recordReported(e Entry) {
	if r := &e.Report; r.State == move.Landed && e.Move.Target == m.account().Key {
		outcome, err := m.outcome(r.MoveID)
		if err != nil || outcome.State != protocol.OutcomeLanded {
			return
		}
		r.Name, r.Cwd, r.Resume = outcome.Name, outcome.Cwd, outcome.Resume
	}
	m.record(e)
}

// abandonPull ends a pull without its source. A chat that was to come here then
// never lands, unless it has, and the source gets the refusal when it asks (R5).
func (m *Mover) abandonPull(e Entry, why *move.Refusal) error {
	if e.Move.Target == m.account().Key {
		t, err := m.Target(m.ctx, relayproto.Ref{Move: e.Move.ID, Order: &e.Order})
		if err != nil {
			return err
		}
		if _, err := t.Forget(m.ctx, &move.Refusal{Reason: why.Reason, Sealed: e.Secret.seal(forRefusal, why.Text)}); err != nil {
			return err
		}
		if outcome, err := m.outcome(e.Report.MoveID); err != nil || outcome.State == protocol.OutcomeLanded {
			return err // the target lists a chat that has landed
		}
	}
	m.recordGivenBack(e, why)
	return nil
}

func (m *Mover) recordGivenBack(e Entry, why *move.Refusal) {
	e.Report.Reason, e.Report.Error = why.Reason, why.Text
	e.Report.End(move.GivenBack, time.Now().UnixMilli())
	m.record(e)
}

// RosterChanged tells the mover that a machine was added or removed, or that the roster has forked.
func (m *Mover) RosterChanged() {
	m.journal.changed()
	m.background.Go(m.endRemoved)
}

// endRemoved ends the pulls from machines that have left the account, and the standbys on them.
func (m *Mover) endRemoved() {
	roster := m.account().Roster
	for _, e := range m.Unsettled() {
		if _, member := roster.Machine(e.Move.Source); member || e.Step != ordered {
			continue
		}
		why := move.ReasonUnauthorized.Refuse("%s was removed from the account before it said how the move ended: see `baton ls`",
			e.Report.From)
		if err := m.abandonPull(e, why); err != nil {
			m.log.Warn("cannot end a move from a removed machine", "move", e.Move.ID, "error", err)
		}
	}
	for _, e := range m.journal.open(Entry.standsBy) {
		if !m.bothAreMembers(e) {
			m.sourceOf(e.Move.ID).keeper.Wake()
		}
	}
}

// sourceTime is how long the machine that pulled a chat waits for the source's fuller report.
const sourceTime = 3 * time.Second

// recordEnded lists a move that has ended with this machine as its target.
func (m *Mover) recordEnded(e Entry) {
	if e.Step == ordered {
		ctx, stop := context.WithTimeout(m.ctx, sourceTime)
		defer stop()
		_ = m.journal.await(ctx, func() bool {
			now, _ := m.journal.get(e.Move.ID)
			return now.Step == settled
		})
	}
	m.record(e)
}

// record settles a move of which this machine is not the source, unless it is settled.
func (m *Mover) record(e Entry) {
	m.recordMu.Lock()
	defer m.recordMu.Unlock()
	if now, _ := m.journal.get(e.Move.ID); now.Step == settled || now.Leaving {
		return
	}
	e.Step = settled
	if err := m.journal.put(e); err != nil {
		m.log.Warn("cannot list a move that has ended", "move", e.Move.ID, "error", err)
	}
}
