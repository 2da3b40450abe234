package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"baton/cmd/internal/corpus"
	"baton/cmd/internal/meter"
)

// A partyBench is one run of `baton-bench party`.
type partyBench struct {
	*bench
	path        string
	cases       []string
	chats, runs int
	bytes       int64

	machines *machinePair
}

// partyCases set the scene, as the cases of those names do for one chat.
var partyCases = map[string]func(context.Context, *trip) error{"git": shareRepository, "clone": makeLargeRepository}

func newPartyBench(b *bench) *cobra.Command {
	p := &partyBench{bench: b}
	cmd := &cobra.Command{
		Use:   "party",
		Short: "Time `baton move --all` for one chat of a checkout, and for many",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			err := errors.Join(oneOf("--path", []string{"wan", "slow", "loopback"}, p.path), oneOf("--cases", []string{"git", "clone"}, p.cases...))
			if err != nil {
				return err
			}
			return p.run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&p.path, "path", "wan", "as for move")
	flags.StringSliceVar(&p.cases, "cases", []string{"git", "clone"}, "git (both machines have the checkout) or clone (the target has none)")
	flags.IntVar(&p.chats, "chats", 10, "how many chats are many")
	flags.Int64Var(&p.bytes, "bytes", smallChat.Bytes, "the size of each")
	flags.IntVar(&p.runs, "runs", 5, "runs of each")
	return cmd
}

func (p *partyBench) run(ctx context.Context, out io.Writer) (err error) {
	if p.machines, err = startMachinePair(ctx, p.baton, filepath.Join(p.dir, "rig"), benchPaths[p.path].Leg()); err != nil {
		return err
	}
	defer p.machines.close()
	const row = "%-6s %5v %8.3v %7.3v %7.3v %9v\n"
	fmt.Fprintf(out, "path %s, medians of %d runs\ncase   chats  seconds   x one   CPU s   wire KB\n", p.path, p.runs)
	for _, name := range p.cases {
		var runs [2][]moveRun
		counts := [2]int{1, max(p.chats, 1)}
		for i := range 2 * max(p.runs, 1) { // in turns, so that a busy moment is not one count's alone
			run, err := p.time(ctx, partyCases[name], counts[i%2])
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			runs[i%2] = append(runs[i%2], run)
		}
		wall := func(r moveRun) float64 { return r.Wall.Seconds() }
		for i, of := range runs {
			fmt.Fprintf(out, row, name, counts[i], meter.Median(of, wall), meter.Median(of, wall)/meter.Median(runs[0], wall),
				meter.Median(of, func(r moveRun) float64 { return r.CPU.Seconds() }), meter.Median(of, func(r moveRun) int64 { return r.wire })/1e3)
		}
	}
	return nil
}

// time moves so many chats whose agents are running and idle, and checks what arrived.
func (p *partyBench) time(ctx context.Context, before func(context.Context, *trip) error, chats int) (run moveRun, err error) {
	from, to := p.machines.laptop, p.machines.desktop
	text, err := corpus.NewText(1)
	if err != nil {
		return run, err
	}
	scratch := filepath.Join(p.dir, "case")
	defer os.RemoveAll(scratch)
	var trips []*trip
	defer func() {
		for _, t := range trips {
			err = errors.Join(err, t.clear(ctx))
		}
	}()
	for i := range chats {
		t := &trip{text: text, from: from, to: to}
		dir := filepath.Join(scratch, fmt.Sprint(i))
		if t.chat, err = corpus.Write(dir, corpus.Profile{Bytes: p.bytes}, text, "scripted", project(from)); err != nil {
			return run, err
		}
		trips = append(trips, t)
		if err := t.begin(ctx); err != nil {
			return run, err
		}
	}
	if err := before(ctx, trips[0]); err != nil {
		return run, err
	}
	var checks []func() error
	for _, t := range trips {
		check, err := t.checker(ctx)
		if err != nil {
			return run, err
		}
		checks = append(checks, check)
	}
	if err := settleDisk(ctx); err != nil {
		return run, err
	}

	p.machines.line.Reshape(p.machines.leg)
	run, err = p.machines.measure(from.Command(ctx, p.baton, "move", "--all", "--to", to.Name))
	for _, check := range checks {
		if err == nil {
			err = check()
		}
	}
	return run, err
}
