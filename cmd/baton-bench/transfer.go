package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"baton/cmd/internal/corpus"
	"baton/cmd/internal/meter"
	"baton/cmd/internal/rig"
)

func newTransferBench(b *bench) *cobra.Command {
	var runs int
	var seed uint64
	profile := largeChat
	cmd := &cobra.Command{
		Use:   "transfer",
		Short: "Time `baton transfer` beside the same pump on jsonrpc2's stock stream",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return b.timeTransfers(cmd.Context(), cmd.OutOrStdout(), profile, seed, max(runs, 1))
		},
	}
	cmd.Flags().IntVar(&runs, "runs", 5, "runs of each pump")
	cmd.Flags().Uint64Var(&seed, "seed", 1, "the corpus's seed")
	cmd.Flags().Int64Var(&profile.Bytes, "bytes", profile.Bytes, "the chat's size")
	return cmd
}

func (b *bench) timeTransfers(ctx context.Context, out io.Writer, profile corpus.Profile, seed uint64, runs int) (err error) {
	t := new(trip)
	if t.from, err = b.startDaemon(ctx, rig.Spec{Name: "from"}); err != nil {
		return err
	}
	defer t.from.Close()
	if t.to, err = b.startDaemon(ctx, rig.Spec{Name: "to"}); err != nil {
		return err
	}
	defer t.to.Close()
	if t.text, err = corpus.NewText(seed); err != nil {
		return err
	}
	if t.chat, err = corpus.Write(filepath.Join(b.dir, "chat"), profile, t.text, "scripted", project(t.from)); err != nil {
		return err
	}

	var ours, stock []meter.Usage
	for range runs {
		usage, err := t.timeTransfer(ctx, func(m *meter.Meter) error {
			return m.Run(t.from.Command(ctx, b.baton, "transfer", t.chat.ID, "--to", t.to.Home.Daemon.Socket, "--cwd", project(t.to)))
		})
		ours = append(ours, usage)
		if err != nil {
			return err
		}
		usage, err = t.timeTransfer(ctx, func(*meter.Meter) error { return t.transferOnStockStream(ctx) })
		stock = append(stock, usage)
		if err != nil {
			return err
		}
	}
	wall := func(u meter.Usage) time.Duration { return u.Wall }
	fast, slow := meter.Median(ours, wall), meter.Median(stock, wall)
	cpu := meter.Median(ours, func(u meter.Usage) time.Duration { return u.CPU })
	peak := meter.Median(ours, func(u meter.Usage) int64 { return u.Peak })
	fmt.Fprintf(out, "a chat of %d bytes, seed %d, medians of %d runs\n", profile.Bytes, seed, runs)
	fmt.Fprintf(out, "baton transfer  %.3f s, %.2f CPU s, peak %d MB\n", fast.Seconds(), cpu.Seconds(), peak/1e6)
	fmt.Fprintf(out, "stock stream    %.3f s, %.1f times as long\n", slow.Seconds(), slow.Seconds()/fast.Seconds())
	return nil
}

func (t *trip) timeTransfer(ctx context.Context, transfer func(*meter.Meter) error) (usage meter.Usage, err error) {
	if err := t.begin(ctx); err != nil {
		return usage, err
	}
	check, err := t.checker(ctx)
	if err = errors.Join(err, settleDisk(ctx)); err != nil {
		return usage, err
	}
	m := meter.Start(t.from.Daemon.PID(), t.to.Daemon.PID())
	err = transfer(m)
	usage = m.Stop()
	if err != nil {
		return usage, err
	}
	return usage, errors.Join(check(), t.clear(ctx))
}
