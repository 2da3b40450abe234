package offer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"baton/daemon/durable"
)

const (
	branchPrefix  = "baton/"
	maxSlugLength = 40
)

// A worktree is a second checkout of a repository, on a branch of its own.
type worktree struct {
	repo, root, branch string
	cwd                string // the place in it that matches the offer's folder
}

// addWorktree checks out the HEAD of the repository around dir, in a new folder under parent.
func addWorktree(ctx context.Context, dir, parent, name string) (worktree, error) {
	if parent == "" {
		return worktree{}, errors.New("the offer needs a worktree: accept it on the chat's own machine")
	}
	prefix, err := git(ctx, dir, "rev-parse", "--show-prefix")
	if err != nil {
		return worktree{}, fmt.Errorf("the offer needs a worktree of %s: %w", dir, err)
	}
	if _, err := git(ctx, dir, "rev-parse", "--verify", "HEAD"); err != nil {
		return worktree{}, fmt.Errorf("the offer needs a worktree, but %s has no commit yet", dir)
	}
	if err := durable.MkdirAll(parent); err != nil {
		return worktree{}, err
	}
	name = freeName(name, func(name string) bool {
		_, noFolder := os.Lstat(filepath.Join(parent, name))
		_, noBranch := git(ctx, dir, "show-ref", "--verify", "refs/heads/"+branchPrefix+name)
		return noFolder == nil || noBranch == nil
	})
	w := worktree{repo: dir, root: filepath.Join(parent, name), branch: branchPrefix + name}
	w.cwd = filepath.Join(w.root, prefix)
	// Two steps, since git keeps a branch that it made for a checkout that then failed.
	if _, err := git(ctx, dir, "branch", "--no-track", w.branch, "HEAD"); err != nil {
		return worktree{}, err
	}
	if _, err := git(ctx, dir, "worktree", "add", "--quiet", w.root, w.branch); err != nil {
		return worktree{}, errors.Join(err, w.removeBranch(ctx))
	}
	// The offer's folder may hold no tracked file.
	if err := os.MkdirAll(w.cwd, 0o777); err != nil {
		return worktree{}, errors.Join(err, w.remove(ctx))
	}
	return w, nil
}

func (w worktree) remove(ctx context.Context) error {
	if _, err := git(ctx, w.repo, "worktree", "remove", "--force", w.root); err != nil {
		return err
	}
	return w.removeBranch(ctx)
}

func (w worktree) removeBranch(ctx context.Context) error {
	_, err := git(ctx, w.repo, "branch", "-D", w.branch)
	return err
}

// git runs no hooks: an agent chose the repository, and this process counts as the person.
func git(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-C", dir, "-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false"}, args...)...)
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("git %s: %s", args[0], cmp.Or(strings.TrimSpace(string(exit.Stderr)), exit.Error()))
	}
	return strings.TrimSuffix(string(out), "\n"), err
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
