//go:build agents

package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"baton/cmd/internal/rig"
	"baton/daemon/agenttest"
	"baton/daemon/protocol"
)

// The chat comes back to a machine that has an old copy, and an agent that is older than the new one.
func TestRealAgentsThatStartedAheadKnowEveryTurn(t *testing.T) {
	for family, starts := range map[string]int{"claude": 1, "codex": 1, "gemini": 1, "opencode": 4} { // with its settings and two imports
		t.Run(family, func(t *testing.T) {
			s, model := newSite(t), agenttest.NewModel(t)
			add := func(name string) (*rig.Machine, string) {
				agent := agenttest.Setup(t, family, filepath.Join(s.Dir, name), model)
				m := s.add(rig.Spec{Name: name, Harnesses: map[string]rig.Harness{family: noted(rig.Harness{Argv: agent.Argv, Env: agent.EnvMap()})}})
				return m, s.folder(m, "shop")
			}
			a, dir := add("a")
			b, _ := add("b")
			s.run(a, "new", "--name", "work", "--cwd", dir, "--policy", "approve-all")
			s.run(a, "send", "work", agenttest.Say("heron"))
			index := filepath.Join(a.UserHome, ".codex/session_index.jsonl")
			if family == "codex" {
				var chats []protocol.Summary
				s.check(a.JSON(t.Context(), &chats, "ls"))
				agenttest.NameCodexChat(t, a.UserHome, *chats[0].AgentSessionID, "Birds")
			}
			s.move(a, "work", "--to", "b")
			_ = os.Remove(index) // only Codex has it
			s.run(b, "send", "work", agenttest.Say("egret"))

			want := startsIn(a, dir) + starts
			s.run(b, "standby", "work", "--on", "a", "--wait")
			s.awaitStarts(a, dir, want)
			s.run(b, "send", "work", agenttest.Say("stork"))
			s.run(b, "standby", "work", "--on", "a", "--wait")
			if report := s.move(b, "work", "--to", "a"); report.WireBytes > 10_000 {
				t.Errorf("a move to a standby sent %d bytes", report.WireBytes)
			}
			s.worksIn(a, dir, "marker")
			remembers(t, model, "heron", "egret", "stork")
			if names, _ := os.ReadFile(index); family == "codex" && !bytes.Contains(names, []byte("Birds")) {
				t.Errorf("the chat came back without its name: %s", names)
			}
			if got := startsIn(a, dir); got != want {
				t.Errorf("the move started %d more programs", got-want)
			}
		})
	}
}
