package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/cmd/internal/meter"
	"baton/daemon/jsonrpc"
	"baton/relay/relaytest"
)

// connectPuppet connects a light link until ctx ends.
func connectPuppet(ctx context.Context, p *relaytest.Puppet, url string) (*jsonrpc.Conn, error) {
	conn, err := p.Connect(ctx, relayproto.Relay{URL: url})
	if err == nil {
		context.AfterFunc(ctx, func() { conn.Close() })
	}
	return conn, err
}

func awaitLanding(ctx context.Context, cargo *relaytest.Cargo) error {
	select {
	case result := <-cargo.Ended:
		if result.State != move.Landed {
			return fmt.Errorf("a move was given back: %w", cargo.Refusal())
		}
		return nil
	case <-time.After(3 * time.Minute):
		return errors.New("a move did not end")
	case <-ctx.Done():
		return ctx.Err()
	}
}

// burst holds every target back until all moves are under way, so that the relay
// has them all at once, each with as many pages as it will take.
func (r *relayBench) burst(ctx context.Context) error {
	node, err := r.startRelay(ctx, "burst")
	if err != nil {
		return err
	}
	defer node.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pairs, err := openAccounts(ctx, node, r.moves, 2)
	if err != nil {
		return err
	}
	sources := make([]*jsonrpc.Conn, len(pairs))
	err = inParallel(len(pairs), func(i int) (err error) {
		if sources[i], err = connectPuppet(ctx, pairs[i][0], node.URL); err == nil {
			_, err = connectPuppet(ctx, pairs[i][1], node.URL)
		}
		return err
	})
	if err != nil {
		return err
	}

	m, hold := meter.Start(node.Relay.PID()), make(chan struct{})
	group, moving := errgroup.WithContext(ctx)
	cargoes := make([]*relaytest.Cargo, len(pairs))
	for i, pair := range pairs {
		cargoes[i] = relaytest.NewCargo(r.pages)
		cargoes[i].Hold = hold
		group.Go(func() error {
			if _, err := relayproto.Drive.Call(moving, sources[i], pair[0].Order(pair[1], cargoes[i])); err != nil {
				return err
			}
			return awaitLanding(moving, cargoes[i])
		})
	}
	for _, cargo := range cargoes {
		for cargo.Sent.Load() < int64(min(r.pages, 2)) && moving.Err() == nil {
			time.Sleep(time.Millisecond)
		}
	}
	close(hold)
	err = group.Wait()
	if usage := m.Stop(); err == nil {
		fmt.Fprintf(r.out, "burst  %d moves of %.1f MB at once all landed in %.1f s: %.0f MB at the peak (target 500), %.1f s of CPU\n",
			len(pairs), megabytes(int64(r.pages)*relaytest.CargoPage), usage.Wall.Seconds(), megabytes(usage.Peak), usage.CPU.Seconds())
	}
	return err
}

const (
	stuckMoves = 4
	roundMoves = 10
)

// stall times moves from one machine to a second, in turn with and without other
// moves from that machine to a third that has stopped reading.
func (r *relayBench) stall(ctx context.Context) error {
	node, err := r.startRelay(ctx, "stall")
	if err != nil {
		return err
	}
	defer node.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	proxy, err := relaytest.NewProxy(func() []string { return []string{node.Address} })
	if err != nil {
		return err
	}
	defer proxy.Close()
	accounts, err := openAccounts(ctx, node, 1, 3)
	if err != nil {
		return err
	}
	source, target, deaf := accounts[0][0], accounts[0][1], accounts[0][2]
	conn, err := connectPuppet(ctx, source, node.URL)
	_, targetErr := connectPuppet(ctx, target, node.URL)
	_, deafErr := connectPuppet(ctx, deaf, proxy.URL())
	if err := errors.Join(err, targetErr, deafErr); err != nil {
		return err
	}
	order := func(to *relaytest.Puppet, cargo *relaytest.Cargo) error {
		_, err := relayproto.Drive.Call(ctx, conn, source.Order(to, cargo))
		return err
	}
	timeMoves := func(times *[]time.Duration) error {
		for range roundMoves {
			began, cargo := time.Now(), relaytest.NewCargo(r.pages)
			if err := order(target, cargo); err != nil {
				return err
			}
			if err := awaitLanding(ctx, cargo); err != nil {
				return err
			}
			*times = append(*times, time.Since(began))
		}
		return nil
	}

	var calm, stalled []time.Duration
	for range r.runs {
		if err := timeMoves(&calm); err != nil {
			return err
		}
		stuck, err := stallMoves(ctx, proxy, func(cargo *relaytest.Cargo) error { return order(deaf, cargo) })
		if err = errors.Join(err, timeMoves(&stalled)); err != nil {
			return err
		}
		proxy.Down.Resume()
		for _, cargo := range stuck {
			if err := awaitLanding(ctx, cargo); err != nil {
				return err
			}
		}
	}
	fmt.Fprintf(r.out,
		"stall  median of %d moves: %s, and %s beside %d moves to a machine that does not read: %+.1f%% (target under 10)\n",
		len(calm), inMillis(median(calm)), inMillis(median(stalled)),
		stuckMoves, 100*(median(stalled).Seconds()/median(calm).Seconds()-1))
	return nil
}

// stallMoves starts moves to the machine behind a proxy, and then has it stop reading.
func stallMoves(ctx context.Context, proxy *relaytest.Proxy, order func(*relaytest.Cargo) error) (stuck []*relaytest.Cargo, err error) {
	hold := make(chan struct{})
	for range stuckMoves {
		cargo := relaytest.NewCargo(64)
		cargo.Hold = hold
		if err == nil {
			stuck, err = append(stuck, cargo), order(cargo)
		}
		for err == nil && cargo.Sent.Load() == 0 {
			time.Sleep(time.Millisecond)
			err = ctx.Err()
		}
	}
	proxy.Down.StallAfter(4 * relaytest.CargoPage)
	close(hold)
	time.Sleep(300 * time.Millisecond) // for the buffers on the way to fill
	return stuck, err
}
