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

// argvOf reads a count, the program's path, and then that many arguments.
func argvOf(pid int) []string {
	data, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil || len(data) < 4 {
		return nil
	}
	words := strings.FieldsFunc(string(data[4:]), func(r rune) bool { return r == 0 })
	return words[min(1, len(words)):min(1+int(binary.NativeEndian.Uint32(data)), len(words))]
}
