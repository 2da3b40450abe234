package transfer

import (
	"path/filepath"
	"syscall"
	"time"

	"baton/daemon/internal/bundle"
	"baton/daemon/internal/home"
	"baton/daemon/protocol"
)

// mayShareStore reports whether the target may use this very store of the agent's, as
// two daemons of one user do. What is in it then is the target's, and must stay. A Baton
// daemon shows that by replacing the files that were sent. Any other target might.
func (e *export) mayShareStore() bool {
	if fixed := e.fixed.Load(); fixed != nil {
		for local, sent := range fixed.Inodes {
			if inode(local) != sent {
				return true
			}
		}
	}
	return e.claim.To.Socket != "" && e.callTarget(2*time.Second, string(protocol.Status), protocol.Empty{}, nil) != nil
}

// sharedStoreMarker stands in for an agent's memory that is not in files of its own. The
// source puts it in the user's home, and a target that finds it there removes it.
func sharedStoreMarker(h *home.Home, transferID string) string {
	return filepath.Join(h.UserDir, ".cache", "baton", "leaving-"+transferID)
}

func (e *export) plantMarker(inodes map[string]uint64) error {
	path := sharedStoreMarker(e.home, e.claim.ID)
	err := bundle.Copy(path)
	inodes[path] = inode(path)
	return err
}

// inode returns 0 for a file that is gone.
func inode(path string) uint64 {
	var stat syscall.Stat_t
	if syscall.Lstat(path, &stat) != nil {
		return 0
	}
	return stat.Ino
}
