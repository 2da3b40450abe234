package main

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"baton/client/move"
	"baton/cmd/internal/rig"
)

func TestAwayAsksOnceWhatARepositoryNeeds(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, vm := s.add(rig.Spec{Name: "a"}), s.add(rig.Spec{Name: "vm", Cloud: true})
	dir := s.repository(a, "app", ".env")
	for name, text := range map[string]string{".gitignore": ".env*\n", ".env.production": "live", "package-lock.json": "{}"} {
		s.check(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	for _, name := range []string{"one", "two"} {
		s.run(a, "new", "--name", name, "--cwd", dir, "/wait")
	}

	w := s.desk(a).window(200, 30, "away")
	w.expect(`the set-up command +npm ci +\(from package-lock\.json\)$`)
	w.press(keyEnter + "f" + keyEnter)
	if code := w.exitCode(); code != exitDone {
		t.Errorf("exit code %d", code)
	}
	w.expect(`^It is safe to close the lid: 2 chats`)
	if text := w.text(); strings.Count(text, "the ignored file") != 1 || strings.Contains(text, "Set-up command") {
		t.Errorf("the person saw:\n%s", text)
	}
	if got := s.run(vm, "send", "two", "/run cat .env*"); strings.TrimSpace(got) != "text of .env" {
		t.Errorf("the cloud has %q", got)
	}

	s.run(a, "new", "--name", "three", "--cwd", dir, "/wait")
	w = s.desk(a).window(200, 30, "away")
	w.expect(`^Included: /\.env$`)
}

// The last chat writes while the others are frozen, the source's link is killed, and the target sleeps.
func TestAPartysCheckoutTravelsOnceWithTheWorkOfAll(t *testing.T) {
	t.Parallel()
	const bulk = 1 << 20
	s := newSite(t)
	a, b := s.add(rig.Spec{Name: "a"}), s.add(rig.Spec{Name: "b"})
	dir, gate := s.repository(a, "app", "notes"), filepath.Join(a.UserHome, "go")
	noise := make([]byte, bulk)
	rand.Read(noise)
	s.check(os.WriteFile(filepath.Join(dir, "bulk"), noise, 0o600))
	s.run(a, "new", "--name", "lead", "--cwd", dir)
	s.run(a, "new", "--name", "empty", "--cwd", s.folder(a, "app/empty"))
	s.run(a, "new", "--name", "slow", "--cwd", dir, "/wait "+gate+"\n/append late words")
	b.Link.Stop()

	var moves []move.Report
	await := func(state move.State, what string, holds func() bool) {
		t.Helper()
		if !eventually(func() bool {
			s.check(a.JSON(t.Context(), &moves, "moves"))
			return !slices.ContainsFunc(moves, func(r move.Report) bool { return r.State != state }) && holds()
		}) {
			t.Fatalf("no %s: %+v", what, moves)
		}
	}
	s.run(a, "move", "lead", "empty", "slow", "--to", b.Name, "--no-wait")
	await(move.Moving, "freeze", func() bool { return strings.Count(s.run(a, "ls", "--here"), "frozen") == 2 })
	a.Link.Kill()
	s.check(a.Link.Start(t.Context()))
	s.check(os.WriteFile(gate, nil, 0o600))
	await(move.Parked, "parking", func() bool { return true })
	s.check(b.Link.Start(t.Context()))
	await(move.Landed, "landing", func() bool { return true })

	var sent int64
	for _, r := range moves {
		sent += r.WireBytes
	}
	if sent < bulk || sent > bulk*3/2 {
		t.Errorf("%d bytes were sent for a checkout of %d", sent, bulk)
	}
	if got := s.run(b, "send", "empty", "/run cat ../late"); strings.TrimSpace(got) != "words" {
		t.Errorf("the last turn's file has %q", got)
	}
}
