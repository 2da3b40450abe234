package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"baton/daemon/durable"
)

// An Arrival is the target's side of one move. For a plan that carries no
// files, its methods only report the folder.
type Arrival struct {
	Plan    Plan
	Staging string // holds the files of the source's capture
	State   string // a folder for this move alone, which must outlive a crash
	// InUse are the folders of the other chats on this machine, at the time of
	// Restore. It leaves their checkouts on the branches that they are on.
	InUse []string
}

// A Result says where a chat's work was restored.
type Result struct {
	Dir   string   `json:"dir"`
	Notes []string `json:"notes,omitempty"` // sentences for people
	Held  []string `json:"held,omitempty"`  // agent configuration that awaits [Host.Accept]
}

// A journal is what a move has done on the target. Each deed is recorded
// before it is done, so that it can be undone whatever crashes.
type journal struct {
	Plan    Plan     `json:"plan"`
	Packs   []string `json:"packs,omitempty"`   // taken in
	Fresh   bool     `json:"fresh,omitempty"`   // the plan's fresh folder is this move's
	Ready   bool     `json:"ready,omitempty"`   // the new clone is complete
	Adopted bool     `json:"adopted,omitempty"` // the clone's .git goes to the plain folder
	Swap    *swap    `json:"swap,omitempty"`
	Result  *Result  `json:"result,omitempty"`
	Kept    bool     `json:"kept,omitempty"` // the person has worked on what was restored

	path   string
	shared bool // another chat works in the plan's checkout
}

var journalFormat = durable.Format[*journal]{Name: "baton.workspace.journal", Version: 1}

func (j *journal) save() error {
	interrupt()
	defer interrupt()
	return journalFormat.Save(j.path, j)
}

func (j *journal) incomingRef() string { return "refs/baton/incoming/" + j.Plan.Tag }

func savedRef(tag string) string { return "refs/baton/saved/" + tag }

// load returns the move's journal, which is blank if the move has done nothing.
func (a Arrival) load() (*journal, error) {
	path, err := filepath.Abs(filepath.Join(a.State, "workspace.json"))
	if err != nil {
		return nil, err
	}
	j, err := journalFormat.Load(path)
	if err != nil {
		return &journal{path: path}, ignoreMissing(err)
	}
	j.path = path
	return j, nil
}

// started reports whether the journal was ever saved.
func (j *journal) started() bool { return j.Plan.Repository != nil }

// begin returns the move's journal. If a repeated check chose another
// destination, what was done for the first is undone.
func (a Arrival) begin(ctx context.Context) (*journal, error) {
	j, err := a.load()
	if err != nil {
		return nil, err
	}
	if j.started() && (j.Swap != nil || j.Plan.store() == a.Plan.store() && j.Plan.top() == a.Plan.top()) {
		return j, nil
	}
	if err := errors.Join(a.Undo(ctx), durable.MkdirAll(a.State)); err != nil {
		return nil, err
	}
	return &journal{Plan: a.Plan, path: j.path}, nil
}

// Receive checks the objects in the staging folder and takes them in. It
// changes no branch and no file of the person's.
func (a Arrival) Receive(ctx context.Context) error {
	if a.Plan.Repository == nil {
		return nil
	}
	j, err := a.begin(ctx)
	if err != nil || j.Swap != nil || j.Adopted || !exists(base.snapshot(a.Staging)) {
		return err
	}
	layers, err := j.read(a.Staging)
	if err != nil {
		return err
	}
	return j.receive(ctx, a.Staging, layers)
}

// Restore puts the arriving state in place: in the planned folder if nothing
// there can be lost, and else in a new worktree or clone. After an error, call
// [Arrival.Undo] or Restore again.
func (a Arrival) Restore(ctx context.Context) (Result, error) {
	if a.Plan.Repository == nil {
		return Result{Dir: a.Plan.Dir}, nil
	}
	j, err := a.begin(ctx)
	if err != nil {
		return Result{}, err
	}
	if j.Result != nil {
		return *j.Result, nil
	}
	if err := j.rollBack(ctx); err != nil { // an earlier try may have been cut
		return Result{}, err
	}
	layers, err := j.read(a.Staging)
	if err != nil {
		return Result{}, err
	}
	if err := j.receive(ctx, a.Staging, layers); err != nil {
		return Result{}, err
	}
	want := layers[len(layers)-1]
	if want.Partial {
		return Result{}, errors.New("the last part of the workspace did not arrive: move the chat again")
	}
	j.shared = !a.Plan.Chosen && slices.ContainsFunc(a.InUse, func(dir string) bool { return checkoutAbove(dir) == j.Plan.Checkout })
	result, err := j.restore(ctx, want)
	if err != nil {
		return Result{}, fmt.Errorf("cannot restore the workspace: %w", err)
	}
	j.Result = &result
	return result, j.save()
}

// Undo takes back all that Receive and Restore did, as far as they got, and
// needs only the State folder for it. What the person has changed since stays.
func (a Arrival) Undo(ctx context.Context) error {
	j, err := a.load()
	if err != nil || !j.started() {
		return err
	}
	if err := j.rollBack(ctx); err != nil {
		return fmt.Errorf("cannot undo the workspace's restore: %w", err)
	}
	if j.Plan.Checkout != "" {
		err = j.dropIncoming(ctx, j.Plan.Checkout)
	} else if j.Fresh && (!j.Kept || !exists(filepath.Join(j.Plan.Fresh, ".git"))) {
		err = durable.RemoveAll(j.Plan.Fresh)
	}
	if err != nil {
		return err
	}
	return durable.RemoveAll(j.path)
}

// Done drops what Undo would have needed, once the chat has landed. It needs
// only the State folder.
func (a Arrival) Done(ctx context.Context) error {
	j, err := a.load()
	if err != nil || !j.started() {
		return err
	}
	if j.Result == nil {
		return errors.New("the workspace was not restored")
	}
	s := j.Swap
	if err := j.publishHeld(); err != nil {
		return err
	}
	if j.Plan.Plain != "" {
		_ = os.Remove(j.cloneMark(s.Top)) // harmless if it stays
		_ = os.Remove(j.Plan.Fresh)       // only if its .git moved out and left it empty
	}
	err = errors.Join(j.dropIncoming(ctx, s.Top), os.RemoveAll(departurePath(j.Plan.Workspaces, j.Plan.Chat, s.Top)))
	if j.Plan.Checkout != "" && j.Plan.Checkout != s.Top {
		err = errors.Join(err, j.dropIncoming(ctx, j.Plan.Checkout))
	}
	if err != nil {
		return err
	}
	return durable.RemoveAll(j.path)
}

// dropIncoming removes the move's ref and scratch files from a checkout, if
// that is still there.
func (j *journal) dropIncoming(ctx context.Context, top string) error {
	r, err := openTop(ctx, top)
	if errors.Is(err, errNoRepository) {
		return nil
	} else if err != nil {
		return err
	}
	_, err = r.git(ctx, "update-ref", "-d", j.incomingRef())
	return errors.Join(err, r.tidy(j.Plan.Tag))
}

// read loads and checks the snapshots in the staging folder.
func (j *journal) read(staging string) ([]snapshot, error) {
	format := objectFormat(j.Plan.Repository.Format)
	layers, err := loadLayers(staging)
	for _, s := range layers {
		err = errors.Join(err, s.validate(format))
	}
	if err != nil {
		return nil, fmt.Errorf("the workspace that arrived is damaged: %w", err)
	}
	return layers, nil
}
