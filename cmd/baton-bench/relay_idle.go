package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"baton/client/relayproto"
	"baton/cmd/internal/meter"
	"baton/daemon/wait"
	"baton/relay/relaytest"
)

const idleAccountSize = 5

// A crowd is light links that stay connected, with the backoff and the timeout of real ones.
type crowd struct {
	relay     relayproto.Relay
	connected atomic.Int64
	logins    atomic.Int64
	running   sync.WaitGroup
}

func (c *crowd) stay(ctx context.Context, p *relaytest.Puppet) {
	const firstBackoff, maxBackoff, callTime = 200 * time.Millisecond, 20 * time.Second, 10 * time.Second
	for backoff := (wait.Backoff{First: firstBackoff, Last: maxBackoff}); ctx.Err() == nil; {
		dialling, cancel := context.WithTimeout(ctx, callTime)
		conn, err := p.Connect(dialling, c.relay)
		cancel()
		if err == nil {
			c.logins.Add(1)
			c.connected.Add(1)
			stop := context.AfterFunc(ctx, func() { conn.Close() })
			<-conn.Done()
			stop()
			c.connected.Add(-1)
			backoff.Tries = 0
		}
		delay := relayproto.Backoff(err, backoff.Next())
		wait.For(ctx, delay/2+rand.N(delay/2))
	}
}

// await waits until n links are connected, after at least so many logins in all.
func (c *crowd) await(ctx context.Context, n, logins int) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for c.connected.Load() < int64(n) || c.logins.Load() < int64(logins) {
		if !wait.For(ctx, 5*time.Millisecond) {
			return fmt.Errorf("only %d of %d machines are connected", c.connected.Load(), n)
		}
	}
	return nil
}

func (r *relayBench) idle(ctx context.Context) error {
	node, err := r.startRelay(ctx, "idle")
	if err != nil {
		return err
	}
	defer node.Close()
	empty := meter.Resident(node.Relay.PID())
	accounts, err := openAccounts(ctx, node, max(r.machines/idleAccountSize, 1), idleAccountSize)
	if err != nil {
		return err
	}
	puppets, c := slices.Concat(accounts...), &crowd{relay: relayproto.Relay{URL: node.URL}}
	defer c.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for i, p := range puppets {
		if err := c.await(ctx, i-64, 0); err != nil {
			return err
		}
		c.running.Go(func() { c.stay(ctx, p) })
	}
	if err := c.await(ctx, len(puppets), 0); err != nil {
		return err
	}

	// The memory of a large crowd settles only once each has been pinged twice.
	m := meter.Start(node.Relay.PID())
	wait.For(ctx, 2*relayproto.PingInterval*time.Duration(min(len(puppets), 10_000))/10_000)
	usage, held := m.Stop(), meter.Resident(node.Relay.PID())
	if err := cmp.Or(ctx.Err(), c.await(ctx, len(puppets), 0)); err != nil {
		return err
	}
	fmt.Fprintf(r.out,
		"idle   %d machines in %d accounts: %.0f MB resident, %.0f MB when empty, %.1f KB each (target 40), %.1f%% of a core\n",
		len(puppets), len(accounts), megabytes(held), megabytes(empty),
		float64(held-empty)/1e3/float64(len(puppets)), 100*usage.CPU.Seconds()/usage.Wall.Seconds())

	logins, began := int(c.logins.Load()), time.Now()
	node.Relay.Stop()
	if err := node.Relay.Start(ctx); err != nil {
		return err
	}
	m, own := meter.Start(node.Relay.PID()), meter.Start(os.Getpid())
	err = c.await(ctx, len(puppets), logins+len(puppets))
	usage = m.Stop()
	fmt.Fprintf(r.out,
		"idle   %d are back %.1f s after SIGTERM (target 30), for %.1f s of the relay's CPU, %.1f s of the links' and %.0f MB at the peak\n",
		c.connected.Load(), time.Since(began).Seconds(), usage.CPU.Seconds(),
		(own.Stop().CPU - usage.CPU).Seconds(), megabytes(usage.Peak))
	return err
}
