package mover

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/google/uuid"

	"baton/client"
	"baton/client/move"
	"baton/client/relayproto"
)

// report is a move as the person sees it now.
func (m *Mover) report(id uuid.UUID) move.Report {
	e, _ := m.journal.get(id)
	if !e.Report.State.Ended() {
		e.Report.Waiting, e.Report.NeedsForce = m.waiting(e), m.needsForce(e)
	}
	return e.Report
}

// needsForce reports whether a released move has lost one of its ends from the account.
func (m *Mover) needsForce(e Entry) bool {
	_, unusable := m.account().Self()
	_, targetInAccount := m.account().Roster.Machine(e.Move.Target)
	return e.Step == released && (unusable != nil || !targetInAccount)
}

// waiting says why a move cannot go on, and what will settle it.
func (m *Mover) waiting(e Entry) string {
	r, a := e.Report, m.account()
	force := fmt.Sprintf("`baton cancel %s --force`", client.ShortID(r.MoveID))
	_, unusable := a.Self()
	_, offline := m.options.Relay.State()
	switch {
	case e.withdrawn():
		return "this machine's daemon, to take the chat back"
	case e.Step == released && unusable != nil:
		return "you, since this machine has left the account: only " + force + " can take the chat back"
	case m.needsForce(e):
		return "you, since " + r.To + " was replaced or removed from the account: only " + force + " can take the chat back"
	case e.Step == released && a.Fork != "":
		return r.To + " to answer, which a forked roster may prevent: see `baton status`, or take the chat back with " + force
	case e.Cancel:
		return r.To + " to come online and say that the chat has not landed; " + force + " does not wait"
	case r.State == move.Parked:
		return r.To + " to come online"
	case offline != nil:
		return "the relay: " + offline.Error()
	case r.Progress.Phase == move.PhaseStalled && e.Move.Target == a.Key:
		return r.From + " to answer"
	case r.Progress.Phase == move.PhaseStalled:
		return r.To + " to answer"
	}
	return ""
}

// Update shows what the relay says of a move. Only a report that the source
// sealed can end one, and never on the source itself.
func (m *Mover) Update(u relayproto.Update) {
	e, _ := m.journal.get(u.Move)
	if u.Result == nil {
		m.journal.show(u.Move, func(r *move.Report) {
			r.State, r.Progress = move.Moving, u.Progress
			if u.Progress.Phase == move.PhaseParked && (r.Released || !e.Leaving) {
				r.State = move.Parked
			}
		})
		return
	}
	var final move.Report
	if e.Step == ordered && e.Secret.open(forReport, u.Result.Detail, &final) == nil && final.State.Ended() {
		final.MoveID, final.StartedAt, final.TotalMs = e.Report.MoveID, e.Report.StartedAt, time.Now().UnixMilli()-e.Report.StartedAt
		e.Report = final
		m.background.Go(func() { m.recordReported(e) })
	}
}

// Unsettled lists the moves that have not ended, newest first.
func (m *Mover) Unsettled() []Entry {
	return m.journal.open(func(e Entry) bool { return !e.standsBy() })
}

// Find lists the moves whose id starts with key, and the unsettled ones of the chat so called.
func (m *Mover) Find(key string) []Entry {
	if id, err := uuid.Parse(key); err == nil {
		if e, known := m.journal.get(id); known && !e.standsBy() {
			return []Entry{e}
		}
	}
	return m.journal.list(func(e Entry) bool {
		byID := key != "" && strings.HasPrefix(e.Report.MoveID, strings.ToLower(key))
		return !e.standsBy() && (byID || e.Step != settled && (key == e.Terms.Chat || key == e.Terms.SessionID))
	})
}

// ConnectionChanged wakes those who watch a move, whose report may speak of the relay.
func (m *Mover) ConnectionChanged() { m.journal.changed() }

// Reports lists every move, newest first.
func (m *Mover) Reports() []move.Report {
	reports := []move.Report{}
	for _, e := range m.journal.list(func(e Entry) bool { return !e.standsBy() }) {
		reports = append(reports, m.report(e.Move.ID))
	}
	return reports
}

// watchInterval spaces the answers to a watcher while only progress changes.
const watchInterval = 50 * time.Millisecond

// Watch answers as soon as a move differs from the report that the caller has.
func (m *Mover) Watch(ctx context.Context, id uuid.UUID, seen move.Report) (now move.Report, err error) {
	newState := func() bool {
		now = m.report(id)
		return now.State != seen.State || now.State.Ended()
	}
	interval, stop := context.WithTimeout(ctx, watchInterval)
	defer stop()
	_ = m.journal.await(interval, newState)
	err = m.journal.await(ctx, func() bool { return newState() || !reflect.DeepEqual(now, seen) })
	return now, err
}
