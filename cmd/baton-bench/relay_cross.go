package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"baton/cmd/internal/corpus"
	"baton/cmd/internal/meter"
	"baton/cmd/internal/rig"
	"baton/cmd/internal/shaper"
	"baton/relay/store/natstest"
)

// cross times `baton move` from one machine to a second on its node, and to a
// third on another node. The two nodes use different NATS servers. The path is
// loopback, where a slow network hides nothing.
func (r *relayBench) cross(ctx context.Context) error {
	cluster, err := natstest.New(r.dir, 3, "")
	if err != nil {
		return err
	}
	defer cluster.Stop()
	if err := cluster.Start(); err != nil {
		return err
	}
	first, err := r.startRelay(ctx, "first", "--nats", cluster.Servers[0].URL)
	if err != nil {
		return err
	}
	second, err := r.startRelay(ctx, "second", "--nats", cluster.Servers[1].URL)
	if err != nil {
		first.Close()
		return err
	}
	defer second.Close()
	within := &machinePair{Rig: first, line: shaper.New(shaper.Shape{})}
	defer within.close()
	if within.laptop, err = first.Add(ctx, rig.Spec{Name: "laptop"}); err != nil {
		return err
	}
	across := *within
	if within.desktop, err = first.Add(ctx, rig.Spec{Name: "near"}); err != nil {
		return err
	}
	if across.desktop, err = first.Add(ctx, rig.Spec{Name: "far", URL: second.URL}); err != nil {
		return err
	}
	for _, name := range r.cases {
		i := slices.IndexFunc(moveCases, func(c moveCase) bool { return c.name == name })
		if i < 0 {
			return fmt.Errorf("--cases has no %q: see `baton-bench move --help`", name)
		}
		if err := r.crossCase(ctx, moveCases[i], within, &across); err != nil {
			return err
		}
	}
	return nil
}

func (r *relayBench) crossCase(ctx context.Context, c moveCase, within, across *machinePair) error {
	text, err := corpus.NewText(1)
	if err != nil {
		return err
	}
	dir := filepath.Join(r.dir, "chat")
	defer os.RemoveAll(dir)
	chat, err := corpus.Write(dir, c.profile, text, "scripted", project(within.laptop))
	if err != nil {
		return err
	}
	runs := map[*machinePair][]moveRun{}
	for range r.runs {
		for _, pair := range []*machinePair{within, across} {
			run, err := pair.time(ctx, c, &trip{chat: chat, text: text, turn: text.Code(turnBytes / 2)})
			if err != nil {
				return err
			}
			runs[pair] = append(runs[pair], run)
		}
	}
	wall := func(run moveRun) time.Duration { return run.Wall }
	one, two := meter.Median(runs[within], wall), meter.Median(runs[across], wall)
	fmt.Fprintf(r.out, "cross  %s, median of %d: %s on one node, %s across two: %.2f times (target 1.2)\n",
		c.name, r.runs, inMillis(one), inMillis(two), two.Seconds()/one.Seconds())
	return nil
}
