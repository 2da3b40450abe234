package main

import (
	"io/fs"
	"os"
	"testing"

	"baton/client/move"
	"baton/cmd/internal/rig"
)

// filesIn counts the files in a machine's home, its checkouts and the agent's store included.
func filesIn(m *rig.Machine) (files int) {
	_ = fs.WalkDir(os.DirFS(m.UserHome), ".", func(_ string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() { // the daemon removes files meanwhile
			files++
		}
		return nil
	})
	return files
}

func TestRoundTripsDoNotPileUpFiles(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b := s.add(rig.Spec{Name: "a"}), s.add(rig.Spec{Name: "b"})
	s.run(a, "new", "--name", "work", "--cwd", s.repository(a, "app", "notes"))
	s.run(a, "send", "work", "hello")
	trips := func(n int) {
		for range n {
			s.move(a, "work", "--to", b.Name)
			s.move(b, "work", "--to", a.Name)
		}
	}
	trips(2)
	// Each move is two files on each machine until it is archived, which waits for up to seven more.
	const unarchived = 2 * 8
	limits := map[*rig.Machine]int{a: filesIn(a) + unarchived, b: filesIn(b) + unarchived}
	trips(8)
	for m, limit := range limits {
		if !eventually(func() bool { return filesIn(m) <= limit }) {
			t.Errorf("%s has %d files, and should have at most %d", m.Name, filesIn(m), limit)
		}
	}
	var moves []move.Report
	if s.check(a.JSON(t.Context(), &moves, "moves")); len(moves) < 19 { // the last arrival may not be listed yet
		t.Errorf("%d of 20 moves are listed", len(moves))
	}
}
