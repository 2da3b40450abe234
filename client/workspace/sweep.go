package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/swap"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
	"baton/daemon/protocol"
)

// The kinds of leftover that moves make in and around checkouts.
const (
	LeftoverWorktree = "worktree"
	LeftoverClone    = "clone"
	LeftoverFolder   = "folder"
	LeftoverBranch   = "branch"
	LeftoverSaved    = "saved work"
	LeftoverEdits    = "uncommitted work"
)

// keepSaved is how long a sweep spares what a restore has replaced.
const keepSaved = 7 * 24 * time.Hour

// A sweep is one run of [Host.Sweep].
type sweep struct {
	host   Host
	inUse  []string
	dryRun bool

	found        []protocol.Leftover
	repositories map[string]*git.Repo // by their common git folder
	removed      []string             // folders
	elsewhere    []string             // commits that have landed on another machine
}

// Sweep clears what moves have left behind and nothing needs, or with dryRun only
// says what it would. It also lists what it keeps, and why. InUse are the chats' folders.
func (h Host) Sweep(ctx context.Context, inUse []string, dryRun bool) ([]protocol.Leftover, error) {
	s := &sweep{host: h, inUse: inUse, dryRun: dryRun, repositories: map[string]*git.Repo{}}
	var made []string
	for _, parent := range []string{h.Workspaces, h.Worktrees} {
		children, _ := os.ReadDir(parent) // missing until the first move
		for _, child := range children {
			if child.IsDir() && !strings.HasPrefix(child.Name(), ".") {
				made = append(made, filepath.Join(tree.Resolve(parent), child.Name()))
			}
		}
	}
	for _, clones := range []bool{false, true} { // a clone is needed for as long as it has worktrees
		for _, dir := range made {
			if isClone(dir) == clones && tree.Exists(dir) {
				s.folder(ctx, dir)
			}
		}
	}
	earlier := saves(h.records("saved"), "*/*") // before the next step adds to them
	var err error
	for _, ledger := range state.All(h.records("ledgers")) {
		if !inAny(made, ledger.Top) {
			err = errors.Join(err, s.checkout(ctx, ledger))
		}
	}
	for _, dir := range inUse {
		if c, err := h.openTop(ctx, git.TopAbove(dir)); err == nil {
			s.repositories[c.repo.Common] = c.repo
		}
	}
	for _, common := range slices.Sorted(maps.Keys(s.repositories)) {
		if r := s.repositories[common]; tree.Exists(r.Top) && !inAny(s.removed, r.Top) {
			err = errors.Join(err, s.branches(ctx, r), s.savedRefs(ctx, r))
		}
	}
	s.saved(earlier)
	return s.found, errors.Join(err, ctx.Err())
}

func isClone(dir string) bool { return tree.IsDir(filepath.Join(dir, ".git")) }

// inAny reports whether path is one of the folders or lies in one.
func inAny(folders []string, path string) bool {
	return slices.ContainsFunc(folders, func(dir string) bool { return tree.Holds(dir, path) })
}

// add lists a leftover, and clears it unless there is a reason to keep it.
func (s *sweep) add(left protocol.Leftover, remove func() error) (cleared bool) {
	if left.Kept == "" && !s.dryRun {
		if err := remove(); err != nil {
			left.Kept = "it could not be cleared: " + err.Error()
		}
	}
	s.found = append(s.found, left)
	return left.Kept == ""
}

// chatIn reports whether a chat works in dir, or in a checkout that holds it.
func (s *sweep) chatIn(dir string) bool {
	return slices.ContainsFunc(s.inUse, func(folder string) bool {
		top := git.TopAbove(folder)
		return tree.Holds(dir, tree.Resolve(folder)) || tree.Holds(top, dir) && !s.host.holdsHome(top)
	})
}

// folder sweeps a worktree, clone or plain folder that Baton made.
func (s *sweep) folder(ctx context.Context, dir string) {
	left := protocol.Leftover{Kind: LeftoverFolder, Name: dir, Bytes: durable.TreeSize(dir)}
	if isClone(dir) {
		left.Kind = LeftoverClone
	} else if git.HasRepository(dir) {
		left.Kind = LeftoverWorktree
	}
	locks := newLocks(s.host, "")
	defer locks.release()
	var all []*holding
	var err error
	if s.chatIn(dir) {
		left.Kept = "a chat works in it"
	} else if all, left.Kept, err = s.inspectAll(ctx, locks, dir, left.Kind == LeftoverFolder); err != nil {
		left.Kept = err.Error()
	}
	cleared := s.add(left, func() (err error) {
		for _, has := range all {
			if err = errors.Join(err, has.ledger.Forget()); has.at.repo != nil && has.at.repo.GitDir != has.at.repo.Common {
				err = errors.Join(err, durable.RemoveAll(has.at.repo.GitDir))
			}
		}
		return errors.Join(err, durable.RemoveAll(dir))
	})
	for _, has := range all {
		if cleared && has.left != nil && has.ledger.Find(has.left.ID).Chat != mergeChat {
			s.elsewhere = append(s.elsewhere, has.left.Tip())
		}
	}
	if cleared {
		s.removed = append(s.removed, dir)
	}
}

// inspectAll inspects a folder of Baton's and the repositories in it, and says why it must stay, if it must.
func (s *sweep) inspectAll(ctx context.Context, locks *locks, dir string, plain bool) (all []*holding, why string, err error) {
	for tops := []string{dir}; len(tops) > 0 && why == ""; tops = tops[1:] {
		c, err := s.host.reopen(ctx, tops[0], plain)
		if err != nil {
			return nil, "", err
		}
		has, err := inspect(ctx, locks, c)
		if err != nil {
			return nil, "", err
		}
		all = append(all, has)
		if outer := all[0].ledger.StandsFor; outer != "" {
			has.standsFor = filepath.Join(outer, strings.TrimPrefix(c.Top, dir))
		}
		if why, err = s.whyKeep(ctx, has); err != nil {
			return nil, "", err
		} else if why != "" && c.Top != dir {
			why = "in " + tree.Show(strings.TrimPrefix(c.Top, dir+"/")) + ", " + why
		}
		for _, nested := range has.found.repositories {
			tops = append(tops, c.Abs(nested))
		}
	}
	if why == "" {
		why, err = onlyInModules(ctx, all)
	}
	return all, why, err
}

func (s *sweep) whyKeep(ctx context.Context, has *holding) (string, error) {
	if r := has.at.repo; r != nil {
		if marks, _ := filepath.Glob(filepath.Join(r.GitDir, "baton-*.clone")); len(marks) > 0 {
			return "a chat is on its way into it, or stands by there", nil
		} else if r.GitDir == r.Common && s.host.owesHistory(r) {
			return "another machine still waits for its history", nil
		}
		if worktrees, err := r.Worktrees(ctx); err == nil && r.GitDir != r.Common {
			if main, err := s.host.openTop(ctx, worktrees[0].Top); err == nil {
				s.repositories[r.Common] = main.repo
			}
		}
	}
	if info, err := os.Stat(has.at.Top); err == nil && len(has.ledger.Kept) == 0 && time.Since(info.ModTime()) < time.Hour {
		return "it is new, and a chat may be on its way into it", nil
	}
	if into := has.standsFor; into != "" && git.HasRepository(into) {
		if unmerged, _ := git.At(into).Git(ctx, "ls-files", "--unmerged"); unmerged != "" {
			return "conflicts in " + tree.Show(into) + " are not resolved yet", nil
		}
	}
	return has.onlyCopy(ctx)
}

// checkout sweeps the uncommitted work that a chat has taken along from a checkout of the person's.
func (s *sweep) checkout(ctx context.Context, ledger *state.Ledger) error {
	c, err := s.host.reopen(ctx, ledger.Top, !git.HasRepository(ledger.Top))
	if err != nil || s.host.ledgerDir(c) != ledger.Dir {
		if info, err := os.Stat(ledger.Dir); err != nil || s.dryRun || time.Since(info.ModTime()) < savedTime {
			return nil // its disk may only be unplugged
		}
		return ledger.Forget()
	}
	if c.repo == nil {
		return nil
	}
	if s.repositories[c.repo.Common] = c.repo; ledger.Left.Time == 0 || s.chatIn(c.Top) {
		return nil
	}
	locks := newLocks(s.host, "")
	has, err := inspect(ctx, locks, c)
	locks.release()
	if err != nil || has.left == nil {
		return err
	}
	clean := *has.left
	clean.ID, clean.Changes = state.ID{}, slices.DeleteFunc(slices.Clone(clean.Changes), func(c state.Change) bool { return !c.Ignored })
	left := protocol.Leftover{Kind: LeftoverEdits, Name: c.Top}
	var paths []tree.Path
	uncommitted := tree.SetOf(slices.Concat(has.status.Edited(), has.status.Untracked))
	for _, change := range has.left.Changes {
		if uncommitted[change.Path] {
			paths, left.Bytes = append(paths, change.Path), left.Bytes+durable.TreeSize(c.Abs(change.Path))
		}
	}
	if len(paths) == 0 {
		return nil
	}
	if left.Kept, err = whyKeepEdits(ctx, has, paths); err != nil {
		return err
	}
	s.add(left, func() error {
		want := snapshot{part: part{Named: clean, Descent: has.ledger.Descent}}
		r := &restore{shipment: &shipment{layers: []snapshot{want}}}
		r.resolve = func(_ context.Context, _ *survey, why swap.Obstacle) error { return why }
		if _, err := s.host.restoreHere(ctx, c, r); err != nil {
			return err
		}
		return has.ledger.Forget() // or the next chat to leave would take this for its own deletions
	})
	return nil
}

// whyKeepEdits keeps work that began in this checkout, unless it is in the way of git pull.
func whyKeepEdits(ctx context.Context, has *holding, paths []tree.Path) (string, error) {
	op, at, err := has.at.repo.Operation(ctx, has.status.Position)
	_, trackedEdit := has.status.Edits[has.unique]
	switch {
	case err != nil:
		return "", err
	case op.Name() != "":
		return fmt.Sprintf("a git %s is in progress", op.Name()), nil
	case trackedEdit || slices.Contains(paths, has.unique):
		return tree.Show(has.unique) + " has changed since a chat took it along", nil
	case has.at.portable(at) != has.left.Position:
		return "its HEAD has moved since a chat took it along", nil
	case has.ledger.Visited:
		return "", nil
	}
	upstream, _ := has.at.repo.Commit(ctx, "@{upstream}") // there may be none
	var pulled map[tree.Path]tree.Entry
	if contained, _ := has.at.repo.Contains(ctx, at.Head, upstream); !contained {
		pulled, err = has.at.repo.Diff(ctx, at.Head, upstream)
	}
	if slices.ContainsFunc(paths, func(p tree.Path) bool { _, changes := pulled[p]; return changes }) {
		return "", err
	}
	return "it began here, and is not in the way of git pull", err
}

// branches sweeps the stand-in branches of a repository.
func (s *sweep) branches(ctx context.Context, r *git.Repo) error {
	tips, err := r.Refs(ctx, git.Heads)
	for _, name := range slices.Sorted(maps.Keys(tips)) {
		if r.Config["branch."+name+"."+standInSetting] == "" || err != nil {
			continue
		}
		left := protocol.Leftover{Kind: LeftoverBranch, Name: name + " in " + r.Top}
		var where, only string
		if where, err = r.CheckedOut(ctx, name); err == nil {
			only, err = r.Feed(ctx, git.Lines("^", s.elsewhere), "rev-list", "--max-count=1", "--ignore-missing", "--stdin",
				tips[name], "--not", "--exclude="+name, "--branches", "--tags", "--remotes")
		}
		switch {
		case err != nil:
			continue
		case where != "" && !inAny(s.removed, where):
			left.Kept = "it is checked out in " + tree.Show(where)
		case only != "":
			left.Kept = "it has commits that are on no other branch"
		}
		s.add(left, func() error { return r.Do(ctx, "branch", "--delete", "--force", "--", name) })
	}
	return err
}

const youngSave = "it is less than a week old"

// saved sweeps the files that restores have replaced, and what a cut merge has left.
func (s *sweep) saved(all []save) {
	for _, save := range all {
		left := protocol.Leftover{Kind: LeftoverSaved, Name: save.dir, Bytes: durable.TreeSize(save.dir)}
		if time.Since(save.time) < keepSaved {
			left.Kept = youngSave
		}
		s.add(left, func() error {
			defer os.Remove(filepath.Dir(save.dir)) // with the last one
			return os.RemoveAll(save.dir)
		})
	}
	for _, scratch := range saves(s.host.records("local"), "*") {
		if time.Since(scratch.time) > keepSaved && !tree.Exists(journalFile(scratch.dir)) {
			left := protocol.Leftover{Kind: LeftoverFolder, Name: scratch.dir, Bytes: durable.TreeSize(scratch.dir)}
			s.add(left, func() error { return os.RemoveAll(scratch.dir) })
		}
	}
}

// savedRefs sweeps saved commits. One is as old as the folder of its move, if that is still there.
func (s *sweep) savedRefs(ctx context.Context, r *git.Repo) error {
	out, err := r.Git(ctx, "for-each-ref", "--format=%(refname) %(committerdate:unix)", savedRefs)
	for line := range strings.Lines(out) {
		ref, date, _ := strings.Cut(strings.TrimSpace(line), " ")
		seconds, _ := strconv.ParseInt(date, 10, 64)
		saved := time.Unix(seconds, 0)
		if folders := saves(s.host.records("saved"), "*/"+path.Base(ref)); len(folders) > 0 {
			saved = folders[0].time
		}
		left := protocol.Leftover{Kind: LeftoverSaved, Name: ref + " in " + r.Top}
		if time.Since(saved) < keepSaved {
			left.Kept = youngSave
		}
		s.add(left, func() error { return r.Do(ctx, "update-ref", "-d", ref) })
	}
	return err
}
