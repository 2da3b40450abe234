package peers

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// insideVar names the network namespace that the second run has left.
const insideVar = "BATON_BENCH_ISOLATED"

// Isolate runs this program again with args, where the only network is loopback
// and the environment holds only what finds programs and scratch space. It
// reports whether that could be started. In that second run it readies the
// namespaces, and starts nothing.
func Isolate(ctx context.Context, args []string) (started bool, err error) {
	if os.Getenv(insideVar) != "" {
		return false, furnish()
	}
	outer, err := os.Readlink("/proc/self/ns/net")
	if err != nil {
		return false, err
	}
	cmd := exec.CommandContext(ctx, "/proc/self/exe", args...)
	cmd.Env = []string{insideVar + "=" + outer, "PATH=" + os.Getenv("PATH"), "TMPDIR=" + os.TempDir()}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(unix.SIGTERM) }
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET, Unshareflags: unix.CLONE_NEWNS, Pdeathsig: unix.SIGTERM}
	if attr := cmd.SysProcAttr; os.Getuid() != 0 {
		attr.Cloneflags, attr.Unshareflags, attr.AmbientCaps = attr.Cloneflags|unix.CLONE_NEWUSER, 0, []uintptr{unix.CAP_NET_ADMIN}
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}}
	}
	runtime.LockOSThread() // Pdeathsig fires when the starting thread ends
	defer runtime.UnlockOSThread()
	if cmd.Start() != nil {
		return false, nil // [Start] then refuses every peer, and says why
	}
	return true, cmd.Wait()
}

func furnish() error {
	if err := checkIsolated(); err != nil {
		return err
	}
	if out, err := exec.Command("ip", "link", "set", "lo", "up").CombinedOutput(); err != nil {
		return errors.Join(err, errors.New(string(out)))
	}
	if os.Getuid() != 0 {
		return nil
	}
	// As root, sshd wants this folder. The mount is this namespace's alone.
	return errors.Join(unix.Mount("tmpfs", "/run", "tmpfs", 0, ""), os.MkdirAll("/run/sshd", 0o755))
}

func checkIsolated() error {
	ours, err := os.Readlink("/proc/self/ns/net")
	if outer := os.Getenv(insideVar); err != nil || outer == "" || outer == ours {
		return errNotIsolated
	}
	return nil
}
