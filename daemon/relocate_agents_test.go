//go:build agents

package daemon_test

import (
	"path/filepath"
	"testing"

	"baton/daemon/agenttest"
	"baton/daemon/protocol"
)

func TestRealAgentsRememberAfterARelocation(t *testing.T) {
	for _, family := range agenttest.Families {
		t.Run(family, func(t *testing.T) {
			model := agenttest.NewModel(t)
			h := start(t, withAgent(t, family, model))
			id, p := h.newChat("docs"), h.checkout()
			do(h.peer, protocol.SetPolicy, protocol.PolicyParams{SessionID: id, Policy: protocol.PolicyApproveAll})
			h.ask(id, "the codeword is plum")
			for _, p := range []protocol.RelocateParams{p, {From: p.To, To: p.From}, p} {
				do(h.peer, protocol.Relocate, p)
				h.ask(id, "what was it?")
			}
			h.ask(id, agenttest.Run("touch marker"))
			request := model.Last(t)
			equal(t, "remembers, is told, needed the transcript",
				[]bool{request.Contains("codeword is plum"), request.Contains("was merged"), request.Contains("restored_transcript")},
				[]bool{true, true, false})
			equal(t, "ran in", glob(t, h.UserHome, "*/marker"), []string{filepath.Join(p.To, "marker")})
			equal(t, "prompts", len(h.logged(id, protocol.KindUserMessage, "text")), 5)

			// Each relocation set a copy aside, and each copy has a successor.
			for _, left := range do(h.peer, protocol.Sweep, protocol.SweepParams{}) {
				if left.Kept != "" {
					t.Errorf("kept: %+v: %q", left, glob(t, h.Home, "aside/*/*"))
				}
			}
			equal(t, "set aside", len(glob(t, h.Home, "aside/*")), 0)
		})
	}
}
