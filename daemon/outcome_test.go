package daemon_test

import (
	"testing"

	"baton/daemon/protocol"
)

func TestArchivedOutcomesStillAnswer(t *testing.T) {
	a, b := start(t), start(t)
	id := a.newChat("docs")
	var there, refusals []*move
	for range 4 {
		m := beginMove(a, b, byLink(id)).open()
		m.forget()
		m.abort()
		refusals = append(refusals, m)
		there = append(there, beginMove(a, b, byLink(id)).copy().finish().commit())
		transfer(b, a, id)
	}
	for _, h := range []*host{a, b} {
		eventually(t, "the outcomes are archived", func() bool { return len(glob(t, h.Home, "outcomes/*"+there[0].manifest.TransferID+"*")) == 0 })
		h.restart()
	}
	for _, m := range there {
		equal(t, "landed", m.forget(), true)
		equal(t, "folder", m.outcomeOn(b).Cwd, b.Project)
		refused(a.peer, protocol.TransferAbort, m.endParams(), "was committed")
		refused(b.peer, protocol.TransferReceive, m.receiveParams(), "has landed here already")
	}
	for _, m := range refusals {
		refused(b.peer, protocol.TransferReceive, m.receiveParams(), "never to land")
		refused(a.peer, protocol.TransferBegin, protocol.BeginParams{SessionID: id, TransferID: m.manifest.TransferID}, "never begins again")
	}
}
