package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"baton/client/move"
	"baton/cmd/internal/corpus"
	"baton/cmd/internal/meter"
	"baton/cmd/internal/rig"
	"baton/cmd/internal/shaper"
	"baton/daemon/protocol"
)

const (
	hugeBytes   = protocol.MaxBundleBytes - 64<<20
	memoryLimit = 150e6
)

// moveHugeChat fails unless every process stays under the limit while the largest chat moves.
func moveHugeChat(ctx context.Context, b *bench, out io.Writer) error {
	p, err := startMachinePair(ctx, b.baton, b.dir, shaper.Shape{})
	if err != nil {
		return err
	}
	defer p.close()
	from, to := p.laptop, p.desktop
	text, err := corpus.NewText(1)
	if err = errors.Join(err, os.Mkdir(project(from), 0o700), os.Mkdir(project(to), 0o700)); err != nil {
		return err
	}
	chat, err := seedChat(ctx, from, text, hugeBytes)
	if err != nil {
		return err
	}

	names := []string{"relay", "source daemon", "source link", "target daemon", "target link"}
	var meters []*meter.Meter
	for _, process := range []*rig.Process{p.Relay, from.Daemon, from.Link, to.Daemon, to.Link} {
		meters = append(meters, meter.Start(process.PID()))
	}
	var report move.Report
	if err = from.JSON(ctx, &report, "move", chat.ID, "--to", to.Name); err == nil {
		fmt.Fprintf(out, "%s: %d bytes, %d on the wire, in %v, frozen for %d ms\n",
			report.State, report.Bytes, report.WireBytes, time.Duration(report.TotalMs)*time.Millisecond, report.FrozenMs)
	}
	for i, m := range meters {
		peak := m.Stop().Peak
		fmt.Fprintf(out, "%-14s %4d MB\n", names[i], peak/1e6)
		if peak == 0 || peak > memoryLimit {
			err = errors.Join(err, fmt.Errorf("the %s's peak memory is unknown or over %.0f MB", names[i], memoryLimit/1e6))
		}
	}
	return err
}
