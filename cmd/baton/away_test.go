package main

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"baton/client/move"
	"baton/cmd/baton/internal/fleet"
	"baton/cmd/internal/rig"
	"baton/daemon/protocol"
)

// The night's work was done while the laptop slept, so each chat's standby at home lacks it.
func TestBackCarriesACheckoutOnceThoughEachChatStandsBy(t *testing.T) {
	t.Parallel()
	const bulk = 1 << 20
	s := newSite(t)
	a, vm := s.add(rig.Spec{Name: "a"}), s.add(rig.Spec{Name: "vm", Cloud: true})
	dir := s.repository(a, "app", "notes")
	for name, folder := range map[string]string{"one": dir, "two": dir, "sub": s.folder(a, "app/sub")} {
		s.run(a, "new", "--name", name, "--cwd", folder, "/wait")
	}
	var moves []move.Report
	s.check(a.JSON(t.Context(), &moves, "away"))
	for _, name := range []string{"one", "two", "sub"} {
		s.run(vm, "send", name, "/append "+name+".txt done")
	}
	if !eventually(func() bool { return strings.Count(s.run(vm, "standby"), "warm") == 3 }) {
		t.Fatal(s.run(vm, "standby"))
	}
	noise := make([]byte, bulk)
	rand.Read(noise)
	s.check(os.WriteFile(filepath.Join(strings.TrimSuffix(moves[0].Cwd, "/sub"), "bulk"), noise, 0o600))

	s.check(a.JSON(t.Context(), &moves, "back"))
	var sent int64
	for _, r := range moves {
		sent += r.WireBytes
		if got := s.run(a, "send", r.Name, "/run cat "+r.Name+".txt"); !strings.Contains(got, "done") || !strings.HasPrefix(r.Cwd, dir) {
			t.Errorf("%s is in %s, and says %q", r.Name, r.Cwd, got)
		}
	}
	if home := must(os.ReadFile(filepath.Join(dir, "bulk")))(t); len(moves) != 3 || len(home) != bulk || sent > bulk*3/2 {
		t.Errorf("%d chats sent %d bytes for a change of %d, and %d arrived", len(moves), sent, bulk, len(home))
	}
}

func TestAMachineOnAnEmptyDiskLeadsToTheChatsAndKeepsItsOwnTurns(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a := s.add(rig.Spec{Name: "a"})
	code := s.run(a, "invite", "--cloud", "--reusable")
	fails := func(want string, args ...string) {
		t.Helper()
		if _, err := a.Run(t.Context(), args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("without %q: %v", want, err)
		}
	}
	first := s.unjoined("first")
	must(first.Feed(t.Context(), code, "join", s.URL))(t)
	s.run(a, "new", "--name", "landed", "--cwd", s.repository(a, "app", "notes"), "/wait")
	s.run(a, "away")
	s.run(first, "stop")
	s.run(a, "new", "--name", "parked", "--cwd", s.repository(a, "other", "notes"), "/wait")
	s.run(a, "away")

	second := s.unjoined("second")
	second.Link.Args = append(second.Link.Args, "--idle-exit", "1s")
	s.check(second.Daemon.Start(t.Context()))
	visitor := must(second.Dial(t.Context()))(t) // keeps it up until it has a chat
	s.check(second.Link.Start(t.Context()))
	must(second.Feed(t.Context(), code, "join", s.URL))(t)
	for _, command := range []string{"back", "move landed --to here", "attach landed"} {
		fails("`baton revive landed`", strings.Fields(command)...)
	}
	s.run(a, "revive", "landed")
	fails(": parked may be frozen, waiting for you", "back")
	s.run(a, "cancel", "parked", "--force")
	s.run(a, "back")

	s.move(a, "parked", "--to", "cloud")
	a.Link.Stop()
	s.run(second, "send", "parked", "/append night work")
	visitor.Close()
	if !eventually(func() bool { return strings.Contains(second.Link.Output(), "idle") }) || !strings.Contains(second.Link.Output(), "stays up") {
		t.Fatalf("with a turn that only its disk has:\n%s", second.Link.Output())
	}
	s.check(a.Link.Start(t.Context()))
	if !eventually(func() bool { return strings.Contains(second.Link.Output(), "the link and the daemon exit") }) {
		t.Fatalf("with every turn at home:\n%s", second.Link.Output())
	}
	if s.run(a, "revive", "parked"); !strings.Contains(s.run(a, "send", "parked-revived", "/run cat night"), "work") {
		t.Error("the last turn is lost")
	}
}

func TestAwayDoesNotCallTheLidSafeBesideAUIThatShowsNothing(t *testing.T) {
	const safe = "It is safe to close the lid: no chat is at work here."
	const unsure = "Look before you close the lid: plan stayed, since its UI does not show whether it is at work."
	for family, want := range map[string]string{"claude": safe, "codex": safe, "gemini": unsure, "opencode": unsure} {
		var unseen []fleet.Chat
		if chat := (protocol.Summary{Name: "plan", Family: family, UI: true, Status: protocol.StatusIdle}); mayBeAtWork(chat) {
			unseen = append(unseen, fleet.Chat{Summary: chat})
		}
		if got := lidLine(nil, nil, unseen); got != want {
			t.Errorf("%s: %s", family, got)
		}
	}
}
