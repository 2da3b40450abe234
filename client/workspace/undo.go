package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/swap"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// undo takes back all that the move has done.
func (j *journal) undo(ctx context.Context) error {
	if !j.started() {
		return nil
	}
	if err := errors.Join(j.rollBack(ctx), j.unpin(ctx)); err != nil {
		return errors.Join(errors.New("cannot undo the workspace's restore"), err)
	}
	if err := j.removeFresh(); err != nil {
		return err
	}
	return j.close()
}

// rollBack takes back a restore, whole or cut short, and keeps what was received.
func (j *journal) rollBack(ctx context.Context) error {
	if j.Result != nil { // from here on, the restore is no longer whole
		j.Result = nil
		if err := j.save(); err != nil {
			return err
		}
	}
	j.Held = nil
	for len(j.Landings) > 0 {
		last := len(j.Landings) - 1
		l := j.Landings[last]
		if err := j.revert(ctx, l); err != nil {
			return err
		}
		if j.Landings = j.Landings[:last]; l.Swap != nil || l.Made {
			if err := j.save(); err != nil {
				return err
			}
		}
	}
	if j.Fresh && j.Plan.Checkout != "" && !j.Kept {
		return errors.Join(j.removeFresh(), j.forgetWorktrees(ctx, j.Plan.Checkout, filepath.Base(j.Plan.Fresh)))
	}
	return nil
}

func (j *journal) revert(ctx context.Context, l *landing) error {
	c, err := j.host.reopen(ctx, l.Top, j.Plan.Repository == nil)
	gone := errors.Is(err, git.ErrNoRepository) // never made, or deleted by the person
	if err != nil && !gone {
		return err
	}
	if !gone && l.Swap != nil {
		if err := l.Swap.Revert(ctx, c.repo); err != nil {
			return err
		}
		l.Staged = nil // the index has it again
		if err := errors.Join(j.saveReplaced(ctx, c, l), l.Swap.Tidy(c.repo)); err != nil {
			return err
		}
	}
	ours := !gone && c.repo != nil && (l.Made && tree.Exists(j.markFile(c.repo.GitDir)) || l.Top == j.Plan.Fresh && l.Swap != nil)
	if ours {
		if worked, err := workedIn(ctx, c.repo, l); err != nil {
			return err
		} else if worked {
			return j.keep(c.repo, l)
		}
	}
	if !l.Made || j.Kept && j.Landings[0].Top == j.Plan.Fresh {
		return nil
	}
	dotGit := filepath.Join(l.Top, ".git")
	if ours {
		// In two steps, so that a crash leaves no half of a repository.
		if err := errors.Join(os.RemoveAll(dotGit+movingSuffix), durable.Rename(dotGit, dotGit+movingSuffix)); err != nil {
			return err
		}
	}
	if err := durable.RemoveAll(dotGit + movingSuffix); err != nil || l.Top == j.Plan.Plain {
		return err
	}
	outer := tree.Tree{Top: j.Landings[0].Top}
	path, _ := tree.Within(outer.Top, l.Top)
	outer.Prune(path, nil)
	return j.forgetWorktrees(ctx, l.Store, filepath.Base(j.Plan.Fresh)+"-"+key(path))
}

// keep leaves a repository that the move made to the person, with all that it needs.
func (j *journal) keep(r *git.Repo, l *landing) error {
	if j.Landings[0].Top == j.Plan.Fresh {
		j.Kept = true
		return nil
	}
	for _, outer := range j.Landings {
		outer.Made = outer.Made && outer.Top != l.Store
	}
	return os.Remove(j.markFile(r.GitDir))
}

// workedIn reports whether deleting a repository or worktree that the move made
// would take something of the person's along.
func workedIn(ctx context.Context, r *git.Repo, l *landing) (bool, error) {
	scan := r.Status
	if l.Made { // the folder's files stay; only .git goes
		scan = func(ctx context.Context) (git.Status, error) { return r.TrackedStatus(ctx) }
	}
	status, err := scan(ctx)
	if err != nil || l.Swap != nil && status.Position != l.Swap.From || len(status.Edits)+len(status.Untracked)+len(status.Ignored) > 0 {
		return true, err
	}
	if l.Made { // it began with no tracked file
		if index, err := r.ListIndex(ctx); err != nil || len(index) > 0 {
			return true, err
		}
	}
	if r.GitDir != r.Common {
		return false, nil
	}
	own, err := r.Git(ctx, "for-each-ref", "--count=1", "refs/heads", "refs/tags", "refs/stash")
	return own != "", err
}

// removeFresh deletes the plan's fresh folder, if it is the move's and holds nothing of the person's.
func (j *journal) removeFresh() error {
	switch {
	case !j.Fresh || j.Kept && git.HasRepository(j.Plan.Fresh):
		return nil
	case j.Plan.Repository == nil:
		_ = os.Remove(j.Plan.Fresh) // only if it is empty
		return nil
	}
	return durable.RemoveAll(j.Plan.Fresh)
}

func (j *journal) forgetWorktrees(ctx context.Context, store, name string) error {
	return j.inRepository(ctx, store, func(r *git.Repo) error { return r.ForgetWorktrees(name) })
}

// unpin removes the move's ref, and what a crash left of a swap that was never journalled.
func (j *journal) unpin(ctx context.Context) (err error) {
	for _, top := range j.Pinned {
		err = errors.Join(err, j.inRepository(ctx, top, func(r *git.Repo) error {
			return errors.Join(r.Do(ctx, "update-ref", "-d", j.incomingRef()), swap.New(r.Tree, r, j.Plan.Tag, "").Tidy(r))
		}))
	}
	return err
}

// inRepository runs step on the checkout at top, if that is still there.
func (j *journal) inRepository(ctx context.Context, top string, step func(*git.Repo) error) error {
	r, err := git.OpenTop(ctx, top, j.host.Env)
	if errors.Is(err, git.ErrNoRepository) {
		return nil
	} else if err != nil {
		return err
	}
	return step(r)
}
