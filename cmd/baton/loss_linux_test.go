//go:build agents

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"baton/client/move"
	"baton/cmd/internal/rig"
	"baton/daemon/agenttest"
	"baton/daemon/protocol"
)

// TestSurviveALoss is the story: the server's disk is lost, then the only laptop, and the chats go on.
func TestSurviveALoss(t *testing.T) {
	s, model := newSite(t), agenttest.NewModel(t)
	laptop := s.addAgent(rig.Spec{Name: "laptop"}, "claude", model).Machine
	s.isolate(laptop, s.URL, model.URL)
	code := func(flags ...string) string {
		var made struct{ Code string }
		s.check(laptop.JSON(t.Context(), &made, append([]string{"invite"}, flags...)...))
		return made.Code
	}
	boot := func(name, code string) *rig.Machine { // on an empty disk
		disk := must(os.MkdirTemp(s.Dir, ""))(t) //nolint:usetesting // a socket's path must be short
		agent := agenttest.Setup(t, "claude", disk, model)
		m := must(rig.NewMachine(s.Baton, s.Dir, rig.Spec{
			Name: name, UserHome: disk, Harnesses: map[string]rig.Harness{"claude": {Argv: agent.Argv, Env: agent.EnvMap()}},
		}))(t)
		s.Machines = append(s.Machines, m)
		s.isolate(m, s.URL, model.URL)
		must(m.Feed(t.Context(), code, "join", s.URL, "--name", name))(t)
		return m
	}
	lose := func(m, witness *rig.Machine) {
		m.Link.Kill()
		m.Daemon.Kill()
		s.check(os.Rename(m.UserHome, m.UserHome+" is gone"))
		if witness != nil && !eventually(func() bool { return strings.Contains(s.run(witness, "machines"), "offline") }) {
			t.Fatalf("%s is still online", m.Name)
		}
	}
	reusable, recovery := code("--cloud", "--reusable"), code("--recovery")

	server, shop, chats := boot("server", reusable), s.repository(laptop, "shop", "half-done"), []string{"fix", "docs"}
	for _, chat := range chats {
		s.run(laptop, "new", "--name", chat, "--cwd", shop, "--policy", "approve-all")
		s.move(laptop, chat, "--to", "cloud")
		s.run(laptop, "send", "server:"+chat, agenttest.Say("heron-"+chat))
		s.run(laptop, "send", "server:"+chat, agenttest.Run("cp half-done done-by-"+chat))
		s.awaitBackup(laptop, server, chat)
	}
	lose(server, laptop)

	boot("server", reusable)
	for _, chat := range chats {
		if revived := s.revive(laptop, chat); revived.Cwd != shop {
			t.Fatalf("%s is in %s", revived.Name, revived.Cwd)
		}
		s.move(laptop, chat+"-revived", "--to", "cloud")
	}
	lose(laptop, nil)

	replacement := boot("new-laptop", recovery)
	s.run(replacement, "machines", "remove", "laptop")
	for _, chat := range chats {
		pulled := s.move(replacement, "server:"+chat+"-revived", "--to", "here")
		if done := must(os.ReadFile(filepath.Join(pulled.Cwd, "done-by-"+chat)))(t); string(done) != "text of half-done" {
			t.Errorf("the work of %s is %q", chat, done)
		}
		s.run(replacement, "send", chat+"-revived", "what do you remember?")
		remembers(t, model, "heron-"+chat)
	}
}

// A revived chat and its original must each keep their own memory, in one store.
func TestEveryAgentRemembersAfterARevival(t *testing.T) {
	for _, family := range agenttest.Families {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			s, model := newSite(t), agenttest.NewModel(t)
			home := s.addAgent(rig.Spec{Name: "a"}, family, model).Machine
			cloud := s.addAgent(rig.Spec{Name: "vm", Cloud: true}, family, model).Machine
			s.run(home, "new", "--name", "work", "--cwd", s.repository(home, "shop", "notes"))
			s.run(home, "send", "work", agenttest.Say("heron"))
			s.move(home, "work", "--to", "cloud")
			s.run(cloud, "send", "work", agenttest.Say("walrus"))
			s.awaitBackup(home, cloud, "work")
			s.revive(home, "work")

			cloud.Link.Stop()
			s.check(os.RemoveAll(filepath.Join(home.Home.Dir, "link", "backups")))
			s.run(home, "revive", "work", "--name", "as-it-left")
			for chat, words := range map[string][]string{"work-revived": {"heron", "walrus"}, "as-it-left": {"heron"}} {
				s.run(home, "send", chat, "I am "+chat)
				if remembers(t, model, words...); chat == "as-it-left" && model.Last(t).Contains("walrus") {
					t.Errorf("the two chats share a memory:\n%s", model.Last(t))
				}
			}
		})
	}
}

// awaitBackup waits until a chat's last turn has reached home.
func (s site) awaitBackup(home, cloud *rig.Machine, name string) {
	s.t.Helper()
	daemon := must(cloud.Dial(s.t.Context()))(s.t)
	defer daemon.Close()
	chat := must(daemon.Chat(s.t.Context(), name))(s.t)
	if !eventually(func() bool {
		record, _ := os.ReadFile(filepath.Join(home.Home.Dir, "link", "backups", chat.SessionID, "backup.json"))
		return strings.Contains(string(record), `"lastTurn":{"turnId":"`+chat.LastTurn.TurnID)
	}) {
		var standbys []move.Standby
		s.t.Fatalf("the turn did not reach home: %v %+v", cloud.JSON(s.t.Context(), &standbys, "standby"), standbys)
	}
}

func (s site) revive(m *rig.Machine, name string) (chat protocol.Summary) {
	s.t.Helper()
	s.check(m.JSON(s.t.Context(), &chat, "revive", name))
	return chat
}
