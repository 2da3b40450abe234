package person

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

func stat(pid int) (state rune, parent int, err error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, 0, err
	}
	// The program's name comes first, in parentheses, and may hold anything.
	_, err = fmt.Sscanf(string(text[bytes.LastIndexByte(text, ')')+1:]), " %c %d", &state, &parent)
	return state, parent, err
}

func parentOf(pid int) (int, error) {
	_, parent, err := stat(pid)
	return parent, err
}

func environOf(pid int) ([]byte, error) { return os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid)) }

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
		var dead []int
		var next <-chan time.Time
		for {
			select {
			case <-ctx.Done():
				return
			case <-exits:
				if next == nil {
					next = time.After(reapAfter)
				}
			case <-next:
				dead, next = reapAgain(dead), nil
				if len(dead) > 0 {
					next = time.After(reapAfter)
				}
			}
		}
	}, nil
}

// reapAgain collects the children that were already dead at the last look, and
// returns the others. Waiting for any child would steal statuses from os/exec.
func reapAgain(before []int) (dead []int) {
	entries, _ := os.ReadDir("/proc") // what cannot be listed is reaped when the daemon ends
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		switch state, parent, _ := stat(pid); {
		case state != 'Z' || parent != os.Getpid() || sharesSession(pid):
		case slices.Contains(before, pid):
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil) // someone else may have been first
		default:
			dead = append(dead, pid)
		}
	}
	return dead
}
