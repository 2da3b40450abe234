package agentstore

import (
	"context"
	"encoding/binary"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// running reports whether one of the user's processes has this pid.
func running(pid int, _ string) bool {
	return pid > 0 && syscall.Kill(pid, 0) == nil
}

func allProcesses() (pids []int, err error) {
	infos, err := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Getuid())
	for _, info := range infos {
		pids = append(pids, int(info.Proc.P_pid))
	}
	return pids, err
}

// argsOf and environOf return nothing for a process that has ended or is hidden.
func argsOf(pid int) []string {
	args, _ := startOf(pid)
	return args
}

func environOf(pid int) []string {
	_, env := startOf(pid)
	return env
}

// startOf parses a count of arguments, the program's path, the arguments and the environment.
func startOf(pid int) (args, env []string) {
	const countSize = 4
	data, _ := unix.SysctlRaw("kern.procargs2", pid)
	if len(data) < countSize {
		return nil, nil
	}
	words := strings.FieldsFunc(string(data[countSize:]), func(r rune) bool { return r == 0 })
	end := 1 + int(binary.NativeEndian.Uint32(data))
	if end > len(words) {
		return nil, nil
	}
	return words[1:end], words[end:]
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
