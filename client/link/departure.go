package link

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"baton/client/link/internal/pass"
	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// A departure is this machine as the source of one move. This file has the
// steps that decide who owns the chat; describe.go, capture.go and outflow.go
// have those that only read it.
type departure struct {
	*Link
	id uuid.UUID

	// deciding is held from reading the move's stage to writing the next.
	deciding wait.Mutex

	listed atomic.Pointer[listing]

	// sending guards the rest, and may be held for as long as a turn runs.
	sending wait.Mutex
	sender  pass.Sender
	flow    *outflow
}

// departureOf returns the one departure of a move that is in the journal, or about to be.
func (l *Link) departureOf(id uuid.UUID) *departure {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := l.departures[id]
	if d == nil {
		d = &departure{Link: l, id: id}
		// A settled move only answers from the journal, which needs no lock.
		if e, _ := l.journal.get(id); e.Stage != settled {
			l.departures[id] = d
		}
	}
	return d
}

// departure finds the move that a relay's call is about, and journals it if it is new.
func (l *Link) departure(ctx context.Context, ref relayproto.Ref) (*departure, error) {
	if e, known := l.journal.get(ref.Move); known && e.Leaving && (!e.standsBy() || ref.Order == nil) {
		return l.departureOf(ref.Move), nil
	} else if known && !e.Leaving {
		return nil, move.ReasonUnauthorized.Refuse("this machine is not the source of that move")
	}
	o, expires, err := l.openOrder(ctx, ref, func(o trust.Order) (trust.Key, []byte) { return o.Source, o.ForSource })
	if err != nil {
		return nil, err
	}
	d := l.departureOf(ref.Move)
	d.deciding.Lock()
	defer d.deciding.Unlock()
	switch e, known := l.journal.get(ref.Move); {
	case known && (!e.standsBy() || o.Terms.Standby):
		return d, nil
	case o.Terms.Standby: // only this machine's own command starts one
		return nil, errStandbyOff
	}
	e := l.newEntry(o, accepted)
	if late := time.Since(time.Unix(expires, 0)); late > 0 { // R6
		e.Stage, e.Report.Reason = withdrawn, move.ReasonExpired
		e.Report.Error = "by the clock of " + e.Report.From + ", the order expired " + late.Round(time.Second).String() +
			" ago: check both machines' clocks, and move again"
	}
	return d, d.acceptLocked(e)
}

func (l *Link) newEntry(o opened, at stage) entry {
	a := l.account.get()
	return entry{opened: o, Stage: at, Leaving: o.Move.Source == a.key, Report: move.Report{
		MoveID: o.Move.ID.String(), State: move.Moving, SessionID: o.Terms.SessionID, Name: o.Terms.Chat,
		From: a.name(o.Move.Source), To: a.name(o.Move.Target), StartedAt: time.Now().UnixMilli(),
		Progress: move.Progress{Phase: move.PhaseCheck}, LeftBehind: []string{},
	}}
}

func (d *departure) entry() entry {
	e, _ := d.journal.get(d.id)
	return e
}

// scratch holds the capture of the workspace.
func (d *departure) scratch() string { return d.departureDir(d.id) }

func (l *Link) departureDir(id uuid.UUID) string {
	return filepath.Join(l.dir, "departures", id.String())
}

// freezeKey is what makes the freeze this link's alone (R3).
func (e entry) freezeKey() string { return hex.EncodeToString(e.Secret.key(forFreeze)) }

// goesOn returns the entry, or refuses if the move should not go on.
func (d *departure) goesOn() (entry, error) {
	e := d.entry()
	switch {
	case e.Stage == withdrawn, e.Stage == forced, e.Stage == settled:
		return e, e.Report.Reason.Known().Refuse("%s", e.Report.Error)
	case e.Cancel:
		return e, errCancelled
	case e.Stage == dropped, e.Stage == "":
		return e, errStandbyOff
	}
	return e, d.stillOrdered(e.opened)
}

var errCancelled = move.ReasonCancelled.Refuse("the move was cancelled")

// advance journals a change to a move that still goes on.
func (d *departure) advance(change func(*entry) error) (entry, error) {
	d.deciding.Lock()
	defer d.deciding.Unlock()
	e, err := d.goesOn()
	if err != nil || e.Stage == released {
		return e, err
	}
	if err := change(&e); err != nil {
		return e, err
	}
	return e, d.refuse(move.ReasonFailed, d.journal.put(e))
}

// Release implements [move.Source].
func (d *departure) Release(context.Context) ([]byte, error) {
	d.sending.Lock()
	defer d.sending.Unlock()
	e, err := d.advance(func(e *entry) error {
		if e.Stage != frozen || d.flow == nil || !d.flow.final || !d.flow.ended.Load() {
			return move.ErrStale
		}
		sent, err := d.sender.Inventory()
		if err != nil {
			return err
		}
		a := d.account.get()
		e.Stage, e.Report.Released = released, true
		e.Release, err = json.Marshal(trust.Sign(a.signing, trust.Release{
			Scope: a.roster.Scope(e.Move), Digest: sent.Digest(e.Secret.key(forDigest)),
		}))
		return err
	})
	if err != nil {
		return nil, err
	}
	return e.Release, nil
}

// Withdraw implements [move.Source].
func (d *departure) Withdraw(_ context.Context, why *move.Refusal) (move.Result, error) {
	return d.withdraw(why.Reason, d.entry().Secret.explain(why), false)
}

// withdraw gives the chat back if it was never released, or by force.
func (d *departure) withdraw(reason move.Reason, text string, force bool) (move.Result, error) {
	d.deciding.Lock()
	defer d.deciding.Unlock()
	e := d.entry()
	switch {
	case e.Stage == accepted, e.Stage == frozen:
		e.Stage = withdrawn
	case e.Stage == released && force:
		e.Stage, reason, text = forced, move.ReasonForced, "taken back by force: "+e.Report.To+" may have the chat too"
	default:
		return d.thaw(e)
	}
	e.Report.Reason, e.Report.Error = reason, text
	if err := d.journal.put(e); err != nil {
		return move.Result{}, err
	}
	return d.thaw(e)
}

// thaw ends the freeze of a move that the journal has as withdrawn or forced.
// Of any other it only says how it stands. The caller holds d.deciding.
func (d *departure) thaw(e entry) (move.Result, error) {
	if e.Stage != withdrawn && e.Stage != forced {
		return e.result(), nil
	}
	return d.abort(e)
}

func (d *departure) abort(e entry) (move.Result, error) {
	params := e.endParams()
	params.Hold = e.Stage == forced
	if _, err := protocol.TransferAbort.Call(d.ctx, d.daemon, params); err != nil {
		// A chat that has come back has committed this move (R7), and force comes too late.
		outcome, _ := protocol.TransferOutcome.Call(d.ctx, d.daemon, protocol.OutcomeParams{TransferID: params.TransferID})
		if outcome.State != protocol.OutcomeCommitted {
			return move.Result{}, err
		}
		e.Report.Reason, e.Report.Error = "", ""
		return d.settle(e, move.Landed)
	}
	e.Report.Released = false
	return d.settle(e, move.GivenBack)
}

func (e entry) endParams() protocol.EndParams {
	return protocol.EndParams{SessionID: e.Terms.SessionID, TransferID: e.Move.ID.String(), Key: e.freezeKey()}
}

// A landing is what a receipt seals.
type landing struct {
	Name   string   `json:"name,omitempty"`
	Cwd    string   `json:"cwd,omitempty"`
	Notes  []string `json:"notes,omitempty"`
	Resume []string `json:"resume,omitempty"`
	Error  string   `json:"error,omitempty"`
}

// Settle implements [move.Source]. It needs no journal record before it acts:
// after a crash the target gives the same receipt again.
func (d *departure) Settle(ctx context.Context, data []byte) (move.Result, error) {
	receipt, unverified := verify(ctx, d.Link, func(a account) (trust.Receipt, error) {
		m := d.entry().Move
		return said[trust.Receipt](a, m.Target, m, data)
	})
	d.deciding.Lock()
	defer d.deciding.Unlock()
	e := d.entry()
	switch {
	case e.Stage == withdrawn, e.Stage == forced, e.Stage == settled:
		return d.thaw(e)
	case unverified != nil:
		return move.Result{}, d.refuse(move.ReasonUnauthorized, unverified)
	case receipt.Landed && e.Stage != released:
		return move.Result{}, move.ReasonUnauthorized.Refuse("%s says that it has a chat that was never released", e.Report.To)
	}
	var detail landing
	_ = e.Secret.open(forLanding, receipt.Detail, &detail) // the signature decides, not the detail
	if !receipt.Landed {
		e.Report.Reason, e.Report.Error = move.Reason(receipt.Reason).Known(), detail.Error
		return d.abort(e)
	}
	return d.commit(e, detail)
}

func said[T trust.AboutMove](a account, by trust.Key, m trust.Move, data []byte) (statement T, err error) {
	var signed trust.Signed[T]
	if err := json.Unmarshal(data, &signed); err != nil {
		return statement, errors.New("the relay sent something other than " + statement.Context())
	}
	return trust.Said(a.roster, by, m, signed)
}

func (d *departure) commit(e entry, detail landing) (move.Result, error) {
	params := e.endParams()
	params.To = protocol.Place{Machine: e.Report.To, SessionID: e.Terms.SessionID, Cwd: detail.Cwd}.JSON()
	if _, err := protocol.TransferCommit.Call(d.ctx, d.daemon, params); err != nil {
		return move.Result{}, err
	}
	left, err := d.leaving(e)
	if err == nil {
		err = left.Done(d.ctx)
	}
	if err != nil {
		d.log.Warn("`baton gc` will keep the work that this chat has left here", "move", d.id, "error", err)
	}
	e.Report.Name, e.Report.Cwd, e.Report.Resume = detail.Name, detail.Cwd, detail.Resume
	e.Report.Notes = append(e.Report.Notes, detail.Notes...)
	return d.settle(e, move.Landed)
}

func (d *departure) settle(e entry, state move.State) (move.Result, error) {
	e.Stage = settled
	e.Report.End(state, time.Now().UnixMilli())
	if err := d.journal.put(e); err != nil {
		return move.Result{}, err
	}
	d.log.Info("a move has ended", "move", d.id, "to", e.Report.To, "state", state, "reason", e.Report.Reason)
	d.background.Go(func() {
		d.afterMove(e)
		d.cleanUp()
	})
	return e.result(), nil
}

func (d *departure) cleanUp() {
	d.endPass()
	if err := os.RemoveAll(d.scratch()); err != nil {
		d.log.Warn("cannot remove a move's scratch folder", "error", err)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.departures, d.id)
}

func (e entry) result() move.Result {
	if e.Stage != settled {
		return move.Result{State: move.Moving}
	}
	return move.Result{State: e.Report.State, Reason: e.Report.Reason, Detail: e.Secret.seal(forReport, e.Report)}
}
