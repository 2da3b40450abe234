package workspace

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"baton/client/workspace/internal/tree"
)

// An Arrival is the target's side of one move. For a plan that carries no
// files, its methods only report the folder.
type Arrival struct {
	Host    Host
	Plan    Plan
	Staging string // holds the files of the source's capture
	State   string // the absolute path of a folder for this move alone, which must outlive a crash
	// InUse returns the folders of the other chats on this machine. It may be nil.
	InUse func() ([]string, error)
	// LastCopy means that the source is lost, so a large file that cannot be put together is left out.
	LastCopy bool
}

// A Result says where a chat's work was restored.
type Result struct {
	Dir   string   `json:"dir"`
	Notes []string `json:"notes,omitempty"` // sentences for people
	Held  []string `json:"held,omitempty"`  // agent configuration that awaits [Host.Accept]
}

// Stale reports whether the planned folder has gone or been replaced, or its stock has
// changed, so that the move must be checked again. It is false once a restore has begun.
func (a Arrival) Stale() bool {
	p := a.Plan
	if j, err := a.Host.loadJournal(a.State); err != nil || len(j.Landings) > 0 || p.Fresh == "" {
		return false
	}
	return slices.ContainsFunc(p.Stock, Stocked.touched) ||
		p.Plain != "" && !tree.IsDir(p.Plain) || p.Identity != "" && p.Identity != tree.Identity(filepath.Join(p.Checkout, ".git"))
}

// Receive checks the objects in the staging folder and takes them in, so that
// less is left to do while the chat is frozen. It changes no branch and no file
// of the person's.
func (a Arrival) Receive(ctx context.Context) error {
	if a.Plan.Repository == nil || !tree.Exists(baseLayer.snapshot(a.Staging)) {
		return nil
	}
	j, err := a.begin(ctx)
	if err != nil || len(j.Landings) > 0 {
		return err
	}
	return a.withCapture(ctx, j, (*restore).receive)
}

// Restore puts the arriving work in place: in the planned folder if nothing there
// can be lost, and else in a worktree or a clone of Baton's. It then calls land,
// whose error it returns. Until [Arrival.Done] or [Arrival.Undo], no other move
// sees the checkout. After an error, call Undo or Restore again.
func (a Arrival) Restore(ctx context.Context, land func(Result) error) error {
	if a.Plan.Fresh == "" {
		if tree.Exists(baseLayer.snapshot(a.Staging)) {
			return errors.New("the chat's folder has become a repository during the move: move it again")
		}
		return land(Result{Dir: a.Plan.Dir})
	}
	if _, err := a.begin(ctx); err != nil {
		return err
	}
	return a.Host.withJournal(ctx, a.State, func(j *journal) error {
		if !j.started() {
			j.Plan = a.Plan
		}
		if j.Result == nil {
			if err := a.withCapture(ctx, j, (*restore).run); err != nil {
				return fmt.Errorf("cannot restore the workspace: %w", err)
			}
		}
		return land(*j.Result)
	})
}

// withCapture checks the capture in the staging folder, and runs step on it.
func (a Arrival) withCapture(ctx context.Context, j *journal, step func(*restore, context.Context) error) error {
	arrived, err := openShipment(a.Staging)
	if err == nil {
		defer arrived.close()
		for _, layer := range arrived.layers {
			err = errors.Join(err, layer.validate(j.Plan.Repository))
		}
	}
	if err != nil {
		return fmt.Errorf("the workspace that arrived is damaged: %w", err)
	}
	return step(&restore{journal: j, shipment: arrived, listInUse: a.InUse, stock: a.Plan.Stock, lastCopy: a.LastCopy}, ctx)
}

// begin returns the move's journal. If a repeated check chose another
// destination, what was done for the first is undone.
func (a Arrival) begin(ctx context.Context) (*journal, error) {
	j, err := a.Host.loadJournal(a.State)
	if err != nil {
		return nil, err
	}
	samePlace := j.Plan.top() == a.Plan.top() && j.Plan.Identity == a.Plan.Identity
	if j.started() && (len(j.Landings) > 0 || samePlace) {
		return j, nil
	} else if j.started() {
		err = a.Undo(ctx)
	}
	return &journal{Plan: a.Plan, host: a.Host, state: j.state}, err
}

// Undo takes back all that Receive and Restore did, as far as they got, and needs
// only the host and the state folder for it. What the person has changed since stays.
func (a Arrival) Undo(ctx context.Context) error {
	return a.Host.withJournal(ctx, a.State, func(j *journal) error { return j.undo(ctx) })
}

// Done records the arrival and drops what Undo would have needed, once the chat
// has landed. It needs only the host and the state folder.
func (a Arrival) Done(ctx context.Context) error {
	return a.Host.withJournal(ctx, a.State, func(j *journal) error { return j.done(ctx) })
}
