package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"baton/cmd/internal/rig"
)

func TestAttachFollowsAMoveAndOutlastsTheRelay(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b := s.add(rig.Spec{Name: "a"}), s.add(rig.Spec{Name: "b"})
	s.run(a, "new", "--name", "work", "--cwd", s.repository(a, "app", "notes"))
	w := s.desk(a).window(200, 40, "attach", "work")
	ask := func(prompt, answer string) {
		t.Helper()
		w.press(pasted(prompt) + keyEnter)
		w.expect(answer)
	}
	w.expect(`work · `)
	ask("/say first", `^  first$`)

	s.move(a, "work", "--to", b.Name)
	w.expect(`b:work · `)
	ask("/cwd", `/b/\.baton/workspaces/`)

	s.Relay.Kill()
	w.expect(`Cannot reach b`)
	s.run(b, "send", "work", "/say meanwhile")
	s.check(s.Relay.Start(t.Context()))
	w.expect(`^  meanwhile$`)

	s.move(a, "work", "--to", "here")
	w.expect(`(^|\s)work · `)
	ask("/cwd", `/a/app$`)
	for _, once := range []string{"\n  first\n", "\n  meanwhile\n"} {
		if n := strings.Count(w.text(), once); n != 1 {
			t.Errorf("%q is shown %d times in:\n%s", once, n, w.text())
		}
	}
}

func TestMoveNamesWhatStaysBehindOnceAndBeforeTheFreeze(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b := s.add(rig.Spec{Name: "a"}), s.add(rig.Spec{Name: "b"})
	dir, gate := s.repository(a, "app", "secret.env"), filepath.Join(a.UserHome, "go")
	s.check(os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*.env\n"), 0o600))
	s.run(a, "new", "--name", "work", "--cwd", dir)
	s.run(a, "send", "work", "--no-wait", "/wait "+gate)

	w := s.desk(a).window(200, 20, "move", "work", "--to", b.Name)
	w.expect(`^Left behind: secret\.env`) // while the turn runs
	s.check(os.WriteFile(gate, nil, 0o600))
	if code := w.exitCode(); code != exitDone {
		t.Errorf("exit code %d", code)
	}
	w.expect(`^On b, `)
	if n := strings.Count(w.text(), "secret.env"); n != 1 {
		t.Errorf("it is named %d times in:\n%s", n, w.text())
	}
}

func TestMoveShowsItsPhaseAndCtrlCGivesTheChatBack(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b := s.add(rig.Spec{Name: "a"}), s.add(rig.Spec{Name: "b"})
	dir := s.repository(a, "app", "notes")
	s.run(a, "new", "--name", "work", "--cwd", dir, "/wait go")
	s.run(a, "send", "work", "--no-wait", "/append ran here")

	w := s.desk(a).window(100, 20, "move", "work", "--to", b.Name)
	w.expect(`^Waiting for the turn to end \(--interrupt cuts it\)$`)
	w.press("\x03")
	if code := w.exitCode(); code != exitInterrupted {
		t.Errorf("exit code %d", code)
	}
	w.expect(`the chat is still on a, and usable`)

	s.check(os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
	if reply := s.run(a, "send", "work", "/run cat ran"); strings.TrimSpace(reply) != "here" {
		t.Errorf("the queue ran as %q", reply)
	}
}
