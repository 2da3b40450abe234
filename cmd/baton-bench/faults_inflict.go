package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"syscall"
	"time"

	"baton/client"
	"baton/client/link"
	"baton/cmd/internal/rig"
	"baton/daemon/unixsock"
)

// A fault is something that goes wrong some time after the one before, or the order.
type fault struct {
	name  string
	after time.Duration
	do    func(context.Context) error
}

func (o *ordeal) pickFaults(dice *rand.Rand, within time.Duration) (faults []fault) {
	kill := func(p *rig.Process, s client.Service) func(context.Context) error {
		return func(ctx context.Context) error { return killService(ctx, p, s) }
	}
	cut := fault{name: "connections cut", do: func(context.Context) error { o.line.Cut(); return nil }}
	kinds := []fault{
		cut,
		{name: "kill -9 relay", do: func(ctx context.Context) error { o.Relay.Kill(); return o.Relay.Start(ctx) }},
		{name: "kill -9 source daemon", do: kill(o.from.Daemon, o.from.Home.Daemon)},
		{name: "kill -9 source link", do: kill(o.from.Link, o.from.Home.Link)},
		{name: "kill -9 target daemon", do: kill(o.to.Daemon, o.to.Home.Daemon)},
		{name: "kill -9 target link", do: kill(o.to.Link, o.to.Home.Link)},
	}
	for range 1 + dice.IntN(4)/3 {
		f := kinds[dice.IntN(len(kinds))]
		f.after = time.Duration(dice.Float64() * float64(within))
		faults = append(faults, f)
	}
	return faults
}

func (o *ordeal) inflict(ctx context.Context, faults []fault) error {
	for _, f := range faults {
		time.Sleep(f.after)
		o.counts["fault: "+f.name]++
		if open, _ := openMoves(ctx, o.from); open > 0 {
			o.counts["faults while the move was open"]++
		}
		if err := f.do(ctx); err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
	}
	// Links that lose their relay again and again wait up to 20 s to dial. A command cuts that short.
	for _, m := range o.Machines {
		if err := eventually(ctx, func() error {
			return withLink(ctx, m, func(l *link.Client) error { _, err := l.Machines(ctx); return err })
		}); err != nil {
			return fmt.Errorf("%s did not reconnect: %w", m.Name, err)
		}
	}
	return nil
}

// killService kills what serves a socket of the rig's, which may be a daemon
// that a link has started on demand, and starts another.
func killService(ctx context.Context, p *rig.Process, s client.Service) error {
	victim, err := serverOf(ctx, s)
	if err != nil {
		return err
	}
	if err := syscall.Kill(victim, syscall.SIGKILL); err != nil {
		return err
	}
	// A dying process keeps its socket for a moment, which would pass for the new one's, and its lock.
	return eventually(ctx, func() error {
		if pid, _ := serverOf(ctx, s); pid == victim {
			return fmt.Errorf("process %d still has the socket", pid)
		}
		return p.Start(ctx)
	})
}

// serverOf returns the process that listens on a service's socket.
func serverOf(ctx context.Context, s client.Service) (pid int, err error) {
	conn, err := s.Dial(ctx)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	return unixsock.PeerPID(conn.(*net.UnixConn))
}
