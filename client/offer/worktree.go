package offer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"baton/client/workspace"
	"baton/daemon/durable"
)

const (
	branchPrefix  = "baton/"
	maxSlugLength = 40
)

// A repository is one that an agent chose, so its configuration may name any
// program. Git therefore runs there without hooks, and with the agents' mark,
// which keeps the filters that a checkout needs from counting as the person.
type repository struct {
	dir  string
	mark string // see [protocol.AgentMark]
}

// A worktree is a second checkout of a repository, on a branch of its own.
type worktree struct {
	repo         repository
	root, branch string
	cwd          string // the place in it that matches the offer's folder
}

// addWorktree checks out HEAD in a new folder under parent.
func (r repository) addWorktree(ctx context.Context, parent, name string) (worktree, error) {
	if parent == "" {
		return worktree{}, errors.New("the offer needs a worktree: accept it on the chat's own machine")
	}
	prefix, err := r.git(ctx, "rev-parse", "--show-prefix")
	if err != nil {
		return worktree{}, fmt.Errorf("the offer needs a worktree of %s: %w", r.dir, err)
	}
	if _, err := r.git(ctx, "rev-parse", "--verify", "HEAD"); err != nil {
		return worktree{}, fmt.Errorf("the offer needs a worktree, but %s has no commit yet", r.dir)
	}
	if err := durable.MkdirAll(parent); err != nil {
		return worktree{}, err
	}
	name = freeName(name, func(name string) bool {
		_, noFolder := os.Lstat(filepath.Join(parent, name))
		_, noBranch := r.git(ctx, "show-ref", "--verify", "refs/heads/"+branchPrefix+name)
		return noFolder == nil || noBranch == nil
	})
	w := worktree{repo: r, root: filepath.Join(parent, name), branch: branchPrefix + name}
	w.cwd = filepath.Join(w.root, prefix)
	// Two steps, since git keeps a branch that it made for a checkout that then failed.
	if _, err := r.git(ctx, "branch", "--no-track", w.branch, "HEAD"); err != nil {
		return worktree{}, err
	}
	if _, err := r.git(ctx, "worktree", "add", "--quiet", w.root, w.branch); err != nil {
		return worktree{}, errors.Join(err, w.removeBranch(ctx))
	}
	// The offer's folder may hold no tracked file.
	if err := os.MkdirAll(w.cwd, 0o777); err != nil {
		return worktree{}, errors.Join(err, w.remove(ctx))
	}
	return w, nil
}

func (w worktree) remove(ctx context.Context) error {
	if _, err := w.repo.git(ctx, "worktree", "remove", "--force", w.root); err != nil {
		return err
	}
	return w.removeBranch(ctx)
}

func (w worktree) removeBranch(ctx context.Context) error {
	_, err := w.repo.git(ctx, "branch", "-D", w.branch)
	return err
}

func (r repository) git(ctx context.Context, args ...string) (string, error) {
	return workspace.Git(ctx, r.dir, []string{r.mark}, args...)
}

// slug makes of a title a name that suits a chat, a folder and a branch.
func slug(title string) string {
	words := strings.FieldsFunc(strings.ToLower(title), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	name := strings.Join(words, "-")
	return cmp.Or(strings.TrimRight(name[:min(len(name), maxSlugLength)], "-"), "offer")
}

func freeName(name string, taken func(string) bool) string {
	free := name
	for n := 2; taken(free); n++ {
		free = fmt.Sprintf("%s-%d", name, n)
	}
	return free
}
