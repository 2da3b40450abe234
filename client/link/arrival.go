package link

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"time"

	"baton/client"
	"baton/client/link/internal/pass"
	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/client/workspace"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// An arrival is this machine as the target of one move. Whether the chat has
// landed is in the daemon's outcome table alone, so an arrival may be dropped
// and made again at any time. inflow.go has the steps that fill the stage.
type arrival struct {
	*Link
	opened
	began time.Time

	// deciding makes check, finish and forget exclude each other, and guards the rest.
	deciding wait.Mutex
	place    placement
	home     workspace.Host
	dir      string // the daemon's, for this move
	stage    *pass.Receiver
	flow     *inflow
	over     map[string]bool // passes that a later one replaced
	wire     int64
	notes    []string
	why      *move.Refusal // the first reason not to land
}

// arrival finds the move that a relay's call is about.
func (l *Link) arrival(ctx context.Context, ref relayproto.Ref) (*arrival, error) {
	l.mu.Lock()
	a := l.arrivals[ref.Move]
	l.mu.Unlock()
	if a != nil && (!a.Terms.Standby || ref.Order == nil) {
		return a, nil
	}
	o, _, err := l.openOrder(ctx, ref, func(o trust.Order) (trust.Key, []byte) { return o.Target, o.ForTarget })
	if err != nil {
		return nil, err
	} else if a != nil {
		return a.under(o)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.arrivals[ref.Move] == nil {
		l.arrivals[ref.Move] = &arrival{Link: l, opened: o, began: time.Now()}
	}
	return l.arrivals[ref.Move], nil
}

func (l *Link) arrivalDir(id string) string { return filepath.Join(l.dir, "arrivals", id) }

func (l *Link) restoreDir(id string) string { return filepath.Join(l.arrivalDir(id), "restore") }

func (a *arrival) id() string { return a.Move.ID.String() }

func (a *arrival) outcome() (protocol.Outcome, error) {
	return protocol.TransferOutcome.Call(a.ctx, a.daemon, protocol.OutcomeParams{TransferID: a.id()})
}

// Check implements [move.Target].
func (a *arrival) Check(_ context.Context, sealed move.Description) (none move.Inventory, err error) {
	a.deciding.Lock()
	defer a.deciding.Unlock()
	var chat description
	if err := a.Secret.open(forDescription, sealed.Data, &chat); err != nil {
		return none, err
	}
	switch outcome, err := a.outcome(); {
	case errors.Is(err, client.ErrUnavailable):
		return none, a.refusal(move.ReasonFailed.Refuse("%v", err))
	case err != nil:
		return none, err
	case outcome.State != protocol.OutcomeNone:
		return none, move.ReasonFailed.Refuse("the move has ended on %s", a.name())
	}
	if err := a.check(chat); err != nil {
		return none, a.refusal(err)
	}
	last := a.resumeLocked()
	have := a.stock(chat)
	have.Last = last
	return have, nil
}

func (a *arrival) name() string { return a.account.get().name(a.Move.Target) }

// refusal makes err end the move unless it may pass, and says on which machine it arose.
func (a *arrival) refusal(err error) error {
	err = a.refuse(move.ReasonFailed, err)
	if why, refused := errors.AsType[*move.Refusal](err); refused {
		return why.Reason.Refuse("on %s: %s", a.name(), why.Text)
	}
	return err
}

func (a *arrival) check(chat description) error {
	if err := a.stillOrdered(a.opened); err != nil {
		return err
	}
	if a.stage != nil && !a.stage.Intact() {
		a.closeStageLocked()
	}
	if a.flow.resumable() != nil && !a.workspace().Stale() {
		return nil // the pass may go on, and its manifest is newer than a parked description
	}
	dir, err := a.receive(chat.Manifest, nil)
	if err != nil {
		return err
	}
	if a.stage != nil && a.stage.Intact() && !a.workspace().Stale() {
		a.keepWarm()
		return nil
	}
	a.closeStageLocked()
	probe := protocol.ProbeParams{Harness: chat.Manifest.Session.Harness, Model: chat.Manifest.Session.Model}
	if _, err := protocol.Probe.Call(a.ctx, a.daemon, probe); err != nil {
		return err
	}
	if a.place, err = a.choosePlace(chat.Workspace); err != nil {
		return a.refuse(move.ReasonFolder, err)
	}
	return a.openStage(dir)
}

// receive has the daemon vet a manifest and open the move's staging folder.
func (a *arrival) receive(manifest protocol.Manifest, keep map[string]int64) (dir string, err error) {
	if manifest.TransferID != a.id() || manifest.SessionID != a.Terms.SessionID {
		return "", move.ReasonUnauthorized.Refuse("the source sent another chat than the one that was ordered")
	}
	raw, err := json.Marshal(manifest)
	if err != nil {
		return "", err
	}
	opened, err := protocol.TransferReceive.Call(a.ctx, a.daemon, protocol.ReceiveParams{
		Manifest: raw, Staging: &protocol.Staging{Key: a.key, Name: a.Terms.Name, Keep: keep},
	})
	return opened.Dir, err
}

// Finish implements [move.Target]. If it cannot land the chat it forgets the move unasked (R5).
func (a *arrival) Finish(ctx context.Context, data []byte) ([]byte, error) {
	release, err := verify(ctx, a.Link, func(now account) (trust.Release, error) {
		return said[trust.Release](now, a.Move.Source, a.Move, data)
	})
	if err != nil {
		return nil, a.refusal(a.refuse(move.ReasonUnauthorized, err))
	}
	a.deciding.Lock()
	defer a.deciding.Unlock()
	outcome, err := a.outcome()
	if err != nil {
		return nil, err
	}
	if outcome.State == protocol.OutcomeNone {
		err := a.refusal(a.land(release))
		a.closeStageLocked() // the daemon may have changed what is staged
		why, refused := errors.AsType[*move.Refusal](err)
		if err != nil && !refused {
			return nil, err
		}
		a.why = cmp.Or(a.why, why)
	}
	return a.conclude()
}

func (a *arrival) land(release trust.Release) error {
	// A second driver may have delivered an earlier pass after the final one.
	if a.stage == nil || a.flow == nil || !a.flow.applied() || !a.flow.final || !a.stage.Intact() {
		return move.ErrStale
	}
	if err := a.stillOrdered(a.opened); err != nil {
		return err
	}
	arrived := a.stage.Inventory()
	if arrived.Digest(a.Secret.key(forDigest)) != release.Digest {
		return move.ReasonCorrupt.Refuse("what arrived is not what the source released")
	}
	var landErr error
	err := a.workspace().Restore(a.ctx, func(restored workspace.Result) error {
		a.notes = slices.Concat(restored.Notes, a.guardNotes(restored))
		_, landErr = protocol.TransferFinish.Call(a.ctx, a.daemon, protocol.FinishParams{
			ReceiveID: a.id(), Key: a.key, Epoch: a.flow.epoch, Cwd: restored.Dir, Name: a.Terms.Name, Untrusted: a.fromCloud(),
			From:    protocol.Place{Machine: a.account.get().name(a.Move.Source), SessionID: a.Terms.SessionID}.JSON(),
			Machine: a.name(), LeftBehind: a.flow.leftBehind, Notes: a.notes,
		})
		return landErr
	})
	if landErr != nil {
		return landErr
	}
	return a.refuse(move.ReasonWorkspace, err)
}

// Forget implements [move.Target].
func (a *arrival) Forget(_ context.Context, why *move.Refusal) ([]byte, error) {
	a.deciding.Lock()
	defer a.deciding.Unlock()
	a.closeStageLocked()
	a.why = cmp.Or(a.why, why.Reason.Refuse("%s", a.Secret.explain(why)))
	return a.conclude()
}

// conclude ends the move on this machine, and signs how. It goes by the answer
// of forget alone, which is final whatever happened before (R5).
func (a *arrival) conclude() ([]byte, error) {
	forgot, err := protocol.TransferForget.Call(a.ctx, a.daemon, protocol.ForgetParams{
		TransferID: a.id(), SessionID: a.Terms.SessionID, Key: a.key,
	})
	if err != nil {
		return nil, err
	}
	e, known := a.journal.get(a.Move.ID)
	if !known {
		e = a.newEntry(a.opened, settled)
		e.Report.StartedAt, e.Report.WireBytes = a.began.UnixMilli(), a.wire
	}
	var detail landing
	if forgot.Landed {
		outcome, err := a.outcome()
		if err != nil {
			return nil, err
		}
		if outcome.SessionID != a.Terms.SessionID {
			return nil, move.ReasonUnauthorized.Refuse("another chat landed under this move's id")
		}
		detail = landing{Name: outcome.Name, Cwd: outcome.Cwd, Resume: outcome.Resume, Notes: append(outcome.Warnings, a.notes...)}
		e.Report.Name, e.Report.Cwd, e.Report.Resume, e.Report.Notes = detail.Name, detail.Cwd, detail.Resume, detail.Notes
		e.Report.End(move.Landed, time.Now().UnixMilli())
	} else {
		// The person's folder is as it was before the source hears of the refusal.
		a.tidyArrival(a.id(), false)
		if why := cmp.Or(a.why, move.ReasonFailed.Refuse("%s had given the move up", a.name())); e.Report.Reason == "" {
			e.Report.Reason, e.Report.Error = why.Reason, why.Text
		}
		detail.Error = e.Report.Error
		e.Report.End(move.GivenBack, time.Now().UnixMilli())
	}
	a.background.Go(func() { a.retire(e) })

	now := a.account.get()
	return json.Marshal(trust.Sign(now.signing, trust.Receipt{
		Scope: now.roster.Scope(a.Move), Landed: forgot.Landed,
		Reason: string(e.Report.Reason), Detail: a.Secret.seal(forLanding, detail),
	}))
}

// retire tidies up after the receipt has gone, while the chat need not wait for it.
func (a *arrival) retire(e entry) {
	a.deciding.Lock()
	if e.Report.State == move.Landed {
		a.tidyArrival(a.id(), true)
	}
	a.deciding.Unlock()
	if !a.Terms.Standby {
		a.recordArrival(e)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.arrivals[a.Move.ID] == a {
		delete(a.arrivals, a.Move.ID)
	}
}

// tidyArrival keeps or undoes the restore of a move that has ended. If that
// fails, it is tried again when the link next starts.
func (l *Link) tidyArrival(id string, landed bool) {
	var err error
	if _, missing := os.Stat(l.restoreDir(id)); missing == nil {
		restore := workspace.Arrival{State: l.restoreDir(id)}
		if restore.Host, err = l.host(); err == nil && landed {
			err = restore.Done(l.ctx)
		} else if err == nil {
			err = restore.Undo(l.ctx)
		}
	}
	if err == nil {
		err = os.RemoveAll(l.arrivalDir(id))
	}
	if err != nil {
		l.log.Warn("cannot tidy up after a move", "move", id, "error", err)
	}
}
