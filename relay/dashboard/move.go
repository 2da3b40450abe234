package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"baton/client/move"
	"baton/relay/cluster"
	"baton/relay/store"
)

var doings = map[move.Phase]string{
	move.PhaseCheck:  "Checking the target",
	move.PhaseCopy:   "Copying",
	move.PhaseWait:   "Waiting for the turn to end",
	move.PhaseFreeze: "Frozen, sending the rest",
	move.PhaseFinish: "Landing",
	move.PhaseCommit: "Closing the source",
}

var reasons = map[move.Reason]string{
	move.ReasonCancelled:    "Its owner cancelled it",
	move.ReasonForced:       "Its owner took the chat back by force",
	move.ReasonBusy:         "Another move or a turn held the chat",
	move.ReasonNoChat:       "The source has no such chat",
	move.ReasonAgent:        "The target cannot run its agent",
	move.ReasonFolder:       "The target has no folder for it",
	move.ReasonWorkspace:    "Its uncommitted work cannot be carried",
	move.ReasonExists:       "The target has this chat or its name",
	move.ReasonSize:         "The chat is past a size limit",
	move.ReasonSpace:        "The disk of one of its machines is full",
	move.ReasonCorrupt:      "What arrived is not what was sent",
	move.ReasonUnauthorized: "A signature does not verify",
	move.ReasonExpired:      "The order was too old",
	move.ReasonFailed:       "Only its owner can read the error",
}

var rooms = map[store.Room]string{
	store.AccountRoom: "The account's quota for parked chats has no room for it",
	store.StoreRoom:   "The relay's store has no room to park it",
}

// isFailure tells the reasons that say something is broken from those that are a person's to put right.
func isFailure(r move.Reason) bool {
	return r == move.ReasonFailed || r == move.ReasonCorrupt || r == move.ReasonSpace ||
		r == move.ReasonUnauthorized || r == move.ReasonExpired
}

func unixMilli(t time.Time) int64 { return max(t.UnixMilli(), 0) }

func describe(t store.Trace, accounts directory) Move {
	return Move{
		ID: t.ID.String(), Owner: accounts.owner(t.Account), From: t.From, To: t.To,
		StartedAt: t.Started.UnixMilli(), FrozenAt: unixMilli(t.Frozen), Bytes: t.Bytes, WireBytes: t.Progress.Wire, Resumes: t.Resumes,
		source: accounts.end(t.Account, t.Source, t.From), target: accounts.end(t.Account, t.Target, t.To),
	}
}

func describeEnded(e store.Ended, accounts directory) Move {
	m := describe(e.Trace, accounts)
	m.State, m.Ended = e.State, &Ended{Reason: e.Reason, Failed: isFailure(e.Reason), EndedAt: e.At.UnixMilli(), Phases: []Spent{}}
	if e.Reason == move.ReasonSpace {
		m.Full = e.Full
	}
	switch {
	case e.State == move.Landed:
		m.Status = "Landed"
	case e.State == store.Abandoned:
		m.Status, m.Why = "Abandoned", e.From+" was removed before it said how the move ended"
	case m.Failed:
		m.Status, m.Why = "Failed", cmp.Or(rooms[m.Full], reasons[e.Reason])
	default:
		m.Status, m.Why = "Given back", reasons[e.Reason]
	}
	if frozen, froze := e.FrozenFor(); froze {
		m.FrozenMs = new(millis(frozen))
	}
	for _, phase := range move.Phases {
		if spent, was := e.Spent[phase]; was {
			m.Phases = append(m.Phases, Spent{Phase: phase, Ms: millis(spent)})
		}
	}
	return m
}

// describeAll asks about the machines of all the moves at once.
func (d *Dashboard) describeAll(ctx context.Context, moves []standingMove, accounts directory) []Move {
	described := make([]Move, len(moves))
	var asking sync.WaitGroup
	for i, m := range moves {
		asking.Go(func() { described[i] = d.describeUnsettled(ctx, m, accounts) })
	}
	asking.Wait()
	return described
}

func (d *Dashboard) describeUnsettled(ctx context.Context, s standingMove, accounts directory) Move {
	m := describe(s.Trace, accounts)
	m.State, m.Unsettled = move.Moving, &Unsettled{
		Standing: s.standing, Cause: s.cause, Since: s.since.UnixMilli(),
		Phase: s.Phase(), Done: s.Progress.Done, Total: s.Progress.Total, Offline: []string{},
	}
	if s.Parked() {
		m.State, m.ParkedUntil = move.Parked, s.Parking.Until.UnixMilli()
	}
	if left, known := s.Left(); known && s.cause != Silent {
		m.Rate, m.Pace, m.LeftMs = s.Rate, s.Pace, left.Milliseconds()
	}
	if d.relay.Absent(ctx, cluster.Address{Account: s.Account, Machine: s.Source}) {
		m.Offline = append(m.Offline, s.From)
	}
	if d.relay.Absent(ctx, cluster.Address{Account: s.Account, Machine: s.Target}) {
		m.Offline = append(m.Offline, s.To)
	}
	m.Status, m.Why = m.explain()
	return m
}

// explain puts an unsettled move into words.
func (m Move) explain() (status, why string) {
	switch {
	case m.Standing == Parked:
		return "Parked", "Lands when " + m.To + " wakes"
	case m.Standing == Decided && m.source.Barred:
		return "Decided", m.From + " is barred, so it cannot hear of it"
	case m.Standing == Decided:
		return "Decided", m.From + " hears of it when it wakes"
	case m.Standing == Moving, m.Cause == Slow:
		return doings[m.Phase], ""
	case m.Standing == Stalled:
		status = "Stalled"
	case m.FrozenAt == 0:
		status = "Stalled, perhaps frozen"
	default:
		status = "Frozen"
	}
	switch {
	case m.target.Barred:
		return status, m.To + " is barred, so the chat cannot land"
	case m.Cause == TargetRemoved:
		return status, m.To + " was removed, so the chat cannot land"
	case m.Cause == SourceBarred:
		return status, m.From + " is barred, so the move cannot go on"
	case m.Cause == Cancelled:
		return "Cancelled, still frozen", "Only " + m.To + " can confirm that it did not land"
	case len(m.Offline) > 0:
		return status, strings.Join(m.Offline, " and ") + oneOr(len(m.Offline), " is", " are") + " offline"
	case m.Cause == Silent:
		return status, "Both machines are connected, but nothing arrives"
	}
	return status, "Both machines are online, and the relay keeps trying"
}

// move describes one move in full.
func (d *Dashboard) move(ctx context.Context, query url.Values) (detail MoveDetail, err error) {
	id := strings.ToLower(query.Get("id"))
	accounts, _ := d.directory(ctx) // a move can do without its label
	unsettled := d.relay.Unsettled(ctx)
	var trace store.Trace
	if i := slices.IndexFunc(unsettled, func(m store.Move) bool { return m.ID.String() == id && m.Receipt == nil }); i >= 0 {
		detail.Move, trace = d.describeUnsettled(ctx, stand(&unsettled[i], accounts, time.Now()), accounts), unsettled[i].Trace
		trace.Enter("", time.Now())
	} else {
		found, _, err := d.relay.Search(ctx, func(b store.Brief) bool { return b.ID == id }, top, 1)
		if err != nil {
			return detail, err
		} else if len(found) == 0 {
			return detail, mistake{http.StatusNotFound, "No move of the last 30 days has this id."}
		}
		detail.Move, trace = describeEnded(found[0], accounts), found[0].Trace
		if slices.ContainsFunc(unsettled, func(m store.Move) bool { return m.Move == trace.Move }) {
			detail.Remedies = []Remedy{detail.tellSource()}
		}
	}
	detail.Timeline = timelineOf(trace)
	detail.Remedies = append(detail.remedies(d.relay.Storage()), detail.Remedies...)
	return detail, nil
}

// timelineOf lists a move's steps. Of a trace that has none, only the sums are known.
func timelineOf(t store.Trace) []Spent {
	timeline := []Spent{}
	for _, step := range t.Steps {
		timeline = append(timeline, Spent{step.Phase, step.At.UnixMilli(), millis(step.Took)})
	}
	for _, phase := range move.Phases {
		if spent, was := t.Spent[phase]; was && len(t.Steps) == 0 {
			timeline = append(timeline, Spent{Phase: phase, Ms: millis(spent)})
		}
	}
	return timeline
}
