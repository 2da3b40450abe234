package workspace

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/tree"
)

// maxNamed bounds how many paths of one kind are named to people.
const maxNamed = 20

// findings are what a checkout has that git status does not show.
type findings struct {
	repositories []tree.Path // nested ones, which travel
	special      []tree.Path
	unreadable   []tree.Path

	index    map[tree.Path]git.Indexed // see [git.Repo.Unusual]
	branches []string
	stashes  int

	olderLFS, largeLFS int
}

// explore walks the folders that git does not ignore.
func (f *findings) explore(t tree.Tree, dir tree.Path, ignored tree.Set) {
	children, err := os.ReadDir(t.Abs(dir))
	if tree.IgnoreMissing(err) != nil {
		f.unreadable = append(f.unreadable, dir+"/")
	}
	if dir != "." && slices.ContainsFunc(children, func(child fs.DirEntry) bool { return child.Name() == ".git" }) {
		f.repositories = append(f.repositories, dir)
		return
	}
	for _, child := range children {
		if child.Type()&^fs.ModeSymlink == 0 {
			continue
		}
		if p := dir.Join(tree.Path(child.Name())); ignored[p] || !p.Valid() {
			continue
		} else if child.IsDir() {
			f.explore(t, p, ignored)
		} else {
			f.special = append(f.special, p)
		}
	}
}

// strays returns the submodules that are not checked out, but have files. Git does not look at those.
func (f *findings) strays(t tree.Tree) (folders []tree.Path) {
	for p, in := range f.index {
		if in.Mode == tree.ModeGitlink && t.IsDir(p) && !git.HasRepository(t.Abs(p)) {
			if children, _ := os.ReadDir(t.Abs(p)); len(children) > 0 { // explore names one that cannot be read
				folders = append(folders, p+"/")
			}
		}
	}
	slices.Sort(folders)
	return folders
}

// unsentBranches returns the branches with commits that neither HEAD, a remote
// nor the known commits have.
func unsentBranches(ctx context.Context, r *git.Repo, known []string) ([]string, error) {
	out, err := r.Feed(ctx, git.Lines("^", known),
		"rev-list", "--ignore-missing", "--stdin", "--branches", "--not", "--remotes", "HEAD", "--")
	if err != nil || out == "" {
		return nil, err
	}
	onlyHere := map[string]bool{}
	for id := range strings.FieldsSeq(out) {
		onlyHere[id] = true
	}
	tips, err := r.Refs(ctx, git.Heads)
	maps.DeleteFunc(tips, func(_, tip string) bool { return !onlyHere[tip] })
	return slices.Sorted(maps.Keys(tips)), err
}

// unsent names all of the checkout that does not travel.
func (s *scan) unsent() []string {
	sent := tree.Set{}
	for _, c := range s.part.Changes {
		sent[c.Path] = c.Work.Exists()
	}
	inPart := func(paths []tree.Path, why string) []string { return because(shown(s.part.Path, paths), why) }
	ignored := collapse(slices.DeleteFunc(slices.Clone(s.status.Ignored), func(p tree.Path) bool { return allIn(sent, s.at.Tree, p) }))
	unreadable := inPart(s.found.unreadable, "it cannot be read")
	if s.at.repo == nil {
		return append(unreadable, inPart(ignored, "in no git repository, and not included")...)
	}
	var hidden, reserved []tree.Path
	for _, p := range slices.Sorted(maps.Keys(s.found.index)) {
		if s.found.index[p].Hidden && !sent[p] && tree.Exists(s.at.Abs(p)) {
			hidden = append(hidden, p)
		}
	}
	for _, p := range s.status.Untracked {
		if !tree.Path(strings.TrimSuffix(string(p), "/")).Valid() {
			reserved = append(reserved, p)
		}
	}
	return slices.Concat(
		unreadable,
		inPart(s.found.special, "a socket, a pipe or a device"),
		inPart(reserved, "a name that git reserves"),
		inPart(hidden, "any edits, as it is marked assume-unchanged or skip-worktree"),
		inPart(s.found.strays(s.at.Tree), "files in a submodule that is not checked out"),
		inPart(s.unfiltered(), "as it is after its git filter, which the target lacks; it arrives as git stores it"),
		inPart(ignored, "ignored"),
		s.unsentInGitDir(),
	)
}

// allIn reports whether the file at p, or each file in the folder, is in the set.
func allIn(set tree.Set, t tree.Tree, p tree.Path) bool {
	return filepath.WalkDir(t.Abs(p), func(path string, d fs.DirEntry, err error) error {
		if file, _ := tree.Within(t.Top, path); len(set) == 0 || err == nil && !d.IsDir() && !set[file] {
			return fs.ErrNotExist
		}
		return err
	}) == nil
}

func (s *scan) unsentInGitDir() (unsent []string) {
	where := s.part.where()
	add := func(count int, format string) {
		if count > 0 {
			unsent = append(unsent, fmt.Sprintf(format, where, count))
		}
	}
	if !s.part.Linked && !s.capture.from.local { // worktrees share these
		branches := slices.DeleteFunc(s.found.branches, func(branch string) bool { return branch == s.part.Branch })
		unsent = because(shown("", branches), "another branch"+where+", with commits that are not pushed")
		add(s.found.stashes, "git stash entries%s (%d)")
		add(s.found.olderLFS, "Git LFS objects%s that the checked-out files do not use (%d)")
	}
	add(s.found.largeLFS, "Git LFS objects%s that do not fit in a move (%d); run git lfs pull")
	if s.at.repo.Bisecting() {
		unsent = append(unsent, "the git bisect in progress"+where)
	}
	if tree.Exists(s.at.repo.GitTree().Abs(git.UpdateRefs)) {
		unsent = append(unsent, "the other branches that the rebase"+where+" would update")
	}
	return unsent
}

var filterAttribute = regexp.MustCompile(`(?m)^\s*([^#\s]\S*)\s(?:.*\s)?filter=(\S+)`)

// unfiltered returns the patterns under a filter that this machine has and the target is not known to.
func (s *scan) unfiltered() (patterns []tree.Path) {
	own := s.at.repo.Config.Filters()
	for _, p := range slices.Sorted(maps.Keys(s.found.index)) {
		if !git.IsAttributes(p) {
			continue
		}
		for _, m := range filterAttribute.FindAllStringSubmatch(tree.ReadSettings(s.at.Abs(p)), -1) {
			if slices.Contains(own, m[2]) && !slices.Contains(s.have.Filters, m[2]) {
				patterns = append(patterns, p.Parent().Join(tree.Path(m[1])))
			}
		}
	}
	return patterns
}

// collapse replaces the paths of a crowded folder by one pattern, and puts the
// paths near the top first, where files such as .env are.
func collapse(paths []tree.Path) []tree.Path {
	const crowd = 4
	folder := func(p tree.Path) tree.Path { return tree.Path(path.Clean(string(p))).Parent() }
	count := map[tree.Path]int{}
	for _, p := range paths {
		count[folder(p)]++
	}
	var short []tree.Path
	for _, p := range paths {
		switch dir := folder(p); {
		case dir == "." || count[dir] > 0 && count[dir] < crowd:
			short = append(short, p)
		case count[dir] > 0:
			short = append(short, tree.Path(fmt.Sprintf("%d entries in %s/", count[dir], dir)))
			count[dir] = 0
		}
	}
	depth := func(p tree.Path) int { return strings.Count(path.Clean(string(p)), "/") }
	slices.SortStableFunc(short, func(a, b tree.Path) int { return depth(a) - depth(b) })
	return short
}

// shown returns the first paths under dir as people see them, and then how many more there are.
func shown[S ~string](dir tree.Path, paths []S) (names []string) {
	for _, p := range paths[:min(len(paths), maxNamed)] {
		names = append(names, tree.Show(dir.Join(tree.Path(p))))
	}
	if len(paths) > maxNamed {
		names = append(names, fmt.Sprintf("%d more", len(paths)-maxNamed))
	}
	return names
}

// because gives each of names a reason.
func because(names []string, why string) []string {
	for i := range names {
		names[i] += " (" + why + ")"
	}
	return names
}
