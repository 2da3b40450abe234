package daemon_test

import (
	"sync/atomic"
	"testing"

	"baton/daemon/daemontest"
	"baton/daemon/protocol"
)

func TestATargetWithoutRoomRefusesBeforeItTakesAByte(t *testing.T) {
	const reserve = 64 << 20
	var free atomic.Int64
	a, id := single(t)
	b := start(t, func(d *daemontest.Daemon) {
		d.Options.FreeSpace = func(string) (int64, error) { return free.Load(), nil }
	})
	a.ask(id, "/big 2000000")
	m := beginMove(a, b, byLink(id))

	free.Store(reserve + m.manifest.Size() - 1)
	refused(b.peer, protocol.TransferReceive, m.receiveParams(), "transfer.space: the chat needs")
	equal(t, "left on the target", glob(t, b.Home, "transfers/*"), nil)

	free.Add(m.manifest.Size())
	m.copy()
	free.Add(-m.manifest.Size())
	m.open().finish().commit() // what is staged needs no room a second time
	equal(t, "turns", b.info(id).TurnCount, 1)
}
