package swap

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
	"baton/daemon/wait"
)

// LockIndex takes git's own lock, which keeps the person from committing half
// a swap. It is a symlink to the move's tag, so that after a crash the move
// can tell its lock from another program's.
func (s *Swap) LockIndex(ctx context.Context, r *git.Repo) error {
	if r == nil {
		return nil
	}
	for range 40 { // editors take the lock for moments
		err := os.Symlink(s.lockName(), indexLock(r))
		if s.holdsLock(r) {
			return nil
		}
		if !errors.Is(err, fs.ErrExist) || !wait.For(ctx, 25*time.Millisecond) {
			return errors.Join(err, ctx.Err())
		}
	}
	return Obstaclef("another git process holds %s", tree.Show(indexLock(r)))
}

func indexLock(r *git.Repo) string { return r.IndexFile() + ".lock" }

func (s *Swap) lockName() string { return "baton-" + s.Tag + ".lock" }

func (s *Swap) holdsLock(r *git.Repo) bool {
	holder, _ := os.Readlink(indexLock(r))
	return holder == s.lockName()
}

// unlockIndex also flushes the git folder, and with it the new index and HEAD.
func (s *Swap) unlockIndex(r *git.Repo) error {
	if !s.holdsLock(r) {
		return nil
	}
	return durable.Ordered.RemoveAll(indexLock(r))
}
