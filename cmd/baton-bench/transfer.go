package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/sourcegraph/jsonrpc2"
	"github.com/spf13/cobra"

	"baton/client/move"
	"baton/cmd/internal/corpus"
	"baton/cmd/internal/meter"
	"baton/cmd/internal/rig"
	"baton/daemon/protocol"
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

// startDaemon starts a machine that has no link.
func (b *bench) startDaemon(ctx context.Context, spec rig.Spec) (*rig.Machine, error) {
	m, err := rig.NewMachine(b.baton, b.dir, spec)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(project(m), 0o700); err != nil {
		return nil, err
	}
	return m, m.Daemon.Start(ctx)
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
	fmt.Fprintf(out, "a chat of %d bytes, seed %d, medians of %d runs\n", profile.Bytes, seed, runs)
	fmt.Fprintf(out, "baton transfer  %.3f s, %.2f CPU s, peak %d MB\n", fast.Seconds(),
		meter.Median(ours, func(u meter.Usage) time.Duration {
			return u.CPU
		}).Seconds(), meter.Median(ours, func(u meter.Usage) int64 { return u.Peak })/1e6)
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

func (t *trip) transferOnStockStream(ctx context.Context) error {
	var ends [2]protocol.Caller
	for i, m := range []*rig.Machine{t.from, t.to} {
		daemon, err := m.Dial(ctx)
		if err != nil {
			return err
		}
		defer daemon.Close()
		stock := newStockStream(ctx, daemon)
		defer stock.Close()
		ends[i] = stock
	}
	report, err := move.Transfer{Chat: t.chat.ID, From: ends[0], To: ends[1], Cwd: project(t.to)}.Run(ctx, func(move.Progress) {})
	if err == nil && report.State != move.Landed {
		err = errors.New(report.Error)
	}
	return err
}

// A stockStream puts both ends of a plain jsonrpc2 connection in front of a
// daemon, so that a call costs what it would if client and daemon used one.
type stockStream struct{ *jsonrpc2.Conn }

func newStockStream(ctx context.Context, daemon protocol.Caller) stockStream {
	near, far := net.Pipe()
	jsonrpc2.NewConn(ctx, jsonrpc2.NewPlainObjectStream(far), jsonrpc2.AsyncHandler(jsonrpc2.HandlerWithError(
		func(ctx context.Context, _ *jsonrpc2.Conn, r *jsonrpc2.Request) (any, error) {
			result, err := passOn(ctx, daemon, r.Method, *r.Params)
			if refusal, ok := errors.AsType[*protocol.Error](err); ok {
				err = &jsonrpc2.Error{Code: int64(refusal.Code), Message: refusal.Message}
			}
			return result, err
		})))
	return stockStream{jsonrpc2.NewConn(ctx, jsonrpc2.NewPlainObjectStream(near), nil)}
}

// In these two, a member that encoding/json does write hides the page's own.
type (
	stockWrite struct {
		protocol.WriteParams
		Data []byte `json:"data"`
	}
	stockRead struct {
		protocol.ReadResult
		Data []byte `json:"data"`
	}
)

func passOn(ctx context.Context, daemon protocol.Caller, method string, params json.RawMessage) (any, error) {
	switch method {
	case string(protocol.TransferRead):
		var page protocol.ReadResult
		err := daemon.Call(ctx, method, params, &page)
		return stockRead{page, page.Data}, err
	case string(protocol.TransferWrite):
		var page protocol.WriteParams
		if err := json.Unmarshal(params, &page); err != nil {
			return nil, err
		}
		return protocol.TransferWrite.Call(ctx, daemon, page)
	}
	var result json.RawMessage
	return &result, daemon.Call(ctx, method, params, &result)
}

func (s stockStream) Call(ctx context.Context, method string, params, result any) error {
	if page, ok := params.(protocol.WriteParams); ok {
		params = stockWrite{page, page.Data}
	}
	err := s.Conn.Call(ctx, method, params, result)
	if refusal, ok := errors.AsType[*jsonrpc2.Error](err); ok {
		return &protocol.Error{Code: int(refusal.Code), Message: refusal.Message}
	}
	return err
}
