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

// addWorktree checks out HEAD in a new folder under parent, on a branch of its own.
// It returns the place in it that matches the repository's folder.
func (r repository) addWorktree(ctx context.Context, parent, name string) (cwd string, remove func() error, err error) {
	prefix, err := r.git(ctx, "rev-parse", "--show-prefix")
	if err != nil {
		return "", nil, fmt.Errorf("the offer needs a worktree of %s: %w", r.dir, err)
	}
	if _, err := r.git(ctx, "rev-parse", "--verify", "HEAD"); err != nil {
		return "", nil, fmt.Errorf("the offer needs a worktree, but %s has no commit yet", r.dir)
	}
	if err := durable.MkdirAll(parent); err != nil {
		return "", nil, err
	}
	name = freeName(name, func(name string) bool {
		_, noFolder := os.Lstat(filepath.Join(parent, name))
		return noFolder == nil || r.run(ctx, "show-ref", "--verify", "refs/heads/"+branchPrefix+name) == nil
	})
	root, branch := filepath.Join(parent, name), branchPrefix+name
	// Two steps, since git keeps a branch that it made for a checkout that then failed.
	if err := r.run(ctx, "branch", "--no-track", branch, "HEAD"); err != nil {
		return "", nil, err
	}
	if err := r.run(ctx, "worktree", "add", "--quiet", root, branch); err != nil {
		return "", nil, errors.Join(err, r.run(ctx, "branch", "-D", branch))
	}
	remove = func() error {
		return cmp.Or(r.run(ctx, "worktree", "remove", "--force", root), r.run(ctx, "branch", "-D", branch))
	}
	cwd = filepath.Join(root, prefix)
	if err := os.MkdirAll(cwd, 0o777); err != nil { // it may hold no tracked file
		return "", nil, errors.Join(err, remove())
	}
	return cwd, remove, nil
}

func (r repository) run(ctx context.Context, args ...string) error {
	_, err := r.git(ctx, args...)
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
