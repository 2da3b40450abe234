package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	garbageBytes   = 64 << 20
	garbagePercent = 25
)

// boundGarbage keeps a large relay from taking twice the memory that it uses, as
// Go's collector would let it. Garbage may be garbageBytes, or garbagePercent of
// what is live if that is more. A small relay keeps the default, which collects
// less often than a low percentage would. GOGC overrides all this.
func boundGarbage(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	for tick, now := time.Tick(250*time.Millisecond), 100; ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		metrics.Read(live)
		share := 100 * garbageBytes / (1 + live[0].Value.Uint64() + live[1].Value.Uint64())
		if percent := int(min(max(share, garbagePercent), 100)); percent != now {
			debug.SetGCPercent(percent)
			now = percent
		}
	}
}
