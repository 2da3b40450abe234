package workspace

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxNamed bounds how many paths of one kind are named to people.
const maxNamed = 20

// unsent names what a scan shows that cannot be carried.
func (st status) unsent() []string {
	var nested, reserved []treePath
	for _, p := range st.untracked {
		if strings.HasSuffix(string(p), "/") {
			nested = append(nested, p)
		} else if !p.valid() {
			reserved = append(reserved, p)
		}
	}
	return slices.Concat(
		name(st.submodules, "changes inside a submodule"),
		name(nested, "a nested repository"),
		name(reserved, "a name that git reserves"),
		name(collapse(st.ignored), "ignored"),
	)
}

func (r *repo) unsentInGitDir() (unsent []string) {
	if log, _ := os.ReadFile(filepath.Join(r.common, "logs", "refs", "stash")); len(log) > 0 { // no log, no stash
		unsent = append(unsent, fmt.Sprintf("git stash entries (%d)", bytes.Count(log, []byte("\n"))))
	}
	if r.bisecting() {
		unsent = append(unsent, "the git bisect in progress")
	}
	return unsent
}

// unsentBranches names the branches with commits that the move does not carry,
// and that neither a remote nor the target is known to have.
func (r *repo) unsentBranches(ctx context.Context, have Have) ([]string, error) {
	out, err := r.feed(ctx, lines("^", have.Commits),
		"rev-list", "--ignore-missing", "--stdin", "--branches", "--not", "--remotes", "HEAD", "--")
	if err != nil || out == "" {
		return nil, err
	}
	onlyHere := map[string]bool{}
	for id := range strings.FieldsSeq(out) {
		onlyHere[id] = true
	}
	tips, err := r.branchTips(ctx)
	var branches []string
	for branch, tip := range tips {
		if onlyHere[tip] {
			branches = append(branches, branch)
		}
	}
	slices.Sort(branches)
	return name(branches, "another branch, with commits that are not pushed"), err
}

var filterAttribute = regexp.MustCompile(`(?m)^\s*([^#\s]\S*)\s(?:.*\s)?filter=(\S+)`)

// unsentInIndex names what only a listing of the index shows.
func (r *repo) unsentInIndex(list listing) []string {
	hidden := slices.DeleteFunc(list.hidden, func(p treePath) bool { return !exists(r.tree().abs(p)) })
	submodules := slices.DeleteFunc(list.submodules, func(p treePath) bool { return !exists(r.tree().abs(p + "/.git")) })
	var lfs, filtered []treePath
	for _, p := range list.attributes {
		attributes, _ := os.ReadFile(r.tree().abs(p)) // it may be deleted
		for _, m := range filterAttribute.FindAllStringSubmatch(string(attributes), -1) {
			if pattern := treePath(path.Join(string(p.parent()), m[1])); m[2] == "lfs" {
				lfs = append(lfs, pattern)
			} else {
				filtered = append(filtered, pattern)
			}
		}
	}
	return slices.Concat(
		name(submodules, "the files of a submodule; run git submodule update --init"),
		name(hidden, "any edits, as it is marked assume-unchanged or skip-worktree"),
		name(lfs, "Git LFS content; run git lfs pull"),
		name(filtered, "the output of a git filter; files arrive as git stores them"),
	)
}

// collapse replaces the paths of a crowded folder by one pattern, and puts the
// paths near the top first, where files such as .env are.
func collapse(paths []treePath) []treePath {
	const crowd = 4
	folder := func(p treePath) treePath { return treePath(path.Clean(string(p))).parent() }
	count := map[treePath]int{}
	for _, p := range paths {
		count[folder(p)]++
	}
	var short []treePath
	for _, p := range paths {
		switch dir := folder(p); {
		case dir == "." || count[dir] > 0 && count[dir] < crowd:
			short = append(short, p)
		case count[dir] > 0:
			short = append(short, treePath(fmt.Sprintf("%d entries in %s/", count[dir], dir)))
			count[dir] = 0
		}
	}
	depth := func(p treePath) int { return strings.Count(path.Clean(string(p)), "/") }
	slices.SortStableFunc(short, func(a, b treePath) int { return depth(a) - depth(b) })
	return short
}

// name returns a line for each of the first paths, and one for the rest.
func name[S ~string](paths []S, why string) []string {
	var named []string
	for _, p := range paths[:min(len(paths), maxNamed)] {
		named = append(named, fmt.Sprintf("%s (%s)", display(string(p)), why))
	}
	if len(paths) > maxNamed {
		named = append(named, fmt.Sprintf("%d more (%s)", len(paths)-maxNamed, why))
	}
	return named
}

// display quotes a name if printing it could do more than show it.
func display(s string) string {
	if quoted := strconv.Quote(s); quoted[1:len(quoted)-1] != s {
		return quoted
	}
	return s
}
