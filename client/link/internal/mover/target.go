package mover

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"
	"time"

	"baton/client"
	"baton/client/link/internal/pass"
	"baton/client/move"
	"baton/client/trust"
	"baton/client/workspace"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// A target is this machine as the target of one move. Whether the chat has landed
// is in the daemon's outcome table alone, so a target may be dropped and made
// again at any time. This file has the steps that decide whether the chat lands.
type target struct {
	mover *Mover
	opened
	began time.Time
	used  time.Time // guarded by the mover's mu

	// stateMu makes check, finish and forget exclude each other, and guards the rest.
	stateMu  wait.Mutex
	place    placement
	ride     *ride
	host     workspace.Host
	staging  string // the daemon's folder for this move
	receiver *pass.Receiver
	reader   *passReader
	replaced []string // earlier passes, whose late pages are turned away
	wire     int64
	notes    []string
	why      *move.Refusal // the first reason not to land
}

func (t *target) id() string { return t.Move.ID.String() }

// Check implements [move.Target].
func (t *target) Check(ctx context.Context, sealed move.Description) (none move.Inventory, err error) {
	if t.Terms.Standby {
		if err := t.awaitCommit(ctx); err != nil {
			return none, err
		}
	}
	t.stateMu.Lock()
	defer t.stateMu.Unlock()
	var chat description
	if err := t.Secret.open(forDescription, sealed.Data, &chat); err != nil {
		return none, err
	}
	switch outcome, err := t.mover.outcome(t.id()); {
	case errors.Is(err, client.ErrUnavailable):
		return none, t.refusal(move.ReasonFailed.Refuse("%v", err))
	case err != nil:
		return none, err
	case outcome.State != protocol.OutcomeNone:
		return none, move.ReasonFailed.Refuse("the move has ended on %s", t.name())
	}
	if err := t.check(chat); err != nil {
		return none, t.refusal(err)
	}
	t.expect(chat.Manifest.Session)
	t.replaced = nil
	last := t.reader.resumable()
	if last == nil {
		t.endPassLocked()
	}
	have := t.inventory(chat)
	have.Last = last
	return have, nil
}

func (t *target) name() string { return t.mover.account().Name(t.Move.Target) }

// refusal makes err end the move unless it is transient, and says on which machine it arose.
func (t *target) refusal(err error) error {
	err = t.mover.refuse(move.ReasonFailed, err)
	if why, refused := errors.AsType[*move.Refusal](err); refused {
		return why.Reason.Refuse("on %s: %s", t.name(), why.Text)
	}
	return err
}

func (t *target) check(chat description) error {
	if err := t.mover.stillOrdered(t.opened); err != nil {
		return err
	}
	if t.receiver != nil && (!t.receiver.Intact() || t.place.outdated(chat.Workspace)) {
		t.closeReceiverLocked()
	}
	if t.reader.resumable() != nil && !t.workspace().Stale() {
		return nil // the pass may go on, and its manifest is newer than a parked description
	}
	dir, err := t.receive(chat.Manifest, nil)
	if err != nil {
		return err
	}
	if t.receiver != nil && t.receiver.Intact() && !t.workspace().Stale() {
		// A standby's copy is checked again and again. Its daemon may have restarted, and it must not look abandoned.
		_ = t.flush() // the end of a pass reports any fault
		_ = os.Chtimes(t.mover.targetDir(t.id()), time.Time{}, time.Now())
		return nil
	}
	t.closeReceiverLocked()
	return t.openReceiver(dir, chat)
}

// receive has the daemon vet a manifest and open the move's staging folder.
func (t *target) receive(manifest protocol.Manifest, keep map[string]int64) (dir string, err error) {
	if manifest.TransferID != t.id() || manifest.SessionID != t.Terms.SessionID {
		return "", move.ReasonUnauthorized.Refuse("the source sent another chat than the one that was ordered")
	}
	raw, err := json.Marshal(manifest)
	if err != nil {
		return "", err
	}
	opened, err := protocol.TransferReceive.Call(t.mover.ctx, t.mover.daemon, protocol.ReceiveParams{
		Manifest: raw, Staging: &protocol.Staging{Key: t.mover.key, Name: t.Terms.Name, Keep: keep},
	})
	return opened.Dir, err
}

// Finish implements [move.Target]. If it cannot land the chat it forgets the move unasked (R5).
func (t *target) Finish(ctx context.Context, data []byte) ([]byte, error) {
	release, err := verifyStatement[trust.Release](ctx, t.mover, t.Move.Source, t.Move, data)
	if err != nil {
		return nil, t.refusal(err)
	}
	if err := t.awaitLead(ctx); err != nil {
		return nil, err
	}
	t.stateMu.Lock()
	defer t.stateMu.Unlock()
	outcome, err := t.mover.outcome(t.id())
	if err != nil {
		return nil, err
	}
	if outcome.State == protocol.OutcomeNone {
		err := t.refusal(t.land(release))
		t.closeReceiverLocked() // the daemon may have changed what is staged
		why, refused := errors.AsType[*move.Refusal](err)
		if err != nil && !refused {
			return nil, err
		}
		t.why = cmp.Or(t.why, why)
	}
	return t.conclude()
}

func (t *target) land(release trust.Release) error {
	if t.Terms.Standby {
		return move.ReasonUnauthorized.Refuse("the order is for a standby, under which no chat lands")
	}
	// A second driver may have delivered an earlier pass after the final one.
	if t.receiver == nil || t.reader == nil || !t.reader.applied() || !t.reader.final || !t.receiver.Intact() {
		return move.ErrStale
	}
	if err := t.mover.stillOrdered(t.opened); err != nil {
		return err
	}
	arrived := t.receiver.Inventory()
	if arrived.Digest(t.Secret.key(forDigest)) != release.Digest {
		return move.ReasonCorrupt.Refuse("what arrived is not what the source released")
	}
	if t.ride != nil {
		if err := t.placeRider(); err != nil {
			return err
		}
	}
	t.mover.options.Landing(t.Terms)
	var landErr error
	err := t.workspace().Restore(t.mover.ctx, func(restored workspace.Result) error {
		t.notes = slices.Concat(restored.Notes, guardNotes(restored, cmp.Or(t.Terms.Name, t.Terms.Chat)))
		_, landErr = protocol.TransferFinish.Call(t.mover.ctx, t.mover.daemon, protocol.FinishParams{
			ReceiveID: t.id(), Key: t.mover.key, Epoch: t.reader.epoch, Cwd: restored.Dir, Name: t.Terms.Name, Untrusted: t.fromCloud(),
			From:    protocol.Place{Machine: t.mover.account().Name(t.Move.Source), SessionID: t.Terms.SessionID}.JSON(),
			Machine: t.name(), LeftBehind: t.reader.leftBehind, Notes: t.notes, Setup: t.setup(restored.Dir),
		})
		return landErr
	})
	if landErr != nil {
		return landErr
	}
	return t.mover.refuse(move.ReasonWorkspace, err)
}

// setup returns the order's set-up command for the folder that the chat lands in, or nil.
func (t *target) setup(dir string) *protocol.Setup {
	if t.Terms.Setup == "" {
		return nil
	}
	return &protocol.Setup{Command: t.Terms.Setup, Folder: workspace.Identity(dir)}
}

// Forget implements [move.Target].
func (t *target) Forget(_ context.Context, why *move.Refusal) ([]byte, error) {
	t.stateMu.Lock()
	defer t.stateMu.Unlock()
	t.closeReceiverLocked()
	t.why = cmp.Or(t.why, why.Reason.Refuse("%s", t.Secret.explain(why)))
	return t.conclude()
}

// conclude ends the move on this machine, and signs how. It goes by the answer
// of forget alone, which is final whatever happened before (R5).
func (t *target) conclude() ([]byte, error) {
	landed, err := t.mover.forget(t.id(), t.Terms.SessionID)
	if err != nil {
		return nil, err
	}
	t.mover.mu.Lock()
	t.mover.concluded.Signal()
	t.mover.mu.Unlock()
	e, known := t.mover.journal.get(t.Move.ID)
	if !known {
		e = t.mover.newEntry(t.opened, settled)
		e.Report.StartedAt, e.Report.WireBytes = t.began.UnixMilli(), t.wire
	}
	var detail receiptDetail
	if landed {
		outcome, err := t.mover.outcome(t.id())
		if err != nil {
			return nil, err
		}
		if outcome.SessionID != t.Terms.SessionID {
			return nil, move.ReasonUnauthorized.Refuse("another chat landed under this move's id")
		}
		if e.Step != settled || !known { // or else this is a repeat, and the standby may have ended since
			if err := t.mover.standByAtHome(t.Terms, outcome.Name); err != nil {
				return nil, err
			}
		}
		detail = receiptDetail{Name: outcome.Name, Cwd: outcome.Cwd, Resume: outcome.Resume, Notes: append(outcome.Warnings, t.notes...)}
		e.Report.Name, e.Report.Cwd, e.Report.Resume, e.Report.Notes = detail.Name, detail.Cwd, detail.Resume, detail.Notes
		e.Report.End(move.Landed, time.Now().UnixMilli())
	} else {
		// The person's folder is as it was before the source hears of the refusal.
		t.mover.tidyTarget(t.id(), false)
		if why := cmp.Or(t.why, move.ReasonFailed.Refuse("%s had given the move up", t.name())); e.Report.Reason == "" {
			e.Report.Reason, e.Report.Error = why.Reason, why.Text
		}
		detail.Error = e.Report.Error
		e.Report.End(move.GivenBack, time.Now().UnixMilli())
	}
	t.mover.background.Go(func() { t.retire(e) })

	now := t.mover.account()
	return json.Marshal(trust.Sign(now.Signing, trust.Receipt{
		Scope: now.Roster.Scope(t.Move), Landed: landed,
		Reason: string(e.Report.Reason), Detail: t.Secret.seal(forReceipt, detail),
	}))
}

// retire tidies up after a move that has ended. The receipt does not wait for it.
func (t *target) retire(e Entry) {
	t.stateMu.Lock()
	if e.Report.State == move.Landed {
		t.mover.tidyTarget(t.id(), true)
	}
	t.stateMu.Unlock()
	if err := t.retireBackup(e.Report.State == move.Landed); err != nil {
		t.mover.log.Warn("cannot tidy up a chat's backup", "move", t.Move.ID, "error", err)
	}
	if !t.Terms.Standby {
		t.mover.recordEnded(e)
	}
	t.mover.mu.Lock()
	defer t.mover.mu.Unlock()
	if t.mover.targets[t.Move.ID] == t {
		delete(t.mover.targets, t.Move.ID)
	}
}

// takeUp returns the target that goes on with this standby under the given order.
func (t *target) takeUp(o opened) (move.Target, error) {
	if o.Terms.Standby {
		return t, nil
	} else if !o.continues(t.opened) {
		return nil, errNotTheStandby
	}
	t.stateMu.Lock()
	defer t.stateMu.Unlock()
	t.endPassLocked()
	t.mover.mu.Lock()
	defer t.mover.mu.Unlock()
	if now := t.mover.targets[o.Move.ID]; now != t && now != nil {
		return now, nil
	}
	next := &target{
		mover: t.mover, opened: o, began: time.Now(), used: time.Now(),
		place: t.place, host: t.host, staging: t.staging, receiver: t.receiver,
	}
	t.mover.targets[o.Move.ID], t.receiver = next, nil
	return next, nil
}
