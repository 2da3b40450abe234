package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"baton/client/move"
	"baton/cmd/internal/rig"
)

// A site is a relay with machines, for tests that a transcript cannot express.
type site struct {
	*rig.Rig
	t *testing.T
}

func newSite(t *testing.T, relayFlags ...string) site {
	t.Helper()
	r := must(rig.Start(t.Context(), must(exec.LookPath("baton"))(t), t.TempDir(), relayFlags...))(t)
	t.Cleanup(r.Close)
	return site{r, t}
}

// must ends the test on an error.
func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func (s site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s site) add(spec rig.Spec) *rig.Machine {
	s.t.Helper()
	return must(s.Add(s.t.Context(), spec))(s.t)
}

func (s site) run(m *rig.Machine, args ...string) string {
	s.t.Helper()
	return must(m.Run(s.t.Context(), args...))(s.t)
}

// move runs `baton move`, which must land the chat.
func (s site) move(m *rig.Machine, args ...string) (report move.Report) {
	s.t.Helper()
	s.check(m.JSON(s.t.Context(), &report, append([]string{"move"}, args...)...))
	if report.State != move.Landed {
		s.t.Fatalf("the move is %+v", report)
	}
	return report
}

// repository makes a git repository in a machine's home, with one commit and one file that is in none.
func (s site) repository(m *rig.Machine, name, uncommitted string) string {
	s.t.Helper()
	dir := s.folder(m, name)
	for _, args := range []string{"init -q -b main", "commit -q --allow-empty -m first"} {
		must(m.Command(s.t.Context(), "git", append([]string{"-C", dir}, strings.Fields(args)...)...).Output())(s.t)
	}
	s.check(os.WriteFile(filepath.Join(dir, uncommitted), []byte("text of "+uncommitted), 0o600))
	return dir
}

func (s site) folder(m *rig.Machine, name string) string {
	s.t.Helper()
	dir := filepath.Join(m.UserHome, name)
	s.check(os.MkdirAll(dir, 0o700))
	return dir
}

// desk is the machine with a person at it.
func (s site) desk(m *rig.Machine) *desk {
	return &desk{t: s.t, dir: m.UserHome, home: m.Home, env: append([]string{"TERM=xterm-256color"}, m.Env...)}
}
