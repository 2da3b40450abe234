package workspace

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/tree"
)

// A holding is what a checkout has, beside the state with which a chat last left it.
type holding struct {
	at     checkout
	ledger *state.Ledger
	left   *state.Named // nil if no chat has left, or one has arrived since
	status git.Status
	found  findings
	// standsFor is the person's folder that a merge would bring this one's work into, or "".
	standsFor string
	// unique is an uncommitted path whose content is not known to be anywhere else, or "".
	unique tree.Path
}

// inspect locks a checkout and compares it with the state that has landed elsewhere.
func inspect(ctx context.Context, locks *locks, c checkout) (_ *holding, err error) {
	has := &holding{at: c}
	if has.ledger, err = locks.take(ctx, c); err != nil {
		return nil, err
	}
	var left map[tree.Path]state.Change
	if id := has.ledger.Left; id.Time > 0 {
		if has.left, err = has.ledger.Load(id); err != nil {
			return nil, err
		}
		left = has.left.ByPath()
		for _, p := range has.left.Unknown { // the target may have kept its own
			delete(left, p)
		}
	}
	if c.repo == nil {
		has.status.Ignored = []tree.Path{"."}
	} else if has.status, err = c.repo.Status(ctx); err != nil {
		return nil, err
	} else {
		has.found.explore(c.Tree, ".", tree.SetOf(has.status.Ignored))
	}
	paths := tree.SetOf(slices.Concat(has.status.Edited(), has.status.Untracked, keysOf(left)))
	sites, err := c.read(ctx, has.status, slices.Sorted(maps.Keys(paths)), func(at *site) (tree.Entry, error) { return c.Look(at.Path) })
	for _, at := range sites {
		sent, wasSent := left[at.Path]
		uncommitted := at.uncommitted() || !at.clean && at.denied != nil
		if uncommitted && (!wasSent || !state.SameWork(at.Change, sent) || !state.SameIndex(at.Change, sent)) {
			has.unique = at.Path
			break
		}
	}
	return has, err
}

// onlyCopy says what would be lost with the checkout's folder, or returns "".
func (has *holding) onlyCopy(ctx context.Context) (string, error) {
	sent := tree.Set{}
	var tips []string
	if has.left != nil {
		tips = part{Named: *has.left}.tips()
		for _, c := range has.left.Changes {
			sent[c.Path] = c.Work.Exists()
		}
	}
	unsent := slices.IndexFunc(has.status.Ignored, func(p tree.Path) bool { return !allIn(sent, has.at.Tree, p) })
	switch {
	case has.unique != "":
		return "it has uncommitted work that is nowhere else, such as " + tree.Show(has.unique), nil
	case unsent >= 0 && has.at.repo == nil:
		return "it has files that never travelled", nil
	case unsent >= 0:
		return "it has ignored files that never travelled, such as " + tree.Show(has.status.Ignored[unsent]), nil
	case len(has.found.unreadable) > 0:
		return tree.Show(has.found.unreadable[0]) + " in it cannot be read", nil
	}
	if open := has.openFile(); open != "" {
		return "a program has " + tree.Show(open) + " in it open for writing", nil
	}
	if own, err := has.ownIgnored(); err != nil || own != "" {
		return "it has ignored or included files that were made or changed here, such as " + tree.Show(own), err
	} else if has.at.repo == nil {
		return "", nil
	}
	return has.onlyInGit(ctx, tips)
}

// ownIgnored returns an ignored file that has travelled, but may still be the only
// copy, since a target keeps its own file of that name. It returns "" if each is as
// it came from another checkout, or as the person's checkout has it.
func (has *holding) ownIgnored() (tree.Path, error) {
	if has.left == nil {
		return "", nil
	}
	brought, err := has.ledger.Brought()
	if err != nil {
		return "", err
	}
	for _, c := range has.left.Changes {
		if !c.Ignored {
			continue
		}
		here, err := has.at.Look(c.Path)
		switch {
		case err != nil:
			return "", err
		case !here.Exists() || slices.Contains(brought[c.Path], here.ID):
			continue
		case has.standsFor == "":
			return c.Path, nil
		}
		if theirs, _ := (tree.Tree{Top: has.standsFor, Format: has.at.Format}).Look(c.Path); theirs.ID != here.ID {
			return c.Path, nil
		}
	}
	return "", nil
}

// openFile returns a file to which a program may yet write, or "".
func (has *holding) openFile() (open tree.Path) {
	var files []string
	_ = filepath.WalkDir(has.at.Top, func(path string, d fs.DirEntry, err error) error { // unreadable folders are known already
		if err == nil && d.Type().IsRegular() {
			files = append(files, path)
		}
		return nil
	})
	if files = tree.OpenForWriting(files); len(files) > 0 {
		open, _ = tree.Within(has.at.Top, files[0])
	}
	return open
}

// onlyInGit is onlyCopy for what git keeps. The history of tips is elsewhere.
func (has *holding) onlyInGit(ctx context.Context, tips []string) (string, error) {
	r := has.at.repo
	op, _, err := r.Operation(ctx, has.status.Position)
	if err != nil || op.Name() != "" && (has.left == nil || !op.Equal(has.left.Operation)) {
		return fmt.Sprintf("a git %s is in progress in it", op.Name()), err
	}
	if has.found.index, err = r.Unusual(ctx); err != nil {
		return "", err
	}
	for p, in := range has.found.index {
		if e, _ := has.at.Look(p); in.Hidden && e.Exists() && e.ID != in.ID {
			return tree.Show(p) + " in it has edits that git does not look at", nil
		}
	}
	if strays := has.found.strays(has.at.Tree); len(strays) > 0 {
		return "it has files in the submodule " + tree.Show(strings.TrimSuffix(string(strays[0]), "/")) + ", which is not checked out", nil
	}
	isClone := r.GitDir == r.Common
	revisions := []string{"HEAD", "--not", "--branches", "--tags", "--remotes"} // the repository keeps those
	if isClone {
		revisions = []string{"--exclude=refs/baton/*", "--all", "--not", "--remotes"}
	}
	commit, err := r.Feed(ctx, git.Lines("^", tips), slices.Concat([]string{"rev-list", "--max-count=1", "--ignore-missing", "--stdin"}, revisions)...)
	if err != nil || commit != "" {
		return "it has commits or stashes that are nowhere else, such as " + commit[:min(len(commit), 12)], err
	} else if !isClone {
		return "", nil
	}
	worktrees, err := r.Worktrees(ctx)
	for _, w := range worktrees {
		if !strings.HasPrefix(w.Top+"/", has.at.Top+"/") && tree.Exists(w.Top) {
			return "the worktree " + tree.Show(w.Top) + " needs it", err
		}
	}
	if stored := git.LFSOf(r).List(); err == nil && len(stored) > 0 {
		used, err := git.LFSOf(r).Used(ctx, nil)
		if slices.ContainsFunc(stored, func(oid string) bool { return !slices.Contains(used, oid) }) {
			return "it has Git LFS objects that never travelled", err
		}
	}
	return "", err
}

// onlyInModules is onlyCopy for the submodules that are not checked out, whose git
// folders stay inside the outer one's. All are the repositories that are checked out.
func onlyInModules(ctx context.Context, all []*holding) (why string, err error) {
	for _, has := range all {
		if has.at.repo == nil || why != "" || err != nil {
			break
		}
		err = filepath.WalkDir(filepath.Join(has.at.repo.GitDir, "modules"), func(dir string, d fs.DirEntry, err error) error {
			if err != nil || !d.IsDir() || !tree.Exists(filepath.Join(dir, "HEAD")) {
				return tree.IgnoreMissing(err)
			} else if slices.ContainsFunc(all, func(in *holding) bool { return tree.SameFile(in.at.repo.GitDir, dir) }) {
				return fs.SkipDir
			}
			module := has.at.repo.With("GIT_DIR="+dir, "GIT_WORK_TREE="+has.at.Top)
			if commit, err := module.Git(ctx, "rev-list", "--max-count=1", "--all", "--not", "--remotes", "--tags"); err != nil {
				return err
			} else if commit != "" {
				why = tree.Show(dir) + " has commits of a submodule that are nowhere else"
			}
			return fs.SkipDir
		})
	}
	return why, err
}
