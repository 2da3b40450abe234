package person

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"baton/daemon/internal/proc"
	"baton/daemon/wait"
)

// reapAfter is how long a dead child is left to whoever started it.
const reapAfter = time.Second

// AdoptOrphans makes this process the parent of every descendant that loses its
// own, so that none escapes [Is] by forking twice. The caller runs reap,
// which collects those that exit until its context ends.
func AdoptOrphans() (reap func(context.Context), err error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("cannot adopt the agents' orphans: %w", err)
	}
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, unix.SIGCHLD)
	return func(ctx context.Context) {
		defer signal.Stop(exits)
		for dead := []int(nil); ; dead = reapAgain(dead) {
			if len(dead) == 0 {
				select {
				case <-ctx.Done():
				case <-exits:
				}
			}
			if !wait.For(ctx, reapAfter) {
				return
			}
		}
	}, nil
}

// reapAgain collects the children that were already dead at the last look, and
// returns the others. Waiting for any child would steal statuses from os/exec.
func reapAgain(before []int) (dead []int) {
	for _, p := range proc.WithDead() {
		switch pid := p.PID; {
		case !p.Dead || p.Parent != os.Getpid() || sharesSession(pid):
		case slices.Contains(before, pid):
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil) // someone else may have been first
		default:
			dead = append(dead, pid)
		}
	}
	return dead
}
