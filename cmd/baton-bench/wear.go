package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/client/move"
	"baton/cmd/internal/meter"
	"baton/cmd/internal/rig"
	"baton/cmd/internal/shaper"
)

// A wearBench is one run of `baton-bench wear`.
type wearBench struct {
	*bench
	earlier, moves, runs int
	chats                int // made so far
}

func newWearBench(b *bench) *cobra.Command {
	w := &wearBench{bench: b}
	cmd := &cobra.Command{
		Use:   "wear",
		Short: "Compare the CPU of a move on new machines and on ones that have made many",
		Long: `Two relays with two machines each take turns at moving a new chat back and forth.
The CPU is that of the relay, the daemons and the links, with their tidying.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return w.run(cmd.Context(), cmd.OutOrStdout()) },
	}
	flags := cmd.Flags()
	flags.IntVar(&w.earlier, "earlier", 1000, "moves that the worn machines make first")
	flags.IntVar(&w.moves, "moves", 40, "moves in each run")
	flags.IntVar(&w.runs, "runs", 5, "runs on each pair of machines")
	return cmd
}

func (w *wearBench) run(ctx context.Context, out io.Writer) (err error) {
	if w.moves < 1 || w.runs < 1 {
		return fmt.Errorf("--moves and --runs must be at least 1")
	}
	const fresh, worn = 0, 1
	var pairs [2]*machinePair
	for i := range pairs {
		if pairs[i], err = startMachinePair(ctx, w.baton, filepath.Join(w.dir, fmt.Sprint(i)), shaper.Shape{}); err != nil {
			return err
		}
		defer pairs[i].close()
	}
	for made := 0; made < w.earlier; made += w.moves {
		if _, err := w.shuttle(ctx, pairs[worn]); err != nil {
			return err
		}
	}
	var cpu [2][]time.Duration
	for range w.runs {
		for i, p := range pairs {
			each, err := w.shuttle(ctx, p)
			if err != nil {
				return err
			}
			cpu[i] = append(cpu[i], each)
		}
	}
	ms := func(pair int) float64 { return meter.Median(cpu[pair], time.Duration.Seconds) * 1e3 }
	fmt.Fprintf(out, "CPU of a move, median of %d runs of %d: %.1f ms on new machines, %.1f ms after %d moves (%.2f times)\n",
		w.runs, w.moves, ms(fresh), ms(worn), w.earlier, ms(worn)/ms(fresh))
	return nil
}

// shuttle moves a new chat back and forth, and returns the CPU of one move.
func (w *wearBench) shuttle(ctx context.Context, p *machinePair) (time.Duration, error) {
	from, to := p.laptop, p.desktop
	for _, m := range []*rig.Machine{from, to} {
		if err := os.MkdirAll(project(m), 0o700); err != nil {
			return 0, err
		}
	}
	w.chats++
	chat := fmt.Sprint("chat", w.chats)
	if _, err := from.Run(ctx, "new", "--name", chat, "--cwd", project(from)); err != nil {
		return 0, err
	}
	m := meter.Start(p.Relay.PID(), from.Daemon.PID(), from.Link.PID(), to.Daemon.PID(), to.Link.PID())
	var err error
	for i := 0; i < w.moves && err == nil; i++ {
		err = withLink(ctx, from, func(l *link.Client) error { return land(ctx, l, link.OrderParams{Chat: chat, To: to.Name}) })
		from, to = to, from
	}
	return m.Stop().CPU / time.Duration(w.moves), err
}

func land(ctx context.Context, l *link.Client, order link.OrderParams) error {
	report, err := l.Order(ctx, order)
	for err == nil && !report.State.Ended() {
		report, err = l.Watch(ctx, report)
	}
	if err == nil && report.State != move.Landed {
		err = fmt.Errorf("a move was given back: %s", report.Error)
	}
	return err
}
