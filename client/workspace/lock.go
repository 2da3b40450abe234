package workspace

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
	"baton/daemon/wait"
)

// locks are the checkouts that one step has to itself. Worktrees of a repository
// share a lock, and an outer repository's is taken before a nested one's.
//
// A lock is a file that a process holds with flock. A restore must keep its
// checkouts past the end of its process, until it is done or undone, so it also
// writes a claim into the file. Whoever finds a claim settles that move first.
type locks struct {
	host  Host
	state string // the state folder of the restore that holds them, if one does
	files map[string]*os.File
	names []string // in the order of their taking
}

// A claim names the state folder of a restore.
type claim struct {
	State string `json:"state"`
}

var claimFormat = durable.Format[claim]{Name: "baton.workspace.claim", Version: 1}

func newLocks(h Host, state string) *locks {
	return &locks{host: h, state: state, files: map[string]*os.File{}}
}

// take waits for a checkout.
func (l *locks) take(ctx context.Context, c checkout) error {
	if c.repo == nil {
		return l.takeNamed(ctx, key(tree.Identity(c.Top)))
	}
	return l.takeNamed(ctx, key(tree.Identity(c.repo.Common)))
}

func (l *locks) takeNamed(ctx context.Context, name string) error {
	for l.files[name] == nil {
		f, err := l.flock(ctx, name)
		if err != nil {
			return err
		}
		other := readClaim(f)
		if other == l.state || other == "" || !tree.Exists(journalFile(other)) {
			l.files[name], l.names = f, append(l.names, name)
			break
		}
		release(f) // that move needs its locks in its own order
		if err := l.host.settle(ctx, other); err != nil {
			return err
		}
	}
	return nil
}

func (l *locks) flock(ctx context.Context, name string) (*os.File, error) {
	path := l.host.records("locks", name)
	if err := durable.MkdirAll(filepath.Dir(path)); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, durable.FileMode)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return f, nil
		} else if !errors.Is(err, syscall.EWOULDBLOCK) || !wait.For(ctx, 5*time.Millisecond) {
			return nil, errors.Join(ctx.Err(), err, f.Close())
		}
	}
}

// readClaim returns "" for a claim that is cut short: nothing was changed under it.
func readClaim(f *os.File) string {
	data, _ := io.ReadAll(io.NewSectionReader(f, 0, 1<<16))
	c, _ := claimFormat.Unmarshal(data)
	return c.State
}

// claim keeps the checkouts for the restore until its journal is gone.
func (l *locks) claim() error {
	data, err := claimFormat.Marshal(claim{l.state})
	var flush []string
	for _, f := range l.files {
		if err == nil && readClaim(f) != l.state {
			_, err = f.WriteAt(data, 0)
			err, flush = errors.Join(err, f.Truncate(int64(len(data)))), append(flush, f.Name())
		}
	}
	if err != nil || len(flush) == 0 {
		return err
	}
	return durable.SyncAll(append(flush, filepath.Dir(flush[0])))
}

// withdraw ends the claims, once nothing is left to do or undo.
func (l *locks) withdraw() {
	for _, f := range l.files {
		_ = f.Truncate(0) // a claim that stays costs its move's journal a second look
	}
}

func (l *locks) release() {
	for _, f := range l.files {
		release(f)
	}
}

func release(f *os.File) {
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN) // a child between fork and exec would keep it past the close
	f.Close()
}
