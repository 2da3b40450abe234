package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"baton/cmd/internal/rig"
	"baton/daemon/protocol"
)

func TestAMoveSaysThatItWaitsForCodexsSharedServer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	codex := map[string]rig.Harness{"codex": {Argv: []string{must(exec.LookPath("baton"))(t), "scripted-agent"}, Family: "codex"}}
	a := s.add(rig.Spec{Name: "a", Harnesses: codex})
	s.add(rig.Spec{Name: "b", Harnesses: codex})
	var chat protocol.Summary
	s.check(a.JSON(t.Context(), &chat, "new", "--name", "work", "--cwd", s.repository(a, "shop", "notes")))
	s.run(a, "stop")

	lock := filepath.Join(s.folder(a, ".codex/thread-writer-locks"), *chat.AgentSessionID+".lock")
	held := must(os.Create(lock))(t)
	server := exec.Command("/bin/sh", "-c", "read -r _ || true", "--managed-daemon")
	server.ExtraFiles = []*os.File{held}
	quit := must(server.StdinPipe())(t)
	s.check(server.Start())
	s.check(held.Close())

	moving := a.Command(t.Context(), a.Home.Executable, "move", "work", "--to", "b")
	stderr := bufio.NewReader(must(moving.StderrPipe())(t))
	s.check(moving.Start())
	if said, _ := stderr.ReadString('\n'); !strings.Contains(said, "Codex's shared server") {
		t.Errorf("the move said %q", said)
	}
	s.check(quit.Close())
	s.check(server.Wait())
	s.check(moving.Wait())
}
