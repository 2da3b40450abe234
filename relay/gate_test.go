package relay

import (
	"net/netip"
	"testing"
	"time"
)

func TestACrowdIsSpreadOutAndBackWithinTwentySeconds(t *testing.T) {
	g, client := newGate(Options{Limits: DefaultLimits}), netip.MustParsePrefix("192.0.2.1/32")
	g.average = 5 * time.Second // as in the first moments after a restart
	var waits []time.Duration
	for range 10_000 {
		if _, over := g.handshake(client); over != nil {
			waits = append(waits, 2*over.retry) // the longest that a link makes of it
		}
	}
	if first, last := waits[0], waits[len(waits)-1]; first != 4*time.Second || last != 20*time.Second {
		t.Errorf("the first machine to be turned away waits for up to %v, and the last %v", first, last)
	}
}
