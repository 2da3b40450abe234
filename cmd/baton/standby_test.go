package main

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"baton/client/move"
	"baton/cmd/internal/rig"
)

// standBy makes a chat that does not compress well, and keeps it warm on a machine.
func (s site) standBy(m *rig.Machine, chat, on string) {
	s.t.Helper()
	var noise []byte
	for len(noise) < 200_000 {
		noise = append(noise, rand.Text()...)
	}
	s.check(os.WriteFile(filepath.Join(m.UserHome, "noise"), noise, 0o600))
	s.run(m, "new", "--name", chat, "--cwd", s.folder(m, chat))
	s.run(m, "send", chat, "/run cat ../noise")
	s.run(m, "standby", chat, "--on", on, "--wait")
}

func TestAMoveSendsOnlyWhatItsStandbyLacks(t *testing.T) {
	s := newSite(t)
	a, b := s.add(rig.Spec{Name: "a"}), s.add(rig.Spec{Name: "b"})
	for _, chat := range []string{"pushed", "pulled", "restarted", "cancelled", "elsewhere", "changed", "edited"} {
		s.folder(b, chat)
		s.standBy(a, chat, "b")
	}
	warm := func(want bool, report move.Report) {
		t.Helper()
		if got := report.WireBytes < 10_000; got != want {
			t.Errorf("%s took %d bytes", report.Name, report.WireBytes)
		}
	}
	warm(true, s.move(a, "pushed", "--to", "b"))
	warm(true, s.move(b, "a:pulled", "--to", "here"))
	warm(false, s.move(a, "elsewhere", "--to", "b", "--cwd", s.folder(b, "other")))

	// The work in a folder that has become a repository must not stay behind.
	s.repository(a, "changed", "work")
	must(os.Stat(filepath.Join(s.move(a, "changed", "--to", "b").Cwd, "work")))(t)

	// An edit far back in the agent's memory keeps the file and its length, and a turn follows it.
	s.run(a, "send", "edited", "/run cat"+strings.Repeat(" ../noise", 13))
	s.run(a, "standby", "edited", "--on", "b", "--wait")
	memory := func(m *rig.Machine) string {
		return must(filepath.Glob(filepath.Join(m.UserHome, ".claude/projects/*edited/*.jsonl")))(t)[0]
	}
	s.check(os.WriteFile(memory(a), bytes.Replace(must(os.ReadFile(memory(a)))(t), []byte("../noise"), []byte("REDACTED"), 1), 0o600))
	s.run(a, "send", "edited", "more")
	s.move(a, "edited", "--to", "b")
	if arrived := must(os.ReadFile(memory(b)))(t); len(arrived) < 2<<20 || !bytes.Contains(arrived, []byte("REDACTED")) {
		t.Errorf("the edit is not in the %d bytes that arrived", len(arrived))
	}

	for _, p := range []*rig.Process{b.Link, b.Daemon, a.Link} {
		p.Kill()
	}
	for _, p := range []*rig.Process{b.Daemon, b.Link, a.Link} {
		s.check(p.Start(t.Context()))
	}
	s.run(b, "machines")
	warm(true, s.move(a, "restarted", "--to", "b"))

	// A move that is given back leaves the chat on standby.
	s.run(a, "send", "cancelled", "--no-wait", "/wait")
	s.run(a, "move", "cancelled", "--to", "b", "--no-wait")
	s.run(a, "cancel", "cancelled")
	var left []move.Standby
	if !eventually(func() bool {
		return a.JSON(t.Context(), &left, "standby") == nil && len(left) == 1 && left[0].Name == "cancelled" &&
			left[0].State == move.StandbyWarm
	}) {
		t.Errorf("the standbys are %+v", left)
	}
}

func TestStandbyFollowsAFolderThatBecomesARepository(t *testing.T) {
	s := newSite(t)
	a, b := s.add(rig.Spec{Name: "a"}), s.add(rig.Spec{Name: "b"})
	s.folder(b, "chat")
	s.standBy(a, "chat", "b")
	s.repository(a, "chat", "work")
	var standby move.Standby
	s.check(a.JSON(t.Context(), &standby, "standby", "chat", "--on", "b", "--wait"))
	if standby.State != move.StandbyWarm {
		t.Errorf("the standby is %+v", standby)
	}
}

func TestACloudChatStandsByAtHome(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	home, cloud := s.add(rig.Spec{Name: "a"}), s.add(rig.Spec{Name: "vm", Cloud: true})
	awaitWarm := func(word string) {
		t.Helper()
		var standbys []move.Standby
		if !eventually(func() bool {
			records, _ := filepath.Glob(filepath.Join(home.Home.Dir, "link", "backups", "*", "backup.json"))
			return len(records) == 1 && bytes.Contains(must(os.ReadFile(records[0]))(t), []byte(word)) &&
				cloud.JSON(t.Context(), &standbys, "standby") == nil && len(standbys) == 1 && standbys[0].State == move.StandbyWarm
		}) {
			t.Fatalf("%q did not reach home: %+v", word, standbys)
		}
	}
	s.folder(cloud, "chat")
	s.run(home, "new", "--name", "chat", "--cwd", s.folder(home, "chat"))
	s.move(home, "chat", "--to", "cloud")

	// The laptop is closed while the folder becomes a repository, and a turn outgrows a small file.
	home.Link.Stop()
	s.repository(cloud, "chat", "work")
	s.run(cloud, "send", "chat", "/run head -c 300000 /dev/urandom | base64 # heron")
	s.check(home.Link.Start(t.Context()))
	awaitWarm("heron")
	s.run(cloud, "send", "chat", "/append work walrus")
	awaitWarm("walrus")

	s.run(home, "revive", "chat")
	if work := must(os.ReadFile(filepath.Join(s.move(home, "chat", "--to", "here").Cwd, "work")))(t); !bytes.Contains(work, []byte("walrus")) {
		t.Errorf("the work is %q", work)
	}
	if report := must(cloud.LatestMove(t.Context()))(t); report.WireBytes > 20_000 {
		t.Errorf("coming home took %d bytes", report.WireBytes)
	}
	if recalled := s.run(home, "send", "chat-revived", "/recall"); !strings.Contains(recalled, "walrus") {
		t.Errorf("the revived chat recalls %q", recalled)
	}
}
