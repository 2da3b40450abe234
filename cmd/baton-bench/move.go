package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"baton/cmd/internal/corpus"
	"baton/cmd/internal/meter"
	"baton/cmd/internal/peers"
	"baton/cmd/internal/shaper"
)

var benchPaths = map[string]shaper.Shape{
	"wan":      {RoundTrip: 40 * time.Millisecond, BitsPerSecond: 50e6},
	"slow":     {RoundTrip: 200 * time.Millisecond, BitsPerSecond: 5e6},
	"loopback": {},
}

// A moveCase is a chat, and what happens to it before the move that is timed.
type moveCase struct {
	name    string
	profile corpus.Profile
	// before sets the scene. Without it, the move is a cold one from a plain folder.
	before func(context.Context, *trip) error
	peers  []string // that have something like it
}

var (
	smallChat   = corpus.Profile{Bytes: 200e3}
	typicalChat = corpus.Profile{Bytes: 5e6}
	largeChat   = corpus.Profile{Bytes: 55e6}
	hugeChat    = corpus.Profile{Bytes: 1e9}
)

var moveCases = []moveCase{
	{"small", smallChat, nil, peers.Names},
	{"typical", typicalChat, nil, peers.Names},
	{"large", largeChat, nil, peers.Names},
	{"huge", hugeChat, nil, peers.Names},
	{"many", corpus.Profile{Bytes: 20e3, Files: 9_990}, nil, peers.Names},
	{"noise", corpus.Profile{Bytes: 20e3, Noise: 256e6}, nil, peers.Names},
	{"return", largeChat, goAndWork, []string{"rsync"}},
	{"return-huge", hugeChat, goAndWork, []string{"rsync"}},
	{"standby", largeChat, standBy, nil},
	{"standby-huge", hugeChat, standBy, nil},
	{"parked", typicalChat, sleepTarget, nil},
	{"git", typicalChat, shareRepository, nil},
	{"git-standby", typicalChat, shareRepositoryAndStandBy, nil},
	{"clone", smallChat, makeLargeRepository, nil},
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
	wire   int64
	frozen time.Duration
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

func (m *moveBench) timePeer(
	ctx context.Context, peer *peers.Peer, c moveCase, chat corpus.Chat, turn string,
) (run moveRun, err error) {
	job := peers.Job{From: chat.Dir, To: filepath.Join(m.dir, "copy"), ManyFiles: c.profile.Files > 0}
	defer os.RemoveAll(job.To)
	if err := os.Mkdir(job.To, 0o700); err != nil {
		return run, err
	}
	if c.before != nil { // the receiver has the chat as it was a turn ago
		if err := exec.CommandContext(ctx, "cp", "-Rp", job.From, job.To).Run(); err != nil {
			return run, err
		}
		for _, path := range []string{chat.Log(), chat.Transcript()} {
			undo, err := extend(path, turn)
			if err != nil {
				return run, err
			}
			defer undo()
		}
	}
	sent, err := fingerprint(job.From)
	if err = errors.Join(err, settleDisk(ctx)); err != nil {
		return run, err
	}
	bounded, cancel := context.WithTimeout(ctx, m.timeout)
	defer cancel()
	before := peer.Line.Sent()
	run.Usage, err = peer.Copy(bounded, job)
	if bounded.Err() != nil {
		return run, fmt.Errorf("stopped after %v", m.timeout)
	} else if err != nil {
		return run, err
	}
	run.wire = peer.Line.Sent() - before
	return run, sent.arrivedIn(filepath.Join(job.To, filepath.Base(job.From)))
}

func extend(path, text string) (undo func(), err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	_, err = fmt.Fprintf(f, "%q\n", text)
	return func() { _ = os.Truncate(path, info.Size()) }, errors.Join(err, f.Close())
}

// settleDisk keeps what was written beforehand from being flushed on the clock.
func settleDisk(ctx context.Context) error { return exec.CommandContext(ctx, "sync").Run() }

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
}
