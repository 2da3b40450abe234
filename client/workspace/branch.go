package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const heads = "refs/heads/"

// standInSetting, in a branch's config, names the branch that a chat was on
// when it had to take this one. The chat leaves under that name again.
const standInSetting = "batonstandsinfor"

func (r *repo) portableName(branch string) string {
	if original := r.config["branch."+branch+"."+standInSetting]; original != "" {
		return original
	}
	return branch
}

func (r *repo) upstream(branch string) upstream {
	up := upstream{Remote: r.config["branch."+branch+".remote"], Merge: r.config["branch."+branch+".merge"]}
	if !up.valid() { // also a URL in place of a remote's name, which may hold a password
		return upstream{}
	}
	return up
}

// position returns where HEAD stands.
func (r *repo) position(ctx context.Context) (position, error) {
	ref, _, refErr := r.ask(ctx, "symbolic-ref", "--quiet", "HEAD")
	head, err := r.commit(ctx, "HEAD")
	return position{head, strings.TrimPrefix(ref, heads)}, errors.Join(refErr, err)
}

// branchTips maps the name of each local branch to its commit.
func (r *repo) branchTips(ctx context.Context) (map[string]string, error) {
	out, err := r.git(ctx, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", heads)
	tips := map[string]string{}
	for line := range strings.Lines(out) {
		name, tip, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		tips[name] = tip
	}
	return tips, err
}

// chooseBranch picks the branch on which the chat continues, and notes where
// that branch points now.
func (s *survey) chooseBranch(ctx context.Context) error {
	want := s.want.Branch
	if want == "" {
		return nil
	}
	if s.From == s.want.position {
		s.To.Branch, s.Tip = want, s.From.Head
		return nil
	}
	names := []string{want}
	if s.fresh {
		names = append(names, strings.ReplaceAll(want, "/", "-")+"-baton-"+s.Tag[:6])
	} else if s.From.Branch != want && s.portableName(s.From.Branch) == want {
		names = append(names, s.From.Branch)
	}
	tips, err := s.branchTips(ctx)
	if err != nil {
		return err
	}
	var first error
	for _, name := range names {
		err := s.checkBranch(ctx, name, tips)
		if _, ok := errors.AsType[obstacle](err); !ok {
			s.To.Branch, s.Tip = name, tips[name]
			return err
		}
		if first == nil {
			first, s.branchObstacle = err, err.Error()
		}
	}
	return first
}

// checkBranch returns an obstacle unless the branch can be put at the arriving commit.
func (s *survey) checkBranch(ctx context.Context, name string, tips map[string]string) error {
	for other := range tips {
		if strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/") {
			return obstaclef("the branch %s rules out the name %s", display(other), display(name))
		}
	}
	if name != s.From.Branch {
		if busy, err := s.checkedOut(ctx, name); err != nil {
			return err
		} else if busy {
			return obstaclef("the branch %s is checked out in another worktree", display(name))
		}
	}
	tip := tips[name]
	if kept, err := s.keeps(ctx, tip); err != nil || kept {
		return err
	}
	if s.want.Head != "" && s.left.position == (position{tip, s.want.Branch}) && name == s.From.Branch {
		s.rewritten = true // the chat took these commits along, and has amended them since
		return nil
	}
	return obstaclef("the branch %s has commits here that the chat lacks", display(name))
}

// keeps reports whether commit is in the arriving history.
func (s *survey) keeps(ctx context.Context, commit string) (bool, error) {
	if commit == "" || commit == s.want.Head || s.want.Head == "" {
		return commit == "" || commit == s.want.Head, nil
	}
	_, yes, err := s.ask(ctx, "merge-base", "--is-ancestor", commit, s.want.Head)
	return yes, err
}

// checkDetached returns an obstacle if moving HEAD would orphan commits.
func (s *survey) checkDetached(ctx context.Context) error {
	if s.From.Branch != "" || s.fresh {
		return nil
	}
	if kept, err := s.keeps(ctx, s.From.Head); err != nil || kept {
		return err
	}
	if s.left.position == s.From {
		s.rewritten = true
		return nil
	}
	orphan, err := s.git(ctx, "rev-list", "--max-count=1", s.From.Head, "--not", "--branches", "--tags", "--remotes")
	if err == nil && orphan != "" {
		return obstacle("its detached HEAD has commits that are on no branch")
	}
	return err
}

// checkedOut reports whether any worktree is on the branch, or is rebasing it.
func (r *repo) checkedOut(ctx context.Context, branch string) (bool, error) {
	dirs := []string{r.common}
	linked, _ := os.ReadDir(filepath.Join(r.common, "worktrees")) // most repositories have none
	for _, worktree := range linked {
		dirs = append(dirs, filepath.Join(r.common, "worktrees", worktree.Name()))
	}
	for _, dir := range dirs {
		for _, kind := range []string{"rebase-merge", "rebase-apply"} {
			if name, _ := os.ReadFile(filepath.Join(dir, kind, "head-name")); string(name) == heads+branch+"\n" {
				return true, nil
			}
		}
	}
	out, err := r.git(ctx, "worktree", "list", "--porcelain")
	return slices.Contains(strings.Split(out, "\n"), "branch "+heads+branch), err
}

// planSettings lists the config that the chat's branch lacks here.
func (s *survey) planSettings(remotes []Remote) {
	if s.To.Branch == "" {
		return
	}
	add := func(name, value string) {
		s.Settings = append(s.Settings, setting{"branch." + s.To.Branch + "." + name, value})
	}
	if s.portableName(s.To.Branch) != s.want.Branch && s.To.Branch != s.want.Branch {
		add(standInSetting, s.want.Branch)
	}
	up := s.want.Upstream
	if up.Remote == "" || s.config["branch."+s.To.Branch+".remote"]+s.config["branch."+s.To.Branch+".merge"] != "" {
		return
	}
	remote := up.Remote
	if i := slices.IndexFunc(remotes, func(r Remote) bool { return r.Name == up.Remote }); i >= 0 {
		if ours := s.remoteFor(remotes[i]); ours != "" {
			remote = ours
		}
	}
	if remote != "." && s.config["remote."+remote+".url"] == "" {
		s.notes = append(s.notes, "The branch has no upstream here, because there is no remote "+display(remote)+".")
		return
	}
	add("remote", remote)
	add("merge", up.Merge)
}

// moveBranch moves a branch if it still points at from. An empty commit id
// stands for no branch.
func (r *repo) moveBranch(ctx context.Context, branch, from, to string) error {
	if branch == "" || from == to {
		return nil
	}
	args := []string{"update-ref", "-m", reflogMessage, heads + branch, to, from}
	if to == "" {
		args = []string{"update-ref", "-d", heads + branch, from}
	}
	_, err := r.git(ctx, args...)
	return err
}

// moveHead points HEAD at a branch or a commit, and touches no file.
func (r *repo) moveHead(ctx context.Context, from, to position) (err error) {
	switch {
	case to.Branch == "" && from != to:
		_, err = r.git(ctx, "update-ref", "-m", reflogMessage, "--no-deref", "HEAD", to.Head)
	case to.Branch != from.Branch:
		_, err = r.git(ctx, "symbolic-ref", "-m", reflogMessage, "HEAD", heads+to.Branch)
	}
	return err
}

const reflogMessage = "baton: move a chat"
