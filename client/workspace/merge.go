package workspace

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/swap"
	"baton/client/workspace/internal/tree"
)

// Merged is the result of [Host.Merge].
type Merged struct {
	Worktree, Checkout string
	Conflicts          []string // paths in the checkout
	Notes              []string
}

// mergeChat stands for the chat in the ledger of a worktree that was merged.
const mergeChat = "merge"

// StandIn returns the worktree of Baton's that holds dir, and the checkout that it stands in for.
func (h Host) StandIn(ctx context.Context, dir string) (worktree, checkout string, err error) {
	top := git.TopAbove(dir)
	for top != "" && !h.made(top) { // dir may be in a nested repository
		top = git.TopAbove(filepath.Dir(top))
	}
	notOurs := fmt.Errorf("%s is not in a worktree that a move has made, so there is nothing to merge it into", tree.Show(dir))
	if top == "" {
		return "", "", notOurs
	}
	c, err := h.openTop(ctx, top)
	if err != nil {
		return "", "", err
	} else if c.repo.GitDir == c.repo.Common {
		return "", "", notOurs
	}
	ledger, err := h.ledger(c)
	if err != nil || git.HasRepository(ledger.StandsFor) && ledger.StandsFor != "" {
		return top, ledger.StandsFor, err
	}
	worktrees, err := c.repo.Worktrees(ctx)
	if err != nil {
		return "", "", err
	}
	return top, tree.Resolve(worktrees[0].Top), nil
}

// Merge brings all the work in the worktree that holds dir into the checkout that
// it stands in for. It is a move within this machine, in which git merges what
// the three-way rule cannot decide. The worktree's files stay as they are.
// InUse are the folders of the chats that do not work in the worktree.
func (h Host) Merge(ctx context.Context, dir string, inUse []string) (m Merged, err error) {
	if m.Worktree, m.Checkout, err = h.StandIn(ctx, dir); err != nil {
		return m, err
	}
	into, err := h.openTop(ctx, m.Checkout)
	if err != nil {
		return m, err
	}
	have, err := h.have(ctx, into, nil)
	if err != nil {
		return m, err
	}
	from := Departure{Host: h, Chat: mergeChat, Dir: m.Worktree, Scratch: h.records("local", rand.Text()), local: true}
	defer os.RemoveAll(from.Scratch)
	leftBehind, err := from.Capture(ctx, have)
	if err != nil {
		return m, err
	}
	work, err := openShipment(from.Scratch)
	if err != nil {
		return m, err
	}
	defer work.close()
	r := &restore{shipment: work, leaving: m.Worktree, listInUse: func() ([]string, error) { return inUse, nil }}
	r.resolve = func(ctx context.Context, s *survey, why swap.Obstacle) error {
		merge := gitMerge{survey: s, theirs: filepath.Join(m.Worktree, string(s.want.Path)), dir: filepath.Join(from.Scratch, key(s.at.Top))}
		conflicts, err := merge.replan(ctx, why)
		m.Conflicts = append(m.Conflicts, conflicts...)
		return err
	}
	result, err := h.restoreHere(ctx, into, r)
	if why, ok := errors.AsType[swap.Obstacle](err); ok {
		return m, fmt.Errorf("%s was left as it is, because %w: change that, and merge again", tree.Show(m.Checkout), why)
	} else if err != nil {
		return m, err
	}
	m.Notes = result.Notes
	for _, what := range leftBehind {
		m.Notes = append(m.Notes, "Still only in "+tree.Show(m.Worktree)+": "+what+".")
	}
	return m, errors.Join(m.giveUpBranch(ctx), h.moveHeld(m.Worktree, m.Checkout), from.Done(ctx))
}

// giveUpBranch detaches a worktree from the branch that its checkout is on now.
func (m Merged) giveUpBranch(ctx context.Context) error {
	worktree, worktreeErr := git.At(m.Worktree).Position(ctx)
	checkout, err := git.At(m.Checkout).Position(ctx)
	if err := errors.Join(worktreeErr, err); err != nil || worktree.Head == "" || checkout.Branch != worktree.Branch {
		return err
	}
	return git.At(m.Worktree).MoveHead(ctx, worktree, git.Position{Head: worktree.Head})
}

// restoreHere runs a restore that brings no chat, in one checkout or not at all.
func (h Host) restoreHere(ctx context.Context, into checkout, r *restore) (result Result, err error) {
	tag := key(rand.Text())
	err = h.withJournal(ctx, h.records("local", tag), func(j *journal) error {
		j.Plan = Plan{
			Dir: into.Top, Tag: tag, Workspaces: tree.Resolve(h.Workspaces), Repository: describeRepository(into.repo), Checkout: into.Top,
			Fresh: filepath.Join(h.Workspaces, folderName(filepath.Base(into.Top))+"-"+tag), // only for its name
		}
		r.journal, j.Pinned = j, []string{into.Top}
		if err := r.run(ctx); err != nil {
			return errors.Join(err, j.undo(context.WithoutCancel(ctx)))
		}
		result = *j.Result
		return j.done(context.WithoutCancel(ctx))
	})
	return result, err
}
