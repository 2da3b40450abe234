package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"baton/client"
	"baton/cmd/internal/corpus"
	"baton/cmd/internal/meter"
	"baton/cmd/internal/rig"
	"baton/cmd/internal/shaper"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// A daemonBench is one run of `baton-bench daemon`.
type daemonBench struct {
	*bench
	out            io.Writer
	runs           int
	seed           uint64
	updates, chats int
	bytes          int64
}

func newDaemonBench(b *bench) *cobra.Command {
	d := &daemonBench{bench: b}
	cmd := &cobra.Command{
		Use:   "daemon",
		Short: "Time streaming, start-up, ls and attach at size, and every command",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			d.out, d.runs = cmd.OutOrStdout(), max(d.runs, 1)
			fmt.Fprintf(d.out, "seed %d, medians of %d runs\n", d.seed, d.runs)
			for _, part := range []func(context.Context) error{d.streaming, d.sizes, d.commands} {
				if err := part(cmd.Context()); err != nil {
					return err
				}
			}
			return nil
		},
	}
	flags := cmd.Flags()
	flags.IntVar(&d.runs, "runs", 9, "runs of each measurement")
	flags.Uint64Var(&d.seed, "seed", 1, "the corpus's seed")
	flags.IntVar(&d.updates, "updates", 200_000, "updates in a streamed reply")
	flags.IntVar(&d.chats, "chats", 1_000, "chats in the home that has many")
	flags.Int64Var(&d.bytes, "bytes", hugeChat.Bytes, "size of the large chat")
	return cmd
}

// streaming gives the agent a second mouth, a pipe, through which the benchmark
// knows when an update left. The delay so includes a pass through cat.
func (d *daemonBench) streaming(ctx context.Context) error {
	pipe := filepath.Join(d.dir, "updates")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		return err
	}
	mouth, err := os.OpenFile(pipe, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer mouth.Close()
	m, err := d.startDaemon(ctx, rig.Spec{Name: "streaming", Harnesses: map[string]rig.Harness{
		"scripted": {Argv: []string{"sh", "-c", `cat "$0" & exec "$1" scripted-agent`, pipe, d.baton}},
	}})
	if err != nil {
		return err
	}
	defer m.Close()
	c, err := m.Dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	chat, err := c.NewChat(ctx, project(m), protocol.NewOptions{})
	if err != nil {
		return err
	}

	var missing atomic.Int64
	heardAll := make(chan struct{}, 1)
	defer c.Listen(func(m jsonrpc.Message) {
		if m.Method == protocol.NotifyUpdate && missing.Add(-1) == 0 {
			heardAll <- struct{}{}
		}
	})()
	expect := func(n int, cause func() error) func() error {
		return func() error {
			missing.Store(int64(n))
			if err := cause(); err != nil {
				return err
			}
			select {
			case <-heardAll:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(30 * time.Second):
				return fmt.Errorf("%d of %d updates did not arrive", missing.Load(), n)
			}
		}
	}
	stream, err := medianOf(d.runs, nil, expect(d.updates, func() error {
		return takeTurn(ctx, c, chat.SessionID, fmt.Sprint("/stream ", d.updates))
	}))
	if err != nil {
		return err
	}
	beginTurn := expect(1, func() error {
		_, err := c.Send(ctx, chat.SessionID, "/wait")
		return err
	})
	if err := beginTurn(); err != nil {
		return err
	}
	delay, err := medianOf(50*d.runs, func() { time.Sleep(time.Millisecond) }, expect(1, func() error {
		_, err := fmt.Fprintf(mouth, `{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":%q,"update":`+
			`{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"word "}}}}`+"\n", *chat.AgentSessionID)
		return err
	}))
	if err != nil {
		return err
	}
	fmt.Fprintf(d.out, "streamed updates a second  %.0f\nfrom agent to client       %.2f ms\n",
		float64(d.updates)/stream.Seconds(), delay.Seconds()*1e3)
	return nil
}

func takeTurn(ctx context.Context, c *client.Client, chat, text string) error {
	prompt, err := c.Send(ctx, chat, text)
	if err == nil {
		_, err = prompt.Wait(ctx)
	}
	return err
}

const sizeRow = "%-22s %10s %10s %10s %10s %8s\n"

func (d *daemonBench) sizes(ctx context.Context) error {
	fmt.Fprintf(d.out, "\n"+sizeRow, "home", "start-up", "ls", "attach", "printed", "idle")
	return errors.Join(d.size(ctx, 1, smallChat.Bytes), d.size(ctx, 1, typicalChat.Bytes),
		d.size(ctx, d.chats, smallChat.Bytes), d.size(ctx, 1, d.bytes))
}

func (d *daemonBench) size(ctx context.Context, chats int, bytes int64) error {
	m, err := d.startDaemon(ctx, rig.Spec{Name: "sized"})
	if err != nil {
		return err
	}
	defer os.RemoveAll(m.UserHome)
	defer m.Close()
	text, err := corpus.NewText(d.seed)
	var chat corpus.Chat
	for i := 0; i < chats && err == nil; i++ {
		chat, err = seedChat(ctx, m, text, bytes)
	}
	if err != nil {
		return err
	}
	startUp, err := medianOf(d.runs, m.Daemon.Stop, func() error {
		if err := m.Daemon.Start(ctx); err != nil {
			return err
		}
		_, err := describeChat(ctx, m, chat.ID)
		return err
	})
	if err != nil {
		return err
	}
	var printed string
	command := func(args ...string) func() error {
		return func() (err error) {
			printed, err = m.Run(ctx, args...)
			return err
		}
	}
	ls, lsErr := medianOf(d.runs, nil, command("ls"))
	attach, attachErr := medianOf(d.runs, nil, command("attach", chat.ID))
	fmt.Fprintf(d.out, sizeRow, fmt.Sprintf("%d of %.1f MB", chats, float64(bytes)/1e6),
		inMillis(startUp), inMillis(ls), inMillis(attach),
		fmt.Sprint(len(printed)/1e3, " KB"), fmt.Sprint(meter.Resident(m.Daemon.PID())/1e6, " MB"))
	return errors.Join(lsErr, attachErr)
}

// commands times each command that ends by itself, with the services running and the relay 20 ms away.
func (d *daemonBench) commands(ctx context.Context) error {
	p, err := startMachinePair(ctx, d.baton, filepath.Join(d.dir, "commands"), benchPaths["wan"].Leg())
	if err != nil {
		return err
	}
	defer p.close()
	for _, m := range p.Machines {
		if _, err := m.Run(ctx, "new", "--name", "chat", "Hello"); err != nil {
			return err
		}
	}
	p.line.Reshape(p.leg)
	defer p.line.Reshape(shaper.Shape{})
	fmt.Fprintln(d.out)
	for _, line := range []string{
		"--version", "--help", "status", "ls", "queue chat", "offers", "moves", "machines", "invite",
		"send chat Hello", "attach chat", "new --name chat#", "rm chat#", "send desktop:chat Hello", "attach desktop:chat",
	} {
		run := 0
		took, err := medianOf(d.runs, func() { run++ }, func() error {
			_, err := p.laptop.Run(ctx, strings.Fields(strings.ReplaceAll(line, "#", fmt.Sprint(run)))...)
			return err
		})
		if err != nil {
			return err
		}
		fmt.Fprintf(d.out, "baton %-26s %9s\n", strings.ReplaceAll(line, "#", ""), inMillis(took))
	}
	return d.roundTrips(ctx, p)
}

// roundTrips divides what a path adds to a command by the path's round trip.
func (d *daemonBench) roundTrips(ctx context.Context, p *machinePair) error {
	const row = "%-32s %9s %9s %12s\n"
	fmt.Fprintf(d.out, "\n"+row, "used again", "loopback", "wan", "round trips")
	for _, line := range []string{"ls", "send desktop:chat Hello"} {
		var took [2]time.Duration
		for i, leg := range []shaper.Shape{{}, p.leg} {
			p.line.Reshape(leg)
			var err error
			if took[i], err = medianOf(d.runs, func() { time.Sleep(2 * benchPaths["wan"].RoundTrip) }, func() error {
				_, err := p.laptop.Run(ctx, strings.Fields(line)...)
				return err
			}); err != nil {
				return err
			}
		}
		trips := float64(took[1]-took[0]) / float64(benchPaths["wan"].RoundTrip)
		fmt.Fprintf(d.out, row, "baton "+line, inMillis(took[0]), inMillis(took[1]), fmt.Sprintf("%.1f", trips))
	}
	return nil
}
