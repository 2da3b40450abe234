package agent

import (
	"encoding/binary"
	"strings"

	"golang.org/x/sys/unix"
)

func listTasks() (tasks []task) {
	all, _ := unix.SysctlKinfoProcSlice("kern.proc.all") // with none, no command is seen
	for _, p := range all {
		pid := int(p.Proc.P_pid)
		if session, err := unix.Getsid(pid); err == nil && pid > 0 {
			tasks = append(tasks, task{pid, int(p.Eproc.Ppid), int(p.Eproc.Pgid), session})
		}
	}
	return tasks
}

// ArgsOf returns the arguments of a process, or none if it has ended or is hidden.
func ArgsOf(pid int) []string {
	args, _ := startOf(pid)
	return args
}

// EnvironOf is [ArgsOf] for its environment.
func EnvironOf(pid int) []string {
	_, env := startOf(pid)
	return env
}

// startOf reads a count, the program's path, that many arguments, and the environment.
func startOf(pid int) (args, env []string) {
	data, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil || len(data) < 4 {
		return nil, nil
	}
	words := strings.FieldsFunc(string(data[4:]), func(r rune) bool { return r == 0 })
	end := min(1+int(binary.NativeEndian.Uint32(data)), len(words))
	return words[min(1, end):end], words[end:]
}
