package agentstore

import (
	"context"
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"baton/daemon/internal/agent"
)

// running reports whether one of the user's processes has this pid.
func running(pid int, _ string) bool {
	return pid > 0 && syscall.Kill(pid, 0) == nil
}

// whereAndSince returns the folder in which a shell started a process, and when, or zero values if it has ended.
func whereAndSince(pid int) (folder string, started time.Time) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return "", time.Time{}
	}
	return agent.Getenv(agent.EnvironOf(pid), "PWD"), time.Unix(info.Proc.P_starttime.Unix())
}

// openForWriting returns a process that has one of the files open for writing, or 0.
func openForWriting(ctx context.Context, files []string) (int, error) {
	// Each line is a field: p and a pid, or a and how that process opened it.
	cmd := exec.CommandContext(ctx, "/usr/sbin/lsof", append([]string{"-F", "pa", "--"}, files...)...)
	cmd.Env = []string{}
	out, err := cmd.Output()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited { // 1 means no process
		return 0, err
	}
	var pid string
	for field := range strings.FieldsSeq(string(out)) {
		if field[0] == 'p' {
			pid = field[1:]
		} else if field == "aw" || field == "au" {
			return strconv.Atoi(pid)
		}
	}
	return 0, ctx.Err()
}
