package relaytest

import (
	"os"
	"syscall"
	"testing"
)

// awaitUnlocked waits until a lock file that was closed is really free. All share
// one process here, so a git that another test is starting holds a copy of the
// descriptor, and with it the lock, from its fork until its exec.
func awaitUnlocked(t testing.TB, path string) {
	t.Helper()
	f := Must(os.Open(path))(t)
	defer f.Close()
	Check(t, syscall.Flock(int(f.Fd()), syscall.LOCK_EX))
	Check(t, syscall.Flock(int(f.Fd()), syscall.LOCK_UN)) // unlike closing, this reaches every copy
}
