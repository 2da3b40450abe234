package main

import (
	"context"
	"fmt"
	"os/exec"
	"time"

	"baton/cmd/internal/meter"
)

// medianOf times f so many times, with prepare, if given, off the clock before each.
func medianOf(runs int, prepare func(), f func() error) (time.Duration, error) {
	var times []time.Duration
	for range runs {
		if prepare != nil {
			prepare()
		}
		began := time.Now()
		if err := f(); err != nil {
			return 0, err
		}
		times = append(times, time.Since(began))
	}
	return median(times), nil
}

func median(times []time.Duration) time.Duration {
	return meter.Median(times, func(d time.Duration) time.Duration { return d })
}

func inMillis(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1e3) }

func megabytes(bytes int64) float64 { return float64(bytes) / 1e6 }

// settleDisk keeps what was written beforehand from being flushed on the clock.
func settleDisk(ctx context.Context) error { return exec.CommandContext(ctx, "sync").Run() }
