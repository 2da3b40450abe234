package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"baton/client/workspace/internal/crash"
	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/swap"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// A journal is what a move has done on the target. Each deed is recorded
// before it is done, so that it can be undone whatever crashes.
type journal struct {
	Plan     Plan       `json:"plan"`
	Pinned   []string   `json:"pinned,omitempty"` // checkouts whose repositories may have the move's ref
	Fresh    bool       `json:"fresh,omitempty"`  // the plan's fresh folder is this move's
	Locks    []string   `json:"locks,omitempty"`
	Landings []*landing `json:"landings,omitempty"`
	Held     []heldFile `json:"held,omitempty"`
	Result   *Result    `json:"result,omitempty"`
	Kept     bool       `json:"kept,omitempty"` // the person has worked in the fresh folder

	host  Host
	state string // the move's state folder
	locks *locks // nil while no checkout is changed
}

// A landing is the restore of one part.
type landing struct {
	Top     string         `json:"top"`
	Made    bool           `json:"made,omitempty"`  // its .git is the move's
	Store   string         `json:"store,omitempty"` // the checkout of which that .git is a worktree
	Swap    *swap.Swap     `json:"swap,omitempty"`
	Staged  []swap.File    `json:"staged,omitempty"` // content that only the index had
	Arrival *state.Arrival `json:"arrival,omitempty"`
}

var journalFormat = durable.Format[*journal]{Name: "baton.workspace.journal", Version: 2}

func journalFile(state string) string { return filepath.Join(state, "workspace.json") }

// loadJournal returns a blank journal for a move that has done nothing.
func (h Host) loadJournal(state string) (*journal, error) {
	j, err := journalFormat.Load(journalFile(state))
	if err != nil {
		return &journal{host: h, state: state}, tree.IgnoreMissing(err)
	}
	j.host, j.state = h, state
	return j, j.upgrade()
}

// withJournal runs step on a move's journal while it holds the locks that the journal names.
func (h Host) withJournal(ctx context.Context, state string, step func(*journal) error) error {
	j, err := h.loadJournal(state)
	if err != nil {
		return err
	}
	locks := newLocks(h, j.state)
	defer locks.release()
	for slices.ContainsFunc(j.Locks, func(name string) bool { return locks.files[name] == nil }) {
		for _, name := range j.Locks {
			if err := locks.takeNamed(ctx, name); err != nil {
				return err
			}
		}
		if j, err = h.loadJournal(state); err != nil { // another step may have settled it meanwhile
			return err
		}
	}
	j.locks = locks
	return step(j)
}

// started reports whether the journal has a plan.
func (j *journal) started() bool { return j.Plan.Tag != "" }

// save stores the journal, and reserves the checkouts that it holds. The deed that
// follows may be on another drive, which only a full flush comes before.
func (j *journal) save() error {
	if err := j.cache(); err != nil {
		return err
	}
	return durable.SyncPath(j.state)
}

// cache is save for a journal that the next record in Baton's home may take along.
func (j *journal) cache() error {
	crash.Point()
	defer crash.Point()
	if j.locks != nil {
		j.Locks = j.locks.names
	}
	if err := errors.Join(durable.Cached.MkdirAll(j.state), journalFormat.SaveAt(durable.Cached, journalFile(j.state), j)); err != nil || j.locks == nil {
		return err
	}
	return j.locks.reserve()
}

// close removes the journal, which ends its reservations.
func (j *journal) close() error {
	crash.Point()
	if err := durable.RemoveAll(j.state); err != nil {
		return err
	}
	for _, name := range j.Locks {
		_ = os.Remove(j.locks.reservationFile(name)) // one that stays costs a look for the journal
	}
	return nil
}

func (j *journal) incomingRef() string { return "refs/baton/incoming/" + j.Plan.Tag }

// settle ends a restore that still reserves a checkout which another step needs.
func (h Host) settle(ctx context.Context, state string) error {
	return h.withJournal(ctx, state, func(j *journal) (err error) {
		landed := j.Result != nil // a merge or a sweep has no chat to wait for
		if j.Plan.Move != "" && h.Landed == nil {
			return fmt.Errorf("a chat is arriving in %q: try again when `baton moves` shows its end", j.Plan.top())
		} else if j.Plan.Move != "" {
			landed, err = h.Landed(j.Plan.Move, j.Plan.Chat)
		}
		switch {
		case err != nil:
			return err
		case landed:
			return j.done(ctx)
		}
		return j.undo(ctx)
	})
}

// done makes a restore final.
func (j *journal) done(ctx context.Context) error {
	if !j.started() {
		return nil
	} else if j.Result == nil {
		return errors.New("the workspace was not restored")
	}
	if err := j.publishHeld(); err != nil {
		return err
	}
	for _, l := range j.Landings {
		c, err := j.host.reopen(ctx, l.Top, j.Plan.Repository == nil)
		if errors.Is(err, git.ErrNoRepository) { // the person has deleted it
			continue
		} else if err != nil {
			return err
		}
		if err := j.record(ctx, c, l); err != nil {
			return err
		}
		if l.Made {
			j.Pinned = append(j.Pinned, l.Top)
		}
		crash.Point()
	}
	if j.Landings[0].Top != j.Plan.Fresh {
		if err := j.removeFresh(); err != nil {
			return err
		}
	}
	if err := errors.Join(j.unpin(ctx), j.expireSaved(ctx)); err != nil {
		return err
	}
	return j.close()
}

// record enters a landing in its checkout's ledger, and clears its swap away.
func (j *journal) record(ctx context.Context, c checkout, l *landing) error {
	ledger, err := j.host.ledger(c)
	if err != nil {
		return err
	}
	if l.Arrival != nil {
		if err := ledger.Arrived(*l.Arrival); err != nil {
			return err
		}
	}
	if l.Swap != nil {
		if err := j.saveReplaced(ctx, c, l); err != nil {
			return err
		}
		err = l.Swap.Tidy(c.repo)
	}
	if c.repo != nil {
		err = errors.Join(err, os.RemoveAll(j.markFile(c.repo.GitDir)))
	}
	return errors.Join(err, os.RemoveAll(j.host.releasedDeparture(j.Plan.Chat, c.Top)))
}
