package main

import (
	"testing"

	"baton/client/move"
	"baton/cmd/internal/rig"
)

func TestAPullEndsWithoutItsSource(t *testing.T) {
	s := newSite(t)
	a, b := s.add(rig.Spec{Name: "a"}), s.add(rig.Spec{Name: "b"})
	pull := func(chat string) {
		s.folder(a, chat)
		s.run(b, "new", "--name", chat, "--cwd", s.folder(b, chat))
		s.run(b, "send", chat, "--no-wait", "/wait")
		s.run(a, "move", "b:"+chat, "--to", "here", "--no-wait")
	}
	ended := func(m *rig.Machine, reason move.Reason) {
		t.Helper()
		var moves []move.Report
		if !eventually(func() bool {
			return m.JSON(t.Context(), &moves, "moves") == nil && len(moves) > 0 && moves[0].State == move.GivenBack &&
				moves[0].Reason == reason
		}) {
			t.Fatalf("the moves are %+v", moves)
		}
	}

	pull("cancelled")
	b.Link.Kill()
	s.run(a, "cancel", "cancelled")
	ended(a, move.ReasonCancelled)
	s.check(b.Link.Start(t.Context()))
	var moves []move.Report
	if !eventually(func() bool {
		return b.JSON(t.Context(), &moves, "moves") == nil && len(moves) == 1 && moves[0].State == move.GivenBack
	}) {
		t.Fatalf("the source's moves are %+v", moves)
	}

	s.folder(b, "kept")
	s.standBy(a, "kept", "b")
	pull("removed")
	s.run(a, "machines", "remove", "b")
	ended(a, move.ReasonUnauthorized)
	var left []move.Standby
	if !eventually(func() bool { return a.JSON(t.Context(), &left, "standby") == nil && len(left) == 0 }) {
		t.Errorf("the standbys are %+v", left)
	}
}
