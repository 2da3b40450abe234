package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/tree"
	"baton/daemon/durable"
	"baton/daemon/wait"
)

// locks are the checkouts that one step has to itself. Worktrees of a repository
// share a lock, and an outer repository's is taken before a nested one's.
//
// A lock is a file that a process holds with flock. A restore must keep its
// checkouts past the end of its process, until it is done or undone, so it also
// leaves a reservation beside the file. Whoever finds one settles that move first.
type locks struct {
	host  Host
	state string // the state folder of the restore that holds them, if one does
	files map[string]*os.File
	names []string // in the order of their taking
}

// A reservation names the state folder of a restore.
type reservation struct {
	State string `json:"state"`
}

var reservationFormat = durable.Format[reservation]{Name: "baton.workspace.reservation", Version: 1}

func newLocks(h Host, state string) *locks {
	return &locks{host: h, state: state, files: map[string]*os.File{}}
}

// take waits for a checkout, and returns its ledger, which only the holder may change.
func (l *locks) take(ctx context.Context, c checkout) (*state.Ledger, error) {
	shared := c.Top
	if c.repo != nil {
		shared = c.repo.Common
	}
	if err := l.takeNamed(ctx, key(tree.Identity(shared))); err != nil {
		return nil, err
	}
	return l.host.ledger(c)
}

func (l *locks) takeNamed(ctx context.Context, name string) error {
	for l.files[name] == nil {
		f, err := l.flock(ctx, name)
		if err != nil {
			return err
		}
		other := l.reservedBy(name)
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
	if err := durable.Cached.MkdirAll(filepath.Dir(path)); err != nil {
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

func (l *locks) reservationFile(name string) string { return l.host.records("locks", name+".json") }

func (l *locks) reservedBy(name string) string {
	r, _ := reservationFormat.Load(l.reservationFile(name)) // most locks have none
	return r.State
}

// reserve keeps the checkouts for the restore until its journal is gone.
func (l *locks) reserve() (err error) {
	for _, name := range l.names {
		if l.reservedBy(name) != l.state {
			err = errors.Join(err, reservationFormat.SaveAt(durable.Cached, l.reservationFile(name), reservation{l.state}))
		}
	}
	return err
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
