package person

import (
	"context"

	"golang.org/x/sys/unix"
)

func parentOf(pid int) (int, error) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return 0, err
	}
	return int(info.Eproc.Ppid), nil
}

// environOf returns the arguments too, which macOS keeps in front of the environment.
func environOf(pid int) ([]byte, error) { return unix.SysctlRaw("kern.procargs2", pid) }

// AdoptOrphans does nothing on macOS, which has no subreaper.
func AdoptOrphans() (reap func(context.Context), err error) {
	return func(context.Context) {}, nil
}
