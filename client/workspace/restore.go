package workspace

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"baton/daemon/durable"
)

// restore tries the planned folder, and then a fresh one.
func (j *journal) restore(ctx context.Context, want snapshot) (Result, error) {
	p := j.Plan
	if p.Plain != "" {
		j.Adopted = true
		if err := j.save(); err != nil {
			return Result{}, err
		}
	}
	result, err := j.restorePlanned(ctx, want)
	why, ok := errors.AsType[obstacle](err)
	if !ok || p.top() == p.Fresh {
		return result, err
	}
	if err := j.rollBack(ctx); err != nil {
		return Result{}, err
	}
	kind := "clone"
	if p.Checkout != "" {
		kind = "worktree"
		if err := j.addWorktree(ctx, want.Head); err != nil {
			return Result{}, err
		}
	}
	result, err = j.restoreInto(ctx, p.Fresh, want)
	note := fmt.Sprintf("%s was left as it is, because %s. The chat's work is in a new %s, %s.",
		display(p.top()), why, kind, display(p.Fresh))
	result.Notes = slices.Insert(result.Notes, 0, note)
	return result, err
}

func (j *journal) restorePlanned(ctx context.Context, want snapshot) (Result, error) {
	p := j.Plan
	if p.Plain != "" {
		if exists(filepath.Join(p.Plain, ".git")) {
			return Result{}, obstacle("it became a git repository during the move")
		}
		// The mark travels with the folder, and tells it from one of the person's.
		if err := durable.WriteFile(j.cloneMark(p.Fresh), nil); err != nil {
			return Result{}, err
		}
		if err := moveDir(filepath.Join(p.Fresh, ".git"), filepath.Join(p.Plain, ".git")); err != nil {
			return Result{}, err
		}
	}
	result, err := j.restoreInto(ctx, p.top(), want)
	if p.top() == p.Fresh {
		result.Notes = slices.Insert(result.Notes,
			0, fmt.Sprintf("No checkout of the repository was found, so the chat's work is in a new clone, %s.", display(p.Fresh)))
	}
	return result, err
}

func (j *journal) cloneMark(top string) string {
	return filepath.Join(top, ".git", "baton-"+j.Plan.Tag+".clone")
}

// restoreInto swaps the checkout at top to the arriving state, or returns an obstacle.
func (j *journal) restoreInto(ctx context.Context, top string, want snapshot) (Result, error) {
	p := j.Plan
	r, err := openTop(ctx, top)
	if err != nil {
		return Result{}, err
	}
	s := survey{repo: r, want: want, fresh: top == p.Fresh, shared: j.shared && top == p.Checkout, untrusted: p.Untrusted}
	s.swap = swap{Top: r.top, Tag: p.Tag, Scratch: r.scratchDir(p.Tag)}
	s.left, _ = snapshotFormat.Load(departurePath(p.Workspaces, p.Chat, r.top)) // without it, all work here is the person's
	if err := s.plan(ctx, p.Repository.Remotes); err != nil {
		return Result{}, err
	}
	if !exists(j.path) {
		if err := j.save(); err != nil { // from here on there is something to clean up
			return Result{}, err
		}
	}
	if err := s.prepare(ctx, r); err != nil {
		return Result{}, err
	}
	if err := r.lockIndex(ctx, p.Tag); err != nil {
		return Result{}, errors.Join(err, r.tidy(p.Tag))
	}
	j.Swap = &s.swap
	if err := j.save(); err != nil {
		return Result{}, err
	}
	if len(s.replaced) > 0 || s.rewritten {
		if err := r.save(ctx, savedRef(j.Plan.Tag), s.From.Head, s.replaced); err != nil {
			return Result{}, err
		}
		s.notes = append(s.notes, "The work that the chat had left here is saved as "+savedRef(j.Plan.Tag)+".")
	}
	if err := s.apply(ctx, r, s.indexStamp); err != nil {
		return Result{}, err
	}
	if p.Checkout == "" {
		if err := r.trackUpstream(ctx, want.Upstream); err != nil {
			return Result{}, err
		}
	}
	return s.result(p), nil
}

func (s *survey) result(p Plan) Result {
	result := Result{Dir: s.top, Notes: s.notes}
	// The chat's folder may be empty or ignored, and so not have come along.
	if sub, _ := within(p.top(), p.Dir); s.tree().mkdirs(treePath(sub)) == nil {
		result.Dir = s.tree().abs(treePath(sub))
	}
	if s.To.Branch != s.want.Branch {
		result.Notes = append(result.Notes, fmt.Sprintf("The chat is on the branch %s, because %s.",
			display(s.To.Branch), s.branchObstacle))
	} else if s.From.Branch != s.To.Branch && s.From.Branch != "" && s.From.Head != "" {
		result.Notes = append(result.Notes, fmt.Sprintf("%s was on the branch %s before.", display(s.top), display(s.From.Branch)))
	}
	result.Held = heldNames(s.Held)
	return result
}

// addWorktree makes a clean, detached worktree in the plan's fresh folder.
func (j *journal) addWorktree(ctx context.Context, start string) error {
	r, err := openTop(ctx, j.Plan.Checkout)
	if err != nil {
		return err
	}
	if j.Plan.Untrusted { // agent configuration must start as the person has it
		if start, err = r.commit(ctx, "HEAD"); err != nil {
			return err
		}
	}
	if start == "" { // a worktree cannot be added without a commit
		start, err = r.with("GIT_AUTHOR_NAME=Baton", "GIT_AUTHOR_EMAIL=baton@localhost").git(ctx,
			"commit-tree", "--no-gpg-sign", "-m", "Nothing", r.format.empty("tree"))
		if err != nil {
			return err
		}
	}
	if err := j.claimFresh(); err != nil {
		return err
	}
	full := r.with("GIT_CONFIG_PARAMETERS='core.sparseCheckout=false'")
	if _, err := full.git(ctx, "worktree", "add", "--quiet", "--no-checkout", "--detach", j.Plan.Fresh, start); err != nil {
		return err
	}
	interrupt()
	if r, err = openTop(ctx, j.Plan.Fresh); err != nil {
		return err
	}
	return errors.Join(r.checkOut(ctx), syncTree(r.gitDir), durable.SyncPath(j.Plan.Workspaces))
}
