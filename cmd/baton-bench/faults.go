package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"baton/client/link"
	"baton/cmd/internal/rig"
	"baton/cmd/internal/shaper"
	"baton/daemon/wait"
)

type faultOptions struct {
	moves int
	limit time.Duration
	seed  uint64
}

func newFaultBench(b *bench) *cobra.Command {
	var o faultOptions
	var huge bool
	cmd := &cobra.Command{
		Use:   "faults",
		Short: "Move a busy chat to and fro while processes are killed and connections cut",
		Long: `Move one chat between two machines, with prompts arriving throughout and
uncommitted work in its folder. During each move, at a random moment, kill -9 the
relay, a daemon or a link, or cut the connections. Fail if a prompt starts twice,
an acknowledged prompt or any work is lost, two machines own the chat, or a move
does not end. The seed fixes the faults and their delays, and not what they hit.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if huge {
				return moveHugeChat(cmd.Context(), b, cmd.OutOrStdout())
			}
			return runFaults(cmd.Context(), b, o, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&o.moves, "moves", 30, "how many moves to order")
	flags.DurationVar(&o.limit, "for", 0, "order no move after this long")
	flags.Uint64Var(&o.seed, "seed", 1, "the seed of the faults")
	flags.BoolVar(&huge, "huge", false, "instead, move one chat of just under 4 GiB and report each process's peak memory")
	return cmd
}

// An ordeal is two machines, their relay, and one chat that must survive.
type ordeal struct {
	*machinePair
	chat     string
	from, to *rig.Machine // from owns the chat, or did when the move under way began

	acknowledged int // prompts
	counts       map[string]int
}

func startOrdeal(ctx context.Context, b *bench) (o *ordeal, err error) {
	o = &ordeal{counts: map[string]int{}}
	// A line with some delay has a proxy, which can be cut.
	if o.machinePair, err = startMachinePair(ctx, b.baton, b.dir, shaper.Shape{RoundTrip: time.Millisecond}); err != nil {
		return nil, err
	}
	o.from, o.to = o.laptop, o.desktop
	if err = o.makeChat(ctx); err != nil {
		o.close()
	}
	return o, err
}

func runFaults(ctx context.Context, b *bench, options faultOptions, out io.Writer) error {
	o, err := startOrdeal(ctx, b)
	if err != nil {
		return err
	}
	defer o.close()
	dice, began := rand.New(rand.NewPCG(options.seed, 0)), time.Now()
	stopTyping := o.startTyping(ctx, options.seed)
	var calm time.Duration // how long a move takes with no fault
	n := 0
	for ; err == nil && n < options.moves && (options.limit == 0 || time.Since(began) < options.limit); n++ {
		if n%50 == 0 {
			calm, err = o.timeCalmMove(ctx)
			fmt.Fprintf(out, "%d moves after %v\n", n, time.Since(began).Round(time.Second))
		}
		if err == nil {
			faults := o.pickFaults(dice, calm)
			err = o.move(ctx, dice.IntN(3) == 0, func() error { return o.inflict(ctx, faults) })
		}
	}
	stopTyping()
	if err == nil {
		err = o.judge(ctx)
	}
	if err != nil {
		return fmt.Errorf("move %d with seed %d: %w\n%s", n, options.seed, err, o.lastWords())
	}
	fmt.Fprintf(out, "%d moves with faults in %v: no prompt started twice, none lost, one owner, none left frozen\n",
		n, time.Since(began).Round(time.Second))
	for _, name := range slices.Sorted(maps.Keys(o.counts)) {
		fmt.Fprintf(out, "%7d %s\n", o.counts[name], name)
	}
	return nil
}

const calmMoves = "further moves with no fault"

func (o *ordeal) timeCalmMove(ctx context.Context) (time.Duration, error) {
	began := time.Now()
	o.counts[calmMoves]++
	err := o.move(ctx, false, func() error { return nil })
	return time.Since(began), err
}

// move orders a move, runs meanwhile beside it, and waits until it has ended.
func (o *ordeal) move(ctx context.Context, interrupt bool, meanwhile func() error) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	var ordering sync.WaitGroup
	ordering.Go(func() {
		// A fault may fail the order, or only its answer. The machines will tell.
		_ = withLink(ctx, o.from, func(l *link.Client) error {
			_, err := l.Order(ctx, link.OrderParams{Chat: o.chat, To: o.to.Name, Interrupt: interrupt})
			return err
		})
	})
	err := meanwhile()
	ordering.Wait()
	if err != nil {
		return err
	}
	return o.awaitEnd(ctx)
}

func openMoves(ctx context.Context, m *rig.Machine) (open int, err error) {
	err = withLink(ctx, m, func(l *link.Client) error {
		status, err := l.Status(ctx)
		open = status.Moving
		return err
	})
	return open, err
}

// A brokenPromise is an error that waiting cannot mend.
type brokenPromise struct{ error }

// eventually repeats try until it succeeds, and returns its last error if ctx ends first.
func eventually(ctx context.Context, try func() error) (last error) {
	for delay := 5 * time.Millisecond; ; delay = min(delay+delay/4, 200*time.Millisecond) {
		err := try()
		if _, broken := errors.AsType[brokenPromise](err); err == nil || broken {
			return err
		}
		if ctx.Err() == nil { // or else err may only say so
			last = err
		}
		if !wait.For(ctx, delay) {
			return errors.Join(last, ctx.Err())
		}
	}
}

// lastWords is the end of each process's log.
func (o *ordeal) lastWords() string {
	var text strings.Builder
	for _, p := range []*rig.Process{o.Relay, o.laptop.Daemon, o.laptop.Link, o.desktop.Daemon, o.desktop.Link} {
		lines := strings.SplitAfter(p.Output(), "\n")
		fmt.Fprintf(&text, "--- %s\n%s", p.Log, strings.Join(lines[max(len(lines)-12, 0):], ""))
	}
	return text.String()
}
