package daemon_test

import (
	"testing"

	"baton/daemon/protocol"
)

func TestMoveAtTheStartOfTheFirstTurnLeavesAUsableChat(t *testing.T) {
	a, b, _ := pair(t)
	id := a.newChat("")
	a.submit(id, "first", "/sleep 20ms") // the agent may not have written anything yet
	begin := byLink(id)
	begin.Interrupt = true
	beginMove(a, b, begin).copy().finish().commit()
	equal(t, "answer", b.ask(id, "/say usable"), "usable")
}

func TestChatWhoseHistoryTheTargetRejectsCanGoBack(t *testing.T) {
	a, b, id := pair(t)
	a.block(id)
	a.submit(id, "rejected", "/fail the history belongs to another account")
	a.enqueue(id, "p1")
	transfer(a, b, id)
	b.drain(id)
	equal(t, "queue", b.queue(id), "p1*")
	transfer(b, a, id)
	a.resume(id)
	equal(t, "ran on a, and on b", []string{a.ran(), b.ran()}, []string{"p1", ""})
	contains(t, a.ask(id, "/recall"), "codeword is plum")
}

func TestChatThatIsOpenInTheAgentsCLIIsNotFrozen(t *testing.T) {
	a, b, id := pair(t)
	quit := a.openInCLI(id)
	refused(a.peer, protocol.TransferBegin, byLink(id), "transfer.busy: another process has the chat open")
	equal(t, "freezes", a.logged(id, protocol.KindTransferOut, "transferId"), nil)

	quit()
	contains(t, a.ask(id, "/recall"), "codeword is plum")
	transfer(a, b, id)
}

func TestAsideHoldsOneCopyUntilTheChatIsDeleted(t *testing.T) {
	a, b, id := pair(t)
	transfer(a, b, id)
	transfer(b, a, id)
	transfer(a, b, id)
	eventually(t, "one copy is left", func() bool { return len(glob(t, a.Home, "aside/*/projects/*/*")) == 1 })
	do(a.peer, protocol.SessionDelete, ref(id))
	equal(t, "set aside", glob(t, a.Home, "aside/*"), nil)
}
