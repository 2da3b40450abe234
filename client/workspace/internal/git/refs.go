package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"baton/client/workspace/internal/tree"
)

// Heads is in front of a branch's name in its ref.
const Heads = "refs/heads/"

const reflogMessage = "baton: move a chat"

// A Position is where HEAD stands.
type Position struct {
	Head   string `json:"head,omitempty"`   // "" before the first commit
	Branch string `json:"branch,omitempty"` // "" when detached, except in a rebase
	// Rebasing is where Branch points while it is being rebased, and HEAD is detached.
	Rebasing string `json:"rebasing,omitempty"`
}

// Tip returns the commit of the branch, or that of a detached HEAD.
func (p Position) Tip() string { return cmp.Or(p.Rebasing, p.Head) }

// Attached returns the branch that HEAD points to, or "".
func (p Position) Attached() string {
	if p.Rebasing != "" {
		return ""
	}
	return p.Branch
}

// Position returns where HEAD stands, without regard to a rebase.
func (r *Repo) Position(ctx context.Context) (Position, error) {
	ref, _, refErr := r.Ask(ctx, "symbolic-ref", "--quiet", "HEAD")
	head, err := r.Commit(ctx, "HEAD")
	return Position{Head: head, Branch: strings.TrimPrefix(ref, Heads)}, errors.Join(refErr, err)
}

// MoveHead points HEAD at a branch or a commit, and touches no file.
func (r *Repo) MoveHead(ctx context.Context, from, to Position) error {
	switch {
	case to.Attached() == "" && (from.Attached() != "" || from.Head != to.Head):
		return r.Do(ctx, "update-ref", "-m", reflogMessage, "--no-deref", "HEAD", to.Head)
	case to.Attached() != from.Attached():
		return r.Do(ctx, "symbolic-ref", "-m", reflogMessage, "HEAD", Heads+to.Branch)
	}
	return nil
}

// Commit returns the commit that rev names, or "".
func (r *Repo) Commit(ctx context.Context, rev string) (string, error) {
	id, _, err := r.Ask(ctx, "rev-parse", "--quiet", "--verify", rev+"^{commit}")
	return id, err
}

// Contains reports whether commit is in the history of tip. Either may be "".
func (r *Repo) Contains(ctx context.Context, tip, commit string) (bool, error) {
	if commit == "" || commit == tip || tip == "" {
		return commit == "" || commit == tip, nil
	}
	_, yes, err := r.Ask(ctx, "merge-base", "--is-ancestor", commit, tip)
	return yes, err
}

// Rewrote reports whether each commit of old that tip lacks has been amended or
// rebased in tip. Such a commit keeps its author and the time of writing.
func (r *Repo) Rewrote(ctx context.Context, tip, old string) (bool, error) {
	out, err := r.Git(ctx, "log", "--no-show-signature", "--left-right", "--format=%m%at %ae", old+"..."+tip, "--")
	unmatched := map[string]int{}
	for line := range strings.SplitSeq(out, "\n") {
		if written, ok := strings.CutPrefix(line, "<"); ok {
			unmatched[written]++
		} else {
			unmatched[strings.TrimPrefix(line, ">")]--
		}
	}
	return err == nil && slices.Max(slices.Collect(maps.Values(unmatched))) <= 0, err
}

// History returns HEAD, and then ever sparser ancestors, by which another copy can be recognised.
func (r *Repo) History(ctx context.Context) (commits []string, err error) {
	out, err := r.Git(ctx, "rev-list", "--ignore-missing", "--first-parent", "--max-count=1000", "HEAD", "--")
	history := strings.Fields(out)
	for i := 0; i < len(history)-1; i += 1 + i/4 {
		commits = append(commits, history[i])
	}
	return append(commits, history[max(0, len(history)-1):]...), err
}

// Refs maps the name of each ref under prefix, without the prefix, to its object.
func (r *Repo) Refs(ctx context.Context, prefix string) (map[string]string, error) {
	out, err := r.Git(ctx, "for-each-ref", "--format=%(refname) %(objectname)", prefix)
	refs := map[string]string{}
	for line := range strings.Lines(out) {
		name, id, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		refs[strings.TrimPrefix(name, prefix)] = id
	}
	return refs, err
}

// A RefStep moves a ref. An empty id stands for no ref.
type RefStep struct {
	Name string `json:"name"`
	Old  string `json:"old,omitempty"`
	New  string `json:"new,omitempty"`
}

// MoveRefs takes all of the steps, or none if a ref is not where its step expects it.
func (r *Repo) MoveRefs(ctx context.Context, steps []RefStep) error {
	if len(steps) == 0 {
		return nil
	}
	var script strings.Builder
	for _, step := range steps {
		fmt.Fprintf(&script, "update %s %s %s\n", step.Name, cmp.Or(step.New, r.Format.Zero()), cmp.Or(step.Old, r.Format.Zero()))
	}
	_, err := r.Feed(ctx, script.String(), "update-ref", "-m", reflogMessage, "--stdin")
	return err
}

// CheckedOut returns the worktree that is on a branch or is rebasing it, or "".
func (r *Repo) CheckedOut(ctx context.Context, branch string) (string, error) {
	linked, _ := fs.Glob(os.DirFS(r.Common), "worktrees/*") // most repositories have none
	for _, dir := range append(linked, ".") {
		if dir = filepath.Join(r.Common, dir); rebasedBranch(dir) == branch {
			return dir, nil
		}
	}
	worktrees, err := r.Worktrees(ctx)
	if i := slices.IndexFunc(worktrees, func(w Worktree) bool { return w.Branch == branch }); i >= 0 {
		return worktrees[i].Top, err
	}
	return "", err
}

// A Worktree is one of a repository's checkouts.
type Worktree struct{ Top, Branch string }

// Worktrees lists the repository's checkouts, the main one first.
func (r *Repo) Worktrees(ctx context.Context) (worktrees []Worktree, err error) {
	out, err := r.Git(ctx, "worktree", "list", "--porcelain")
	for line := range strings.SplitSeq(out, "\n") {
		if top, ok := strings.CutPrefix(line, "worktree "); ok {
			worktrees = append(worktrees, Worktree{Top: top})
		} else if branch, ok := strings.CutPrefix(line, "branch "+Heads); ok && len(worktrees) > 0 {
			worktrees[len(worktrees)-1].Branch = branch
		}
	}
	return worktrees, err
}

// An Upstream is the branch that a branch follows.
type Upstream struct {
	Remote string `json:"remote"`
	Merge  string `json:"merge"`
	Commit string `json:"commit,omitempty"` // sent only to a target that has nothing
}

// Upstream returns what a branch follows, without the commit.
func (r *Repo) Upstream(branch string) Upstream {
	up := Upstream{Remote: r.Config["branch."+branch+".remote"], Merge: r.Config["branch."+branch+".merge"]}
	if !up.Valid() { // also a URL in place of a remote's name, which may hold a password
		return Upstream{}
	}
	return up
}

// Valid reports whether u names a remote and a ref.
func (u Upstream) Valid() bool {
	return (u.Remote == "." || ValidRefName(u.Remote)) && strings.HasPrefix(u.Merge, "refs/") && ValidRefName(u.Merge)
}

var badRefName = regexp.MustCompile(`[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|/\.|\.lock(/|$)|^[-./]|[./]$|^(HEAD)?$`)

// ValidRefName follows the rules of git check-ref-format --branch.
func ValidRefName(name string) bool { return !badRefName.MatchString(name) }

// Stashes counts the entries of git stash.
func (r *Repo) Stashes(ctx context.Context) (int, error) {
	if r.Config["extensions.refstorage"] != "reftable" && !tree.Exists(filepath.Join(r.Common, "logs", "refs", "stash")) {
		return 0, nil
	}
	out, err := r.Git(ctx, "stash", "list", "--format=%H")
	return len(strings.Fields(out)), err
}
