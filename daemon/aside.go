package daemon

import (
	"context"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/bundle"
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
	var sent []protocol.BundleFile
	if fixed := dep.fixed.Load(); fixed != nil {
		sent = fixed.Manifest.Files
	}
	return d.setAside(m, sent, func(aside string) error {
		return store.SetAside(context.WithoutCancel(d.ctx), agentstore.Chat{ID: m.AgentSessionID, Cwd: m.Cwd}, aside)
	})
}

// setAside has move put the agent's memory of a chat aside, now that the files in
// sent have a successor. It then drops the earlier copies that those replace.
func (d *Daemon) setAside(m meta, sent []protocol.BundleFile, move func(aside string) error) error {
	aside, unlock := d.path(asideDir, m.ID), d.lockAside(m.ID)
	if err := move(aside); err != nil {
		unlock()
		return err
	}
	var files []agentstore.File
	for _, f := range sent {
		files = append(files, agentstore.File{Path: f.Path, Local: f.Local, Size: f.Size})
	}
	d.tasks.Go(func() { // it may read the whole memory, which the caller must not wait for
		defer unlock()
		d.warn("cannot drop an agent's old memory", agentstore.NoteSent(aside, m.wholeMemory(), files))
		d.warn("cannot prune an agent's old memory", agentstore.Prune(d.ctx, aside))
	})
	return nil
}

// wholeMemory returns the id of the agent's session, or "" if that lacks some of the chat.
func (m *meta) wholeMemory() string {
	if m.Preamble {
		return ""
	}
	return m.AgentSessionID
}

func (d *Daemon) lockAside(id string) (unlock func()) { return d.busy.lock("aside/" + id) }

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
