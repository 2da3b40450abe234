package main

import (
	"strings"
	"testing"

	"baton/cmd/internal/rig"
)

// Each command leaves a tunnel for the next, whose far end then goes without a word.
func TestAKeptTunnelOutlivesNeitherItsMachineNorItsMembership(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	a, b := s.add(rig.Spec{Name: "a"}), s.add(rig.Spec{Name: "b"})
	s.run(b, "new", "--name", "far")
	send := func() {
		t.Helper()
		if said := s.run(a, "send", "b:far", "/say once"); said != "once\n" {
			t.Fatalf("the chat said %q", said)
		}
	}
	send()
	send()
	b.Link.Kill()
	s.check(b.Link.Start(t.Context()))
	s.run(b, "machines")
	send()
	if turns := s.desk(b).json("ls", "--here").Get("0.turnCount").Int(); turns != 3 {
		t.Errorf("three prompts made %d turns", turns)
	}
	s.desk(b).await(`#(name=="far").attached`, "0")

	s.run(b, "machines", "remove", "a")
	if said, err := a.Run(t.Context(), "send", "b:far", "/say again"); err == nil || strings.Contains(said, "again") {
		t.Errorf("a removed machine was told %q, %v", said, err)
	}
}
