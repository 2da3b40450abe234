package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
)

// Init makes dir an empty repository that has another's remotes and author.
func Init(ctx context.Context, dir string, format tree.Format, remotes []Remote, author Author) (err error) {
	if err := errors.Join(os.RemoveAll(dir), durable.MkdirAll(dir)); err != nil {
		return err
	}
	r := At(dir)
	if err := r.Do(ctx, "init", "--quiet", "--template=", "--object-format="+string(format)); err != nil {
		return err // or the rest would change a repository above dir
	}
	for _, remote := range CleanRemotes(remotes) {
		err = errors.Join(err, r.Do(ctx, "remote", "add", "--", remote.Name, remote.URL))
	}
	for _, setting := range [][2]string{{"user.name", author.Name}, {"user.email", author.Email}} {
		if value := setting[1]; value != "" && !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' }) {
			err = errors.Join(err, r.Do(ctx, "config", "--", setting[0], value))
		}
	}
	return err
}

// AddWorktree makes dir a worktree with no files, detached at start, or at an empty commit if that is "".
func (r *Repo) AddWorktree(ctx context.Context, dir, start string) (err error) {
	if start == "" {
		if err := r.Do(ctx, "mktree"); err != nil { // git fsck wants even the empty tree stored
			return err
		}
		if start, err = r.AsBaton().Git(ctx, "commit-tree", "--no-gpg-sign", "-m", "Nothing", r.Format.Sum("tree", nil)); err != nil {
			return err
		}
	}
	if err := r.NotSparse().Do(ctx, "worktree", "add", "--quiet", "--no-checkout", "--detach", dir, start); err != nil {
		return err
	}
	gitDir, err := At(dir).Git(ctx, "rev-parse", "--absolute-git-dir")
	if err != nil {
		return err
	}
	// git-crypt looks for its keys in each worktree's own git folder.
	if keys := filepath.Join(r.GitDir, "git-crypt"); tree.Exists(keys) {
		err = os.Symlink(tree.Resolve(keys), filepath.Join(gitDir, "git-crypt"))
	}
	return errors.Join(err, tree.Tree{Top: gitDir}.SyncAt(durable.Ordered))
}

// ForgetWorktrees drops the records of the worktrees whose names start with prefix.
// It is not git worktree prune, which would also forget worktrees on unplugged disks.
func (r *Repo) ForgetWorktrees(prefix string) error {
	records, err := fs.Glob(os.DirFS(r.Common), "worktrees/"+prefix+"*")
	for _, dir := range records {
		err = errors.Join(err, durable.RemoveAll(filepath.Join(r.Common, dir)))
	}
	return err
}
