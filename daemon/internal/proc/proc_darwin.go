package proc

import (
	"context"
	"encoding/binary"
	"errors"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func infoOf(p *unix.KinfoProc) Info {
	const stopped, zombie = 4, 5
	pid := int(p.Proc.P_pid)
	session, _ := unix.Getsid(pid)
	return Info{
		PID: pid, Parent: int(p.Eproc.Ppid), Group: int(p.Eproc.Pgid), Session: session,
		Dead: p.Proc.P_stat == zombie, Stopped: p.Proc.P_stat == stopped,
	}
}

// Of describes one process.
func Of(pid int) (p Info, ok bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil || pid <= 0 {
		return p, false
	}
	return infoOf(info), true
}

// WithDead returns every process.
func WithDead() (all []Info) {
	table, _ := unix.SysctlKinfoProcSlice("kern.proc.all")
	for i := range table {
		if p := infoOf(&table[i]); p.PID > 0 && p.Session >= 0 {
			all = append(all, p)
		}
	}
	return all
}

// Args returns the arguments of a process.
func Args(pid int) []string {
	args, _ := startOf(pid)
	return args
}

// Environ returns the environment of a process.
func Environ(pid int) []string {
	_, env := startOf(pid)
	return env
}

// startOf reads a count, the program's path, that many arguments, and the environment.
func startOf(pid int) (args, env []string) {
	data, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil || len(data) < 4 {
		return nil, nil
	}
	words := strings.FieldsFunc(string(data[4:]), isNUL)
	end := min(1+int(binary.NativeEndian.Uint32(data)), len(words))
	return words[min(1, end):end], words[end:]
}

// WhereAndSince returns the folder in which a shell started a process, and when.
func WhereAndSince(pid int) (folder string, started time.Time) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return "", time.Time{}
	}
	for _, entry := range Environ(pid) {
		if dir, ok := strings.CutPrefix(entry, "PWD="); ok {
			folder = dir
		}
	}
	return folder, time.Unix(info.Proc.P_starttime.Unix())
}

// Writer returns a process that has one of the files open for writing, or 0. Their paths have no symlinks.
func Writer(ctx context.Context, files []string) (int, error) {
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
