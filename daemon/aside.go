package daemon

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"baton/daemon/agentstore"
	"baton/daemon/bundle"
	"baton/daemon/protocol"
)

// setMemoryAside keeps the agent's own CLI from running a stale twin of a chat
// that has left.
func (dep *departure) setMemoryAside() error {
	d, m := dep.chat.daemon, dep.chat.about()
	store, err := d.storeFor(m.Harness, m.Family)
	if store == nil || m.AgentSessionID == "" || dep.mayShareStore() {
		return err
	}
	aside := d.path(asideDir, m.ID)
	err = store.SetAside(context.WithoutCancel(d.ctx), agentstore.Chat{ID: m.AgentSessionID, Cwd: m.Cwd}, aside)
	d.tasks.Go(func() { // it reads the whole memory, which the commit must not wait for
		defer d.busy.lock("aside/" + m.ID)()
		d.warn("cannot prune an agent's old memory", agentstore.Prune(d.ctx, aside))
	})
	return err
}

// mayShareStore reports whether the target may use this very store, as two
// daemons of one user do. What is in it then is the target's, and must stay.
// Baton shows it by replacing the files that were sent; another program does not.
func (dep *departure) mayShareStore() bool {
	if fixed := dep.fixed.Load(); fixed != nil {
		for local, sent := range fixed.Inodes {
			if inode(local) != sent {
				return true
			}
		}
	}
	return dep.to.Socket != "" && dep.callTarget(2*time.Second, string(protocol.Status), protocol.Empty{}, nil) != nil
}

// A witness stands for an agent's memory that is not in files of its own. The
// source puts it in the user's home, and a target that finds it there removes it.
func (d *Daemon) witness(transferID string) string {
	return filepath.Join(d.userHome(), ".cache", "baton", "leaving-"+transferID)
}

func (dep *departure) plantWitness(inodes map[string]uint64) error {
	path := dep.chat.daemon.witness(dep.id)
	err := bundle.Copy(path)
	inodes[path] = inode(path)
	return err
}

func (d *Daemon) removeWitness(transferID string) {
	_ = os.Remove(d.witness(transferID)) // most moves have none
}

// inode returns 0 for a file that is gone.
func inode(path string) uint64 {
	var stat syscall.Stat_t
	if syscall.Lstat(path, &stat) != nil {
		return 0
	}
	return stat.Ino
}
