package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"baton/cmd/internal/corpus"
	"baton/cmd/internal/meter"
	"baton/cmd/internal/peers"
	"baton/cmd/internal/shaper"
	"baton/cmd/internal/slowdisk"
	"baton/daemon/durable"
)

var benchPaths = map[string]shaper.Shape{
	"wan":      {RoundTrip: 40 * time.Millisecond, BitsPerSecond: 50e6},
	"slow":     {RoundTrip: 200 * time.Millisecond, BitsPerSecond: 5e6},
	"loopback": {},
}

// A moveBench is one run of `baton-bench move`.
type moveBench struct {
	*bench
	out     io.Writer
	path    string
	cases   []string
	tools   []string
	runs    int
	seed    uint64
	timeout time.Duration

	machines *machinePair
	peers    map[string]*peers.Peer
}

// A moveRun is one timed transfer.
type moveRun struct {
	meter.Usage
	wire    int64
	frozen  time.Duration
	flushes []slowdisk.Flush // of both machines during the freeze, on the slow disk
}

func newMoveBench(b *bench) *cobra.Command {
	m := &moveBench{bench: b}
	var names []string
	for _, c := range moveCases {
		names = append(names, c.name)
	}
	cmd := &cobra.Command{
		Use:   "move",
		Short: "Time `baton move` beside croc, magic-wormhole, rsync and a tuned pipe",
		Long: `Time the real command from start to exit, and check what arrived. Peers that are
on PATH run in a network namespace with no outside route, against their own servers.

Cases: ` + strings.Join(names, ", "),
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(oneOf("--path", slices.Sorted(maps.Keys(benchPaths)), m.path),
				oneOf("--cases", names, m.cases...), oneOf("--peers", peers.Names, m.tools...))
			if err != nil {
				return err
			}
			if len(m.tools) > 0 {
				if started, err := peers.Isolate(cmd.Context(), append(os.Args[1:], "--baton", b.baton)); started || err != nil {
					return err
				}
			}
			m.out = cmd.OutOrStdout()
			return m.run(cmd.Context())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&m.path, "path", "wan", "wan (40 ms, 50 Mbit/s), slow (200 ms, 5 Mbit/s) or loopback")
	flags.StringSliceVar(&m.cases, "cases", []string{"small", "typical", "large", "many", "return", "standby"}, "the cases to run")
	flags.StringSliceVar(&m.tools, "peers", peers.Names, "the peers to run beside Baton")
	flags.IntVar(&m.runs, "runs", 5, "runs of each tool in each case")
	flags.Uint64Var(&m.seed, "seed", 1, "the corpus's seed")
	flags.DurationVar(&m.timeout, "timeout", time.Minute, "how long a peer gets for one run")
	return cmd
}

func oneOf(flag string, known []string, given ...string) error {
	for _, name := range given {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%s has no %q: choose from %s", flag, name, strings.Join(known, ", "))
		}
	}
	return nil
}

func (m *moveBench) run(ctx context.Context) (err error) {
	if m.machines, err = startMachinePair(ctx, m.baton, filepath.Join(m.dir, "rig"), benchPaths[m.path].Leg()); err != nil {
		return err
	}
	defer m.machines.close()
	m.peers = map[string]*peers.Peer{}
	for _, name := range m.tools {
		peer, err := peers.Start(ctx, name, filepath.Join(m.dir, name), benchPaths[m.path])
		if err != nil {
			fmt.Fprintf(m.out, "%s is not run: %v\n", name, err)
			continue
		}
		defer peer.Close()
		m.peers[name] = peer
	}
	fmt.Fprintf(m.out, "path %s, seed %d, medians of %d runs\n", m.path, m.seed, m.runs)
	fmt.Fprintf(m.out, moveRow, "case", "tool", "seconds", "least", "most", "x baton", "CPU s", "peak MB", "wire KB", "frozen ms")
	for _, c := range moveCases {
		if slices.Contains(m.cases, c.name) {
			if err := m.runCase(ctx, c); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	return nil
}

// runCase lets the tools take turns, so that a busy moment is not one tool's alone.
func (m *moveBench) runCase(ctx context.Context, c moveCase) error {
	text, err := corpus.NewText(m.seed)
	if err != nil {
		return err
	}
	dir := filepath.Join(m.dir, "case")
	defer os.RemoveAll(dir)
	chat, err := corpus.Write(filepath.Join(dir, "chat"), c.profile, text, "scripted", project(m.machines.laptop))
	if err != nil {
		return err
	}
	runs, failed := map[string][]moveRun{}, map[string]error{}
	for range max(m.runs, 1) {
		turn := text.Code(turnBytes / 2) // once in the log, and once in the store
		run, err := m.machines.time(ctx, c, &trip{chat: chat, text: text, turn: turn})
		runs["baton"] = append(runs["baton"], run)
		if err != nil {
			return err
		}
		for _, name := range c.peers {
			if peer := m.peers[name]; peer != nil && failed[name] == nil {
				run, failed[name] = m.timePeer(ctx, peer, c, chat, turn)
				runs[name] = append(runs[name], run)
			}
		}
	}
	for _, name := range append([]string{"baton"}, c.peers...) {
		if failed[name] != nil {
			fmt.Fprintf(m.out, "%-13s %-9s failed: %v\n", c.name, name, failed[name])
		} else if runs[name] != nil {
			m.print(c.name, name, runs[name], runs["baton"])
		}
	}
	return ctx.Err()
}

const moveRow = "%-13s %-9s %8s %7s %7s %8s %7s %8s %9s %10s\n"

func (m *moveBench) print(name, tool string, runs, baton []moveRun) {
	wall := func(r moveRun) float64 { return r.Wall.Seconds() }
	least, most, peak := wall(runs[0]), 0.0, int64(0)
	for _, r := range runs {
		least, most, peak = min(least, wall(r)), max(most, wall(r)), max(peak, r.Peak)
	}
	figure := func(digits int, value float64) string {
		if value == 0 {
			return "-"
		}
		return fmt.Sprintf("%.*f", digits, value)
	}
	fmt.Fprintf(m.out, moveRow, name, tool, figure(3, meter.Median(runs, wall)), figure(3, least), figure(3, most),
		figure(2, meter.Median(runs, wall)/meter.Median(baton, wall)),
		figure(2, meter.Median(runs, func(r moveRun) float64 { return r.CPU.Seconds() })), figure(0, float64(peak)/1e6),
		figure(0, meter.Median(runs, func(r moveRun) float64 { return float64(r.wire) / 1e3 })),
		figure(0, meter.Median(runs, func(r moveRun) float64 { return r.frozen.Seconds() * 1e3 })))
	if runs[0].flushes != nil {
		fmt.Fprintf(m.out, "%-13s while frozen: %d full flushes and %d barriers\n", "",
			meter.Median(runs, func(r moveRun) int64 { return r.count(durable.Full) }),
			meter.Median(runs, func(r moveRun) int64 { return r.count(durable.Ordered) }))
	}
}

func (r moveRun) count(level durable.Level) (n int64) {
	for _, f := range r.flushes {
		if f.Level == level {
			n++
		}
	}
	return n
}
