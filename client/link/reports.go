package link

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/google/uuid"

	"baton/client"
	"baton/client/move"
	"baton/client/relayproto"
	"baton/daemon/protocol"
)

// report is a move as the person sees it now.
func (l *Link) report(id uuid.UUID) move.Report {
	e, _ := l.journal.get(id)
	if !e.Report.State.Ended() {
		e.Report.Waiting = l.waiting(e)
	}
	return e.Report
}

// waiting says why a move cannot go on, and what will settle it.
func (l *Link) waiting(e entry) string {
	r, a := e.Report, l.account.get()
	force := fmt.Sprintf("`baton cancel %s --force`", client.ShortID(r.MoveID))
	_, unusable := a.self()
	_, offline := l.uplink.state()
	_, targetInAccount := a.roster.Machine(e.Move.Target)
	switch {
	case e.Stage == withdrawn || e.Stage == forced:
		return "this machine's daemon, to take the chat back"
	case e.Stage == released && unusable != nil:
		return "you, since this machine has left the account: only " + force + " can take the chat back"
	case e.Stage == released && !targetInAccount:
		return "you, since " + r.To + " was removed from the account: only " + force + " can take the chat back"
	case e.Stage == released && a.Fork != "":
		return r.To + " to answer, which a forked roster may prevent: see `baton status`, or take the chat back with " + force
	case e.Cancel:
		return r.To + " to come online and say that the chat has not landed; " + force + " does not wait"
	case r.State == move.Parked:
		return r.To + " to come online"
	case offline != nil:
		return "the relay: " + offline.Error()
	case r.Progress.Phase == move.PhaseStalled && e.Move.Target == a.key:
		return r.From + " to answer"
	case r.Progress.Phase == move.PhaseStalled:
		return r.To + " to answer"
	}
	return ""
}

// applyUpdate shows what the relay says of a move. Only a report that the source
// sealed can end one, and never on the source itself.
func (l *Link) applyUpdate(u relayproto.Update) {
	e, _ := l.journal.get(u.Move)
	if u.Result == nil {
		l.journal.show(u.Move, func(r *move.Report) {
			r.State, r.Progress = move.Moving, u.Progress
			if u.Progress.Phase == move.PhaseParked && (r.Released || !e.Leaving) {
				r.State = move.Parked
			}
		})
		return
	}
	var final move.Report
	if e.Stage == ordered && e.Secret.open(forReport, u.Result.Detail, &final) == nil && final.State.Ended() {
		final.MoveID, final.StartedAt, final.TotalMs = e.Report.MoveID, e.Report.StartedAt, time.Now().UnixMilli()-e.Report.StartedAt
		e.Report = final
		l.background.Go(func() { l.recordReported(e) })
	}
}

// sourceTime is how long the machine that pulled a chat waits for the source's fuller report.
const sourceTime = 3 * time.Second

// recordArrival lists a move that has ended here.
func (l *Link) recordArrival(e entry) {
	for timeout := time.After(sourceTime); e.Stage == ordered; {
		changed := l.journal.next()
		if now, _ := l.journal.get(e.Move.ID); now.Stage == settled {
			return
		}
		select {
		case <-changed:
			continue
		case <-timeout:
		case <-l.ctx.Done():
		}
		break
	}
	l.record(e)
}

// record settles a move of which this machine is not the source, unless it is settled.
func (l *Link) record(e entry) {
	l.recording.Lock()
	defer l.recording.Unlock()
	if now, _ := l.journal.get(e.Move.ID); now.Stage == settled || now.Leaving {
		return
	}
	e.Stage = settled
	if err := l.journal.put(e); err != nil {
		l.log.Warn("cannot list a move that has ended", "move", e.Move.ID, "error", err)
	}
}

func (l *Link) moves(context.Context, protocol.Empty) ([]move.Report, error) {
	reports := []move.Report{}
	for _, e := range l.journal.all() {
		reports = append(reports, l.report(e.Move.ID))
	}
	return reports, nil
}

// watchInterval spaces the answers to a watcher while only progress changes.
const watchInterval = 50 * time.Millisecond

// watch answers as soon as a move differs from the report that the caller has.
func (l *Link) watch(ctx context.Context, seen move.Report) (move.Report, error) {
	e, err := l.findMove(seen.MoveID)
	if err != nil {
		return move.Report{}, err
	}
	due := time.After(watchInterval)
	for {
		changed := l.journal.next()
		now := l.report(e.Move.ID)
		if now.State != seen.State || now.State.Ended() || due == nil && !reflect.DeepEqual(now, seen) {
			return now, nil
		}
		select {
		case <-changed:
		case <-due:
			due = nil
		case <-ctx.Done():
			return now, ctx.Err()
		}
	}
}
