package relay

import (
	"bytes"
	"io"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestACrowdIsSpreadOutAndBackWithinTwentySeconds(t *testing.T) {
	g, client := newGate(Options{Limits: DefaultLimits}), netip.MustParsePrefix("192.0.2.1/32")
	g.average = 5 * time.Second // as in the first moments after a restart
	var waits []time.Duration
	for range 10_000 {
		if _, over := g.handshake(t.Context(), client); over != nil {
			waits = append(waits, 2*over.retry) // the longest that a link makes of it
		}
	}
	if first, last := waits[0], waits[len(waits)-1]; first != 4*time.Second || last != 20*time.Second {
		t.Errorf("the first machine to be turned away waits for up to %v, and the last %v", first, last)
	}
}

func TestStrangersSendLittleAndOnlyAFewSendMuch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, frame := newGate(Options{Limits: DefaultLimits}), make([]byte, 500<<10)
		var whole atomic.Int64
		send := func(address byte, size int) (h *handshake, unread *bytes.Reader) {
			h, _ = g.handshake(t.Context(), netip.PrefixFrom(netip.AddrFrom4([4]byte{192, 0, 2, address}), 32))
			unread = bytes.NewReader(frame[:size])
			go func() {
				if _, err := io.Copy(io.Discard, h.meter(unread)); err == nil {
					whole.Add(1)
				}
			}()
			synctest.Wait()
			return h, unread
		}
		expect := func(what string, want int64) {
			t.Helper()
			if synctest.Wait(); whole.Load() != want {
				t.Fatalf("%s, %d frames have been read; want %d", what, whole.Load(), want)
			}
		}
		first, _ := send(0, len(frame))
		for i := range 255 {
			if _, unread := send(0, len(frame)); i >= largePerClient && len(frame)-unread.Len() != smallHandshake {
				t.Fatalf("%d bytes were read from a stranger that has no turn", len(frame)-unread.Len())
			}
		}
		expect("from one address", largePerClient)
		for address := range byte(100) {
			send(1+address, len(frame))
		}
		expect("from many", largePerNode)
		send(200, smallHandshake-1)
		expect("with a small one", largePerNode+1)
		first.end()
		expect("after one has logged in", largePerNode+2)
	})
}
