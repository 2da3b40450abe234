package agent

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A task is a live process of this machine.
type task struct{ pid, parent, group, session int }

// Commands names the commands that the agent has running.
//
// Agents run each command in a session of its own, and keep their servers, such
// as those of MCP, in theirs. What has lost its parent but is in the agent's
// process group counts too, because it would end with the agent.
func (a *Agent) Commands() (names []string) {
	p, ok := a.process.(*process)
	if !ok {
		return nil
	}
	tasks := listTasks()
	children := map[int][]task{}
	for _, t := range tasks {
		children[t.parent] = append(children[t.parent], t)
	}
	var visit func(t task, command bool)
	visit = func(t task, command bool) {
		if command = command || t.session != p.group; command {
			if argv := argvOf(t.pid); len(argv) > 0 && !isShell(argv[0]) {
				names = append(names, commandName(argv))
				return
			}
		}
		for _, child := range children[t.pid] {
			visit(child, command)
		}
	}
	for _, t := range tasks {
		if t.group == p.group && !slices.ContainsFunc(tasks, func(o task) bool { return o.pid == t.parent && o.session == p.group }) {
			visit(t, t.pid != p.group)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func isShell(program string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "zsh"}, filepath.Base(program))
}

var plainWord = regexp.MustCompile(`^\w[\w./-]{0,19}$`)

// commandName keeps the program and its first plain words, as in "npm run dev".
// The name travels with the chat, and the other arguments may hold a secret.
func commandName(argv []string) string {
	words := strings.Fields(strings.Join(argv, " ")) // some programs put their whole title in the first
	if len(words) == 0 {
		return "a program with no name"
	}
	n := 1
	for n < min(len(words), 3) && plainWord.MatchString(words[n]) {
		n++
	}
	words[0] = filepath.Base(words[0])
	return strings.Join(words[:n], " ")
}
