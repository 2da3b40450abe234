package agent

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
)

func listTasks() (tasks []task) {
	entries, _ := os.ReadDir("/proc") // with none, no command is seen
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // it may have just exited
		t, state := task{pid: pid}, 'Z'
		// The program's name comes first, in parentheses, and may hold anything.
		_, err = fmt.Sscanf(string(stat[bytes.LastIndexByte(stat, ')')+1:]), " %c %d %d %d", &state, &t.parent, &t.group, &t.session)
		if err == nil && state != 'Z' {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// ArgsOf returns the arguments of a process, or none if it has ended or is hidden.
func ArgsOf(pid int) []string { return procList(pid, "cmdline") }

// EnvironOf is [ArgsOf] for its environment.
func EnvironOf(pid int) []string { return procList(pid, "environ") }

func procList(pid int, name string) []string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == 0 })
}
