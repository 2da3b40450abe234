// Package person owns the question of whether a caller is the person, as
// opposed to an agent that the daemon started or a command that one ran.
//
// This stops an agent from approving itself. It is no sandbox against a program
// that runs as the same user.
package person

import (
	"os"

	"golang.org/x/sys/unix"

	"baton/daemon/internal/proc"
)

// Is reports whether the process pid is the person's: it exists, and descends neither
// from an agent of this process nor from a process with mark in its environment. The
// mark finds those that have lost their ancestry, as by outliving an earlier daemon.
func Is(pid int, mark string) bool {
	self, unreadable := os.Getpid(), 0
	for at := pid; at > 1 && at != self; {
		p, ok := proc.Of(at)
		switch {
		case !ok && at == pid:
			return false
		case !ok && at == unreadable:
			return true // still an ancestor, so it is hidden: another user's
		case !ok:
			unreadable, at = at, pid // it may have just exited, which gives its child a new parent
		case proc.Has(at, mark):
			return false
		case p.Parent == self:
			return sharesSession(at)
		default:
			at = p.Parent
		}
	}
	return true
}

// sharesSession tells the other children of a program that embeds a daemon from
// agents, which get a session of their own and cannot come back.
func sharesSession(pid int) bool {
	theirs, err := unix.Getsid(pid)
	ours, _ := unix.Getsid(0) // cannot fail
	return err == nil && theirs == ours
}
