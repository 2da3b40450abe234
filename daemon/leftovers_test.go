package daemon_test

import (
	"os"
	"testing"

	"baton/daemon/protocol"
)

// sweep returns the kinds of what was cleared and of what was kept.
func (h *host) sweep(holders map[string]protocol.Holder) (cleared, kept []string) {
	h.t.Helper()
	for _, left := range do(h.peer, protocol.Sweep, protocol.SweepParams{Holders: holders}) {
		if left.Kept == "" {
			cleared = append(cleared, left.Kind)
		} else {
			kept = append(kept, left.Kind)
		}
	}
	return cleared, kept
}

func (h *host) asHolder(id string) map[string]protocol.Holder {
	chat := h.info(id)
	return map[string]protocol.Holder{id: {Arrivals: chat.Arrivals, AgentSessionID: *chat.AgentSessionID}}
}

func TestSweepClearsAnOldCopyOnlyForAChatThatDescendsFromIt(t *testing.T) {
	a, b, id := pair(t)
	a.ask(id, "the codeword is plum")
	transfer(a, b, id)
	earlier := b.asHolder(id)
	transfer(b, a, id)
	a.ask(id, "the second word is fig")
	transfer(a, b, id)

	for _, holders := range []map[string]protocol.Holder{nil, earlier} {
		cleared, kept := a.sweep(holders)
		equal(t, "cleared and kept", [][]string{cleared, kept}, [][]string{nil, {protocol.LeftoverChat}})
	}
	cleared, kept := a.sweep(b.asHolder(id))
	equal(t, "cleared and kept", [][]string{cleared, kept}, [][]string{{protocol.LeftoverMemory, protocol.LeftoverChat}, nil})

	a.restart()
	equal(t, "found", []string{a.info("docs").SessionID, a.info("docs").Cwd}, []string{id, a.Project})
	equal(t, "its name is free", a.info(a.newChat("docs")).Name, "docs")
	transfer(b, a, id)
	contains(t, a.ask(id, "/recall"), "plum", "fig")
	do(a.peer, protocol.SessionDelete, ref(id))
	refused(a.peer, protocol.Info, ref(id), "no session matches")
}

func TestSweepKeepsTheOldMemoryOfAChatThatHasLostItsOwn(t *testing.T) {
	a, b, id := pair(t)
	a.ask(id, "the codeword is plum")
	transfer(a, b, id)
	transfer(b, a, id)
	check(t, os.Remove(a.memories()[0]))
	cleared, kept := a.sweep(nil)
	equal(t, "cleared and kept", [][]string{cleared, kept}, [][]string{nil, {protocol.LeftoverMemory}})
}
