package agent

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"baton/daemon/internal/proc"
)

// Commands names the commands that the agent has running.
//
// Agents run each command in a session of its own, and keep their servers, such
// as those of MCP, in theirs. What has lost its parent but is in the agent's
// process group counts too, because it would end with the agent.
func (a *Agent) Commands() []string {
	p, ok := a.process.(*process)
	if !ok {
		return nil
	}
	tasks := proc.All()
	return commandsUnder(tasks, p.group, p.group, func(t proc.Info) bool {
		return t.Group == p.group && !slices.ContainsFunc(tasks, func(o proc.Info) bool { return o.PID == t.Parent && o.Session == p.group })
	})
}

// CommandsOf is [Agent.Commands] for an agent's own UI, which shares its session with the person's shell.
func CommandsOf(pid int) []string {
	ui, _ := proc.Of(pid)
	return commandsUnder(proc.All(), pid, ui.Session, func(t proc.Info) bool { return t.PID == pid })
}

// commandsUnder names the commands in the trees of some roots, of which one is the agent.
func commandsUnder(tasks []proc.Info, agent, session int, isRoot func(proc.Info) bool) (names []string) {
	children := map[int][]proc.Info{}
	for _, t := range tasks {
		children[t.Parent] = append(children[t.Parent], t)
	}
	var visit func(t proc.Info, command bool)
	visit = func(t proc.Info, command bool) {
		if command = command || t.Session != session; command {
			if argv := proc.Args(t.PID); len(argv) > 0 && !isShell(argv[0]) {
				names = append(names, commandName(argv))
				return
			}
		}
		for _, child := range children[t.PID] {
			visit(child, command)
		}
	}
	for _, t := range tasks {
		if isRoot(t) {
			visit(t, t.PID != agent)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Kill ends the agent and its commands at once, so that it writes nothing more.
// The caller must still call [Agent.Stop].
func (a *Agent) Kill() {
	p, ok := a.process.(*process)
	if !ok {
		return
	}
	for _, pid := range append([]int{-p.group}, proc.Descendants(p.group)...) {
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just ended
	}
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
