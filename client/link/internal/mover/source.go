package mover

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"sync/atomic"
	"time"

	"baton/client/link/internal/standby"

	"github.com/google/uuid"

	"baton/client/link/internal/pass"
	"baton/client/move"
	"baton/client/trust"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// A source is this machine as the source of one move. This file has the steps
// that decide who owns the chat.
type source struct {
	mover  *Mover
	id     uuid.UUID
	keeper *standby.Keeper // runs while the move stands by

	listed atomic.Pointer[listing]
	seat   seat

	// stateMu is held from reading the move's step to writing the next.
	stateMu wait.Mutex

	// sendMu guards the rest, and may be held for as long as a turn runs.
	sendMu wait.Mutex
	sender pass.Sender
	writer *passWriter
}

func (s *source) entry() Entry {
	e, _ := s.mover.journal.get(s.id)
	return e
}

// checkActive returns the entry, or refuses if the move should not go on.
func (s *source) checkActive() (Entry, error) {
	e := s.entry()
	switch {
	case e.withdrawn(), e.Step == settled:
		return e, e.Report.Reason.Known().Refuse("%s", e.Report.Error)
	case e.Cancel:
		return e, errCancelled
	case e.Step == dropped, e.Step == "":
		return e, errStandbyOff
	}
	return e, cmp.Or(s.mover.checkLead(e), s.mover.stillOrdered(e.opened))
}

var errCancelled = move.ReasonCancelled.Refuse("the move was cancelled")

// advance journals a change to a move that still goes on.
func (s *source) advance(change func(*Entry) error) (Entry, error) {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	e, err := s.checkActive()
	if err != nil || e.Step == released {
		return e, err
	}
	if err := change(&e); err != nil {
		return e, err
	}
	return e, s.mover.refuse(move.ReasonFailed, s.mover.journal.put(e))
}

// Release implements [move.Source].
func (s *source) Release(context.Context) ([]byte, error) {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	e, err := s.advance(func(e *Entry) error {
		if e.Step != frozen || s.writer == nil || !s.writer.header.Final || !s.writer.ended.Load() {
			return move.ErrStale
		}
		sent, err := s.sender.Inventory()
		if err != nil {
			return err
		}
		a := s.mover.account()
		e.Step, e.Report.Released = released, true
		e.Release, err = json.Marshal(trust.Sign(a.Signing, trust.Release{
			Scope: a.Roster.Scope(e.Move), Digest: sent.Digest(e.Secret.key(forDigest)),
		}))
		return err
	})
	if err != nil {
		return nil, err
	}
	return e.Release, nil
}

// Withdraw implements [move.Source].
func (s *source) Withdraw(_ context.Context, why *move.Refusal) (move.Result, error) {
	return s.withdraw(why.Reason, s.entry().Secret.explain(why), false)
}

// withdraw gives the chat back if it was never released, or by force.
func (s *source) withdraw(reason move.Reason, text string, force bool) (move.Result, error) {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	e := s.entry()
	switch {
	case e.Step == accepted, e.Step == frozen:
		e.Step = withdrawn
	case e.Step == released && force:
		e.Step, reason, text = forced, move.ReasonForced, "taken back by force: "+e.Report.To+" may have the chat too"
	case e.withdrawn():
		return s.giveBackLocked(e)
	default:
		return e.result(), nil
	}
	e.Report.Reason, e.Report.Error = reason, text
	if err := s.mover.journal.put(e); err != nil {
		return move.Result{}, err
	}
	return s.giveBackLocked(e)
}

// giveBackLocked has the daemon end the freeze, and settles the move.
func (s *source) giveBackLocked(e Entry) (move.Result, error) {
	params := e.endParams()
	params.Hold = e.Step == forced
	if _, err := protocol.TransferAbort.Call(s.mover.ctx, s.mover.daemon, params); err != nil {
		// A chat that has come back has committed this move (R7), and force comes too late.
		if outcome, _ := s.mover.outcome(params.TransferID); outcome.State != protocol.OutcomeCommitted {
			return move.Result{}, err
		}
		return s.settleLocked(e, move.Landed)
	}
	if e.StoodBy {
		if err := s.mover.standByAtHome(e.Terms, e.Terms.Chat); err != nil {
			return move.Result{}, err
		}
	}
	e.Report.Released = false
	s.mover.options.GivenBack(e.Report)
	return s.settleLocked(e, move.GivenBack)
}

// A receiptDetail is what a receipt seals.
type receiptDetail struct {
	Name   string   `json:"name,omitempty"`
	Cwd    string   `json:"cwd,omitempty"`
	Notes  []string `json:"notes,omitempty"`
	Resume []string `json:"resume,omitempty"`
	Error  string   `json:"error,omitempty"`
}

// Settle implements [move.Source]. It needs no journal record before it acts:
// after a crash the target gives the same receipt again.
func (s *source) Settle(ctx context.Context, data []byte) (move.Result, error) {
	about := s.entry().Move
	receipt, unverified := verifyStatement[trust.Receipt](ctx, s.mover, about.Target, about, data)
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	e := s.entry()
	switch {
	case e.withdrawn():
		return s.giveBackLocked(e)
	case e.Step == settled:
		return e.result(), nil
	case unverified != nil:
		return move.Result{}, unverified
	case receipt.Landed && e.Step != released:
		return move.Result{}, move.ReasonUnauthorized.Refuse("%s says that it has a chat that was never released", e.Report.To)
	}
	var detail receiptDetail
	_ = e.Secret.open(forReceipt, receipt.Detail, &detail) // the signature decides, not the detail
	if !receipt.Landed {
		e.Report.Reason, e.Report.Error = move.Reason(receipt.Reason).Known(), detail.Error
		return s.giveBackLocked(e)
	}
	return s.commitLocked(e, detail)
}

func (s *source) commitLocked(e Entry, detail receiptDetail) (move.Result, error) {
	params := e.endParams()
	params.To = protocol.Place{Machine: e.Report.To, SessionID: e.Terms.SessionID, Cwd: detail.Cwd}.JSON()
	if _, err := protocol.TransferCommit.Call(s.mover.ctx, s.mover.daemon, params); err != nil {
		return move.Result{}, err
	}
	left, err := s.mover.leaving(e)
	if err == nil {
		err = left.Done(s.mover.ctx)
	}
	if err != nil {
		s.mover.log.Warn("`baton gc` will keep the work that this chat has left here", "move", s.id, "error", err)
	}
	e.Report.Name, e.Report.Cwd, e.Report.Resume = detail.Name, detail.Cwd, detail.Resume
	e.Report.Notes = append(e.Report.Notes, detail.Notes...)
	defer s.mover.options.Left.Ring()
	return s.settleLocked(e, move.Landed)
}

func (s *source) settleLocked(e Entry, state move.State) (move.Result, error) {
	e.Step = settled
	e.Report.End(state, time.Now().UnixMilli())
	if err := s.mover.journal.put(e); err != nil {
		return move.Result{}, err
	}
	s.mover.log.Info("a move has ended", "move", s.id, "to", e.Report.To, "state", state, "reason", e.Report.Reason)
	s.mover.background.Go(func() {
		s.mover.resumeStandby(e)
		s.cleanUp()
	})
	return e.result(), nil
}

func (s *source) cleanUp() {
	s.sendMu.Lock() // no pass is being opened
	defer s.sendMu.Unlock()
	s.endPassLocked()
	if err := os.RemoveAll(s.mover.sourceDir(s.id)); err != nil {
		s.mover.log.Warn("cannot remove a move's scratch folder", "error", err)
	}
	s.mover.mu.Lock()
	defer s.mover.mu.Unlock()
	delete(s.mover.sources, s.id)
}

// accept journals a move that is new, or that takes up a standby. It does nothing to any other.
func (s *source) accept(e Entry) (isNew bool, _ error) {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	switch before := s.entry(); {
	case before.Step == "":
	case !before.standsBy():
		return false, nil
	case !e.continues(before.opened):
		return false, errNotTheStandby
	case before.Step == dropped:
		e.Step, e.Report.Reason, e.Report.Error = withdrawn, errStandbyOff.Reason, errStandbyOff.Text
	default:
		e.Terms.Cwd, e.StoodBy = before.Terms.Cwd, true
		if len(e.Terms.Party.Chats) < 2 { // in a party, describing the folder again finds the lead
			e.Folder, e.Workspace = before.Folder, before.Workspace
		}
		defer s.keeper.Wake()
	}
	return true, s.mover.journal.put(e)
}

// changeAt journals a change if the move is at the given step.
func (s *source) changeAt(at step, change func(*Entry)) error {
	s.stateMu.Lock()
	defer s.stateMu.Unlock()
	e := s.entry()
	if e.Step != at {
		return nil
	}
	change(&e)
	return s.mover.journal.put(e)
}
