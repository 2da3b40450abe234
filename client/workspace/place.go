package workspace

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/swap"
	"baton/client/workspace/internal/tree"
)

// A placing is what the verdict on HEAD means for the paths.
type placing struct {
	whole      bool // the checkout takes the chat's tracked files as they are
	needsClean bool // no edit of the person's may stay beside them
	// common returns a path's entry in a commit that both sides have got since the base, as by git pull.
	common func(*row) tree.Entry
}

// rebase makes the checkout's own HEAD the base of a path, if the chat is taken whole.
func (p placing) rebase(r *row) {
	if !p.whole {
		return
	}
	untracked := !r.here.Index.Tracked() && !r.here.head.Exists()
	r.inBase = r.inBase && untracked && (r.here.Work.Exists() || !r.base.Index.Tracked())
	if r.baseHead, r.base.Index = r.here.head, (git.Staged{}); !r.inBase {
		r.base = state.Committed(r.here.Path, r.here.head)
	}
}

// decide applies a rule to a path. What a common commit has changed is no clash.
func (p placing) decide(r *row, rule func(base, here, arriving state.Change) state.Verdict) state.Verdict {
	verdict := rule(r.base, r.here.Change, r.arriving)
	if verdict == state.Clash && p.common != nil && p.common(r) != r.baseHead {
		return rule(state.Committed(r.here.Path, p.common(r)), r.here.Change, r.arriving)
	}
	return verdict
}

// planPlace applies the three-way rule to HEAD, the branch and the operation in
// progress. A checkout with no edits takes the chat whole if its branch can, and
// with no base no other does.
func (s *survey) planPlace(ctx context.Context, clean, wiped bool) (placing, error) {
	if s.at.repo == nil {
		return placing{}, nil
	}
	here, want, op := s.here, s.want.State, s.here.Operation.Name()
	if s.base == nil && op != "" && !state.SamePlace(here, want) {
		return placing{}, swap.Obstaclef("a git %s is in progress", op)
	}
	if s.base == nil || clean && op == "" {
		err := s.takePlace(ctx)
		if _, isObstacle := errors.AsType[swap.Obstacle](err); !isObstacle || s.base == nil {
			return placing{whole: true, needsClean: true}, err
		}
	}
	ahead, behind, err := s.compareHeads(ctx)
	if err != nil {
		return placing{}, err
	}
	var place placing
	if ahead {
		place.common = func(r *row) tree.Entry { return r.arrivingHead }
	} else if behind {
		place.common = func(r *row) tree.Entry { return r.here.head }
	}
	sameBranch := here.Branch == want.Branch
	plain := sameBranch && op == "" && want.Operation.Name() == ""
	switch verdict := state.Decide(s.base.State, here, want, state.SamePlace); {
	case verdict == state.Take, verdict == state.Clash && plain && behind:
		place.needsClean = want.Operation.Name() != "" // git would refuse to continue, and drop the edits on abort
		return place, s.takePlace(ctx)
	case verdict == state.Alike:
		s.swap.To = s.swap.From
		return place, nil
	case verdict == state.Keep && (s.shared || ahead && op == "" && (sameBranch || !wiped)), plain && ahead:
		s.swap.To = s.swap.From
		s.notes = append(s.notes, tree.Show(s.at.Top)+" has moved on since the chat saw it, and stays at "+describePosition(here.Position)+".")
		return place, nil
	case op != "":
		return place, swap.Obstaclef("a git %s is in progress", op)
	case !sameBranch:
		return place, swap.Obstaclef("it has been switched to %s", describePosition(here.Position))
	}
	return place, swap.Obstaclef("the branch %s has commits here that the chat lacks", tree.Show(here.Branch))
}

func describePosition(at git.Position) string {
	if at.Branch == "" {
		return "the commit " + at.Head[:12]
	}
	return strings.TrimSuffix(tree.Show(at.Branch)+", "+at.Head[:min(len(at.Head), 12)], ", ")
}

// compareHeads reports whether this checkout's history holds the chat's, or else the reverse.
func (s *survey) compareHeads(ctx context.Context) (ahead, behind bool, err error) {
	if ahead, err = s.at.repo.Contains(ctx, s.here.Head, s.want.Head); err == nil && !ahead {
		behind, err = s.at.repo.Contains(ctx, s.want.Head, s.here.Head)
	}
	return ahead, behind, err
}

// takePlace plans the steps that put HEAD where the chat has it. After an obstacle it has planned none.
func (s *survey) takePlace(ctx context.Context) error {
	from, want := s.swap.From, s.want.Position
	if state.SamePlace(s.here, s.want.State) {
		s.swap.To = from
		s.planSettings()
		return nil
	}
	switch {
	case s.at.repo.Bisecting():
		return swap.Obstacle("a git bisect is in progress")
	case s.shared && (s.here.Branch != want.Branch || want.Branch == "" && s.base == nil):
		return swap.Obstacle("another chat works in it, on a different branch")
	}
	rewritten, err := s.checkDetached(ctx)
	if err != nil {
		return err
	}
	var refs []git.RefStep
	if want.Branch != "" {
		branch, err := s.chooseBranch(ctx)
		if err != nil {
			return err
		}
		if want.Branch = branch.name; branch.tip != want.Tip() {
			refs = append(refs, git.RefStep{Name: git.Heads + branch.name, Old: branch.tip, New: want.Tip()})
		}
		if branch.rewritten {
			rewritten = branch.tip
		}
	}
	if rewritten != "" {
		refs = append(refs, git.RefStep{Name: savedRefs + s.tag, New: rewritten})
	}
	s.swap.To, s.swap.Refs = want, refs
	if from.Branch != want.Branch && from.Branch != "" && from.Head != "" {
		s.notes = append(s.notes, tree.Show(s.at.Top)+" was on the branch "+tree.Show(from.Branch)+" before.")
	}
	s.planSettings()
	return s.planOperation(ctx)
}

// line returns the arriving line, if the checkout ends up on the chat's branch or a stand-in for it.
func (s *survey) line() state.Line {
	if s.at.repo == nil || s.swap.To == s.swap.From && s.here.Branch != s.want.Branch {
		return state.Line{}
	}
	return state.Line{ID: s.want.Line, Branch: s.swap.To.Branch}
}

// mayRewrite reports whether the chat took a commit along, and so may have amended or dropped it.
func (s *survey) mayRewrite(ctx context.Context, commit, branch string) (bool, error) {
	switch {
	case s.base == nil || s.base.Tip() != commit || s.base.Branch != branch || s.want.Head == "":
		return false, nil
	case s.base.Line != "" && s.base.Line != s.want.Line: // it has been switched to a namesake
		return false, nil
	case s.lent:
		return true, nil
	}
	return s.at.repo.Rewrote(ctx, s.want.Tip(), commit)
}

// checkDetached returns an obstacle if moving HEAD would orphan commits, or the commit if the chat has rewritten it.
func (s *survey) checkDetached(ctx context.Context) (rewritten string, err error) {
	from := s.swap.From
	if from.Branch != "" || s.fresh {
		return "", nil
	}
	orphan, err := s.at.repo.Feed(ctx, git.Lines("^", s.want.tips()),
		"rev-list", "--max-count=1", "--stdin", from.Head, "--not", "--branches", "--tags", "--remotes")
	if err != nil || orphan == "" {
		return "", err
	}
	if may, err := s.mayRewrite(ctx, from.Head, ""); may || err != nil {
		return from.Head, err
	}
	return "", swap.Obstacle("its detached HEAD has commits that are on no branch")
}

// A branch is one that can be put at the chat's commit.
type branch struct {
	name, tip string
	rewritten bool // the chat's history lacks its tip
}

// chooseBranch picks the branch on which the chat continues: its own, or a stand-in for it.
func (s *survey) chooseBranch(ctx context.Context) (branch, error) {
	want := s.want.Branch
	names := []string{want}
	if s.fresh {
		names = append(names, strings.ReplaceAll(want, "/", "-")+"-baton-"+s.tag[:6])
	} else if s.swap.From.Branch != want && s.here.Branch == want {
		names = []string{s.swap.From.Branch}
	}
	tips, err := s.at.repo.Refs(ctx, git.Heads)
	if err != nil {
		return branch{}, err
	}
	var first error
	for _, name := range names {
		b, err := s.checkBranch(ctx, name, tips)
		if _, isObstacle := errors.AsType[swap.Obstacle](err); isObstacle && first == nil {
			first = err
		} else if !isObstacle {
			if first != nil && err == nil {
				s.notes = append(s.notes, "The chat is on the branch "+tree.Show(name)+s.want.where()+", because "+first.Error()+".")
			}
			return b, err
		}
	}
	return branch{}, first
}

func (s *survey) checkBranch(ctx context.Context, name string, tips map[string]string) (branch, error) {
	r, b := s.at.repo, branch{name: name, tip: tips[name]}
	for other := range tips {
		if strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/") {
			return b, swap.Obstaclef("the branch %s rules out the name %s", tree.Show(other), tree.Show(name))
		}
	}
	if name != s.swap.From.Branch {
		if where, err := r.CheckedOut(ctx, name); err != nil {
			return b, err
		} else if where != "" && where != s.leaving {
			return b, swap.Obstaclef("the branch %s is checked out in another worktree", tree.Show(name))
		}
	}
	if kept, err := r.Contains(ctx, s.want.Tip(), b.tip); err != nil || kept {
		return b, err
	}
	var err error
	if b.rewritten, err = s.mayRewrite(ctx, b.tip, s.want.Branch); err != nil || b.rewritten {
		return b, err
	}
	return b, swap.Obstaclef("the branch %s has commits here that the chat lacks", tree.Show(name))
}

// planSettings lists the config that the chat's branch and submodules lack here.
func (s *survey) planSettings() {
	config, to := s.at.repo.Config, s.swap.To
	add := func(name, value string) {
		s.swap.Settings = append(s.swap.Settings, swap.Setting{Name: name, Value: value})
	}
	for _, name := range s.want.Submodules {
		if git.ValidRefName(name) && !slices.Contains(s.at.repo.Config.Submodules(), name) {
			add("submodule."+name+".active", "true")
		}
	}
	section, up := "branch."+to.Branch+".", s.want.Upstream
	if s.at.portable(to).Branch != s.want.Branch && to.Branch != s.want.Branch {
		add(section+standInSetting, s.want.Branch)
	}
	if to.Branch == "" || up.Remote == "" || config[section+"remote"]+config[section+"merge"] != "" {
		return
	}
	remote := up.Remote
	if i := slices.IndexFunc(s.remotes, func(r git.Remote) bool { return r.Name == up.Remote }); i >= 0 {
		remote = cmp.Or(config.RemoteFor(s.remotes[i]), remote)
	}
	if remote != "." && config["remote."+remote+".url"] == "" {
		s.notes = append(s.notes, "The branch"+s.want.where()+" has no upstream here, because there is no remote "+tree.Show(remote)+".")
		return
	}
	add(section+"remote", remote)
	add(section+"merge", up.Merge)
}

// planOperation replaces the operation in progress by the chat's.
func (s *survey) planOperation(ctx context.Context) error {
	old, want, dir := s.here.Operation, s.want.Operation, s.at.repo.GitTree()
	if old.Name()+want.Name() == "" {
		return nil
	}
	oldHeadName, _ := old.HeadNameFile(s.swap.From)
	files := map[tree.Path]swap.File{oldHeadName: {}, git.UpdateRefs: {}}
	for _, f := range old.Files {
		files[f.Path] = swap.File{}
	}
	literal := func(content []byte) swap.File {
		return swap.File{New: tree.Entry{Mode: tree.ModeFile, ID: dir.Format.Sum("blob", content)}, Source: swap.Source{Literal: content}}
	}
	for _, f := range want.Files {
		files[f.Path] = swap.File{Path: f.Path, New: tree.Entry{Mode: tree.ModeFile, ID: f.ID}}
		if safe, err := s.disarm(ctx, f); err != nil {
			return err
		} else if safe != nil {
			held := heldFile{File: files[f.Path], Name: s.want.Path.Join("git-" + f.Path), Root: dir.Top, Format: dir.Format, InGit: true}
			files[f.Path] = literal(safe)
			held.Old = files[f.Path].New
			s.held = append(s.held, held)
		}
	}
	headName, content := want.HeadNameFile(s.swap.To)
	files[headName] = literal(content)
	delete(files, "")
	for _, p := range slices.Sorted(maps.Keys(files)) {
		f, err := files[p], error(nil)
		if f.Old, err = dir.Look(p); err != nil {
			return err
		} else if f.Path = p; f.Old != f.New {
			s.swap.Operation = append(s.swap.Operation, f)
		}
	}
	refs, err := s.at.repo.Lookup(ctx, "commit", git.OperationRefs)
	maps.Copy(refs, old.Refs)
	for name := range want.Refs {
		refs[name] += ""
	}
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		if refs[name] != want.Refs[name] {
			s.swap.Refs = append(s.swap.Refs, git.RefStep{Name: name, Old: refs[name], New: want.Refs[name]})
		}
	}
	return err
}
