package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"baton/cmd/internal/rig"
)

// noted makes a harness write down the folder and the arguments of each of its starts.
func noted(h rig.Harness) rig.Harness {
	h.Argv = append([]string{"sh", "-c", `echo "$(pwd -P) $2" >>"$HOME/starts"; exec "$@"`, "sh"}, h.Argv...)
	return h
}

// startsIn counts the starts that a [noted] harness has made in a folder.
func startsIn(m *rig.Machine, dir string) int {
	starts, _ := os.ReadFile(filepath.Join(m.UserHome, "starts")) // there may be none
	dir, _ = filepath.EvalSymlinks(dir)                           // nor a folder
	return strings.Count("\n"+string(starts), "\n"+dir+" ")
}

func (s site) awaitStarts(m *rig.Machine, dir string, want int) {
	s.t.Helper()
	if !eventually(func() bool { return startsIn(m, dir) >= want }) {
		s.t.Fatalf("%d programs have started in %s, want %d", startsIn(m, dir), dir, want)
	}
}

func TestAnAgentStartsAheadOfItsChatUnlessThatComesFromTheCloud(t *testing.T) {
	s := newSite(t)
	harnesses := map[string]rig.Harness{"scripted": noted(rig.Harness{Argv: []string{s.Baton, "scripted-agent"}, Family: "claude"})}
	a, vm := s.add(rig.Spec{Name: "a", Harnesses: harnesses}), s.add(rig.Spec{Name: "vm", Cloud: true, Harnesses: harnesses})
	there := s.folder(vm, "work")
	s.run(a, "new", "--name", "work", "--cwd", s.folder(a, "work"))
	s.run(a, "send", "work", "plum")
	s.run(a, "standby", "work", "--on", "vm", "--cwd", there, "--wait")
	s.awaitStarts(vm, there, 1)
	s.move(a, "work", "--to", "vm", "--cwd", there)
	if reply := s.run(vm, "send", "work", "/recall"); !strings.Contains(reply, "plum") || startsIn(vm, there) != 1 {
		t.Errorf("after %d starts the agent recalls %q", startsIn(vm, there), reply)
	}

	s.run(vm, "send", "work", "--no-wait", "/sleep 1h")
	back := s.move(a, "vm:work", "--to", "here", "--interrupt")
	if n := startsIn(a, back.Cwd); n != 1 {
		t.Errorf("the agent has started %d times at home, and only the first was the person's doing", n)
	}
}
