package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"baton/daemon/durable"
)

// rollBack takes back a restore, whole or cut short, and keeps what was received.
func (j *journal) rollBack(ctx context.Context) error {
	p := j.Plan
	if j.Swap != nil {
		if err := j.revertSwap(ctx); err != nil {
			return err
		}
	}
	switch {
	case j.Kept:
		return nil
	case j.Adopted:
		if err := j.disown(ctx); err != nil {
			return err
		}
		j.Adopted = false
	case j.Fresh && p.Checkout != "":
		if err := j.removeWorktree(ctx); err != nil {
			return err
		}
		j.Fresh = false
	default:
		return nil
	}
	return j.save()
}

func (j *journal) revertSwap(ctx context.Context) error {
	s := j.Swap
	if j.Result != nil { // from here on, the restore is no longer whole
		j.Result = nil
		if err := j.save(); err != nil {
			return err
		}
	}
	r, err := openTop(ctx, s.Top)
	if errors.Is(err, errNoRepository) { // the person deleted it
		j.Swap = nil
		return j.save()
	} else if err != nil {
		return err
	}
	whole, err := s.revert(ctx, r)
	if err != nil {
		return err
	}
	if whole {
		if _, err := r.git(ctx, "update-ref", "-d", savedRef(j.Plan.Tag)); err != nil {
			return err
		}
	}
	if r.top != j.Plan.Checkout { // Baton made this repository or worktree
		if j.Kept, err = j.workedIn(ctx, r); err != nil {
			return err
		}
	}
	j.Swap = nil
	return errors.Join(j.save(), r.tidy(s.Tag))
}

// workedIn reports whether deleting a repository or worktree that Baton made
// would take something of the person's along.
func (j *journal) workedIn(ctx context.Context, r *repo) (bool, error) {
	scan := scanAll
	if j.Adopted { // the folder's files stay; only .git goes
		scan = scanTracked
	}
	st, err := r.status(ctx, scan)
	if err != nil || st.position != j.Swap.From || len(st.edits)+len(st.untracked)+len(st.ignored)+len(st.conflicts) > 0 {
		return true, err
	}
	if j.Plan.Checkout != "" {
		return false, nil
	}
	own, err := r.git(ctx, "for-each-ref", "--count=1", "refs/heads", "refs/tags", "refs/stash")
	return own != "", err
}

// disown moves the clone's .git out of the plain folder again.
func (j *journal) disown(ctx context.Context) error {
	inPlain, inFresh := filepath.Join(j.Plan.Plain, ".git"), filepath.Join(j.Plan.Fresh, ".git")
	if exists(j.cloneMark(j.Plan.Plain)) {
		if err := errors.Join(ctx.Err(), os.RemoveAll(inFresh)); err != nil {
			return err
		}
		if err := moveDir(inPlain, inFresh); err != nil {
			return err
		}
	}
	return os.RemoveAll(inPlain + movingSuffix)
}

// removeWorktree deletes the move's worktree, however far git got in adding it.
func (j *journal) removeWorktree(ctx context.Context) error {
	if err := durable.RemoveAll(j.Plan.Fresh); err != nil {
		return err
	}
	r, err := openTop(ctx, j.Plan.Checkout)
	if errors.Is(err, errNoRepository) {
		return nil
	} else if err != nil {
		return err
	}
	// Not git worktree prune, which would also forget worktrees on unplugged disks.
	worktrees := filepath.Join(r.common, "worktrees")
	children, err := os.ReadDir(worktrees)
	for _, child := range children {
		if strings.HasPrefix(child.Name(), filepath.Base(j.Plan.Fresh)) {
			err = errors.Join(err, durable.RemoveAll(filepath.Join(worktrees, child.Name())))
		}
	}
	return ignoreMissing(err)
}
