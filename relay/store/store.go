// Package store owns all that a relay keeps, in JetStream: on a NATS cluster, or
// on a server in this process. A node keeps nothing of its own.
//
//	accounts.go, rosters.go, codes.go   who may connect
//	directory.go, sightings.go          the accounts as their operator sees them
//	loss.go, backup.go, secrets.go      a store that was wiped, the way back, and the relay's own keys
//	move.go, trace.go, standing.go      the record of a move, and what follows from it
//	moves.go, mirror.go, watch.go       the unsettled moves, and each node's copy of them
//	passes.go, tally.go                 parked pages, and the counts behind the charts
//	history.go, batch.go                moves that have ended; search.go finds them, feed.go follows them
//	wakes.go                            when the wake URL is next called for a machine
//	table.go, streams.go                versioned records, and the streams that hold them
//	backend.go, nats.go, embedded.go    the connection with its retries, and the two kinds of server
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"baton/client/trust"
	"baton/daemon/wait"
)

// Errors that callers branch on.
var (
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("exists already")
	// ErrFull means that the store has no room for parked pages.
	ErrFull = errors.New("the relay's store is full")
)

// Options say where the store is. Log, Witness, and Dir or the URL of NATS, are required.
type Options struct {
	NATS NATS
	// Dir holds the data of the embedded server.
	Dir string
	// Witness is a file outside the store, by which a node remembers that the store has had accounts.
	Witness string

	ParkTime    time.Duration // how long a parked pass is kept
	ParkedBytes int64         // of all accounts; 0 is as much as fits
	// AccountChanged hears of each change to an account, made on any node. It must not wait.
	AccountChanged func(trust.Hash)

	Log *slog.Logger
}

// A Store is one node's view of the relay's state.
type Store struct {
	Accounts  Accounts
	Codes     Codes
	Moves     Moves
	Passes    Passes
	History   History
	Tallies   Tallies
	Wakes     Wakes
	Secrets   Secrets
	Sightings Sightings

	backend  backend
	loss     lossWatch
	streams  []jetstream.StreamConfig
	answered atomic.Pointer[time.Time] // when JetStream last did

	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open connects to the store, and makes what is missing in it. It waits for a
// cluster that is not up yet, or has no leader, until ctx ends.
func Open(ctx context.Context, o Options) (_ *Store, err error) {
	running, stop := context.WithCancel(context.Background())
	s := &Store{backend: backend{log: o.Log, reset: wait.NewBell()}, stop: stop}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	b := &s.backend
	if o.NATS.URL == "" {
		b.embedded, err = embed(o.Dir, o.Log)
	}
	if err == nil {
		err = b.await(ctx, func(context.Context) error { return b.connect(o.NATS) })
	}
	if err != nil {
		return nil, fmt.Errorf("cannot open the store: %w", err)
	}
	if b.conn.ConnectedClusterName() != "" {
		o.NATS.Replicas = cmp.Or(o.NATS.Replicas, 3)
	}
	o.NATS.Replicas = max(o.NATS.Replicas, 1)
	s.streams = streams(o)
	if err = b.createStreams(ctx, s.streams); err == nil {
		err = b.await(ctx, func(ctx context.Context) error { return s.bind(ctx, o) })
	}
	if err != nil {
		return nil, fmt.Errorf("cannot set up JetStream, of NATS 2.11 or later, with --nats-replicas %d: %w", o.NATS.Replicas, err)
	}
	w := &watcher{backend: b, moves: &s.Moves, accounts: &s.Accounts, loss: &s.loss, changed: o.AccountChanged}
	if err := b.await(ctx, w.load); err != nil {
		return nil, fmt.Errorf("cannot read the stored moves: %w", err)
	}
	if err = s.loss.load(); err == nil {
		err = b.await(ctx, s.loss.check)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot check the stored accounts: %w", err)
	}
	s.answered.Store(new(time.Now()))
	s.background.Go(func() { s.saveSightings(running) })
	s.background.Go(func() { w.run(running) })
	s.background.Go(func() { s.supervise(running) })
	return s, nil
}

// bind gives each part of the store its streams, and the parts that it needs.
func (s *Store) bind(ctx context.Context, o Options) (err error) {
	b := &s.backend
	bucket := func(name string) (kv jetstream.KeyValue) {
		if err == nil {
			kv, err = b.js.KeyValue(ctx, name)
		}
		return kv
	}
	accounts, codes := bucket(accountBucket), bucket(codeBucket)
	s.Accounts = Accounts{table: table[account]{b, accounts, accountFormat}, moves: &s.Moves, sightings: &s.Sightings}
	s.loss = lossWatch{table: table[loss]{b, accounts, lossFormat}, accounts: &s.Accounts, witness: o.Witness}
	s.Sightings = Sightings{
		table: table[sightings]{b, bucket(sightingBucket), sightingsFormat}, accounts: &s.Accounts, unsaved: map[trust.Hash]sightings{},
	}
	s.Codes = Codes{table[Code]{b, codes, codeFormat}, table[invites]{b, codes, invitesFormat}, &s.Accounts}
	s.Wakes = Wakes{table[Wake]{b, codes, wakeFormat}}
	s.Moves = Moves{table: table[Move]{b, bucket(moveBucket), moveFormat}, passes: &s.Passes, history: &s.History}
	s.Passes = Passes{backend: b, moves: &s.Moves, limit: o.ParkedBytes}
	s.History = History{table[Ended]{b, bucket(historyBucket), endedFormat}, bucket(batchBucket), bucket(indexBucket), s.loss.table}
	s.Tallies = Tallies{table[Tally]{b, bucket(tallyBucket), tallyFormat}}
	s.Secrets = Secrets{table[[]byte]{b, bucket(secretBucket), secretFormat}}
	if err == nil {
		s.Passes.stream, err = b.js.Stream(ctx, parkedStream)
	}
	return err
}

// supervise repairs the server and the streams, and notes when they last answered.
func (s *Store) supervise(ctx context.Context) {
	b := &s.backend
	for interval := checkInterval; wait.For(ctx, interval); {
		if b.embedded != nil && !b.embedded.heal() {
			continue
		}
		interval = checkInterval
		if s.repair(ctx) == nil {
			s.answered.Store(new(time.Now()))
			if b.embedded == nil {
				interval = 5 * checkInterval // every node asks the same servers
			}
		}
	}
}

// repair makes the streams that are gone, and notices whether the accounts are.
func (s *Store) repair(ctx context.Context) error {
	b := &s.backend
	if err := b.read(ctx, func(ctx context.Context) error { return b.restoreStreams(ctx, s.streams, s.loss.streamGone) }); err != nil {
		return err
	}
	return s.loss.check(ctx)
}

// saveSightings runs until ctx ends, and then saves those of the machines that have just been let go.
func (s *Store) saveSightings(ctx context.Context) {
	for wait.For(ctx, checkInterval) {
		s.Sightings.save(ctx)
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), firstTry)
	defer cancel()
	s.Sightings.save(last)
}

// Ready reports whether the node can use the store. One election does not make it unready.
func (s *Store) Ready() bool {
	return s.backend.conn.IsConnected() && time.Since(*s.answered.Load()) < patience && !s.backend.broken() && !s.Lost()
}

// Conn is the connection to NATS, over which nodes also reach each other.
func (s *Store) Conn() *nats.Conn { return s.backend.conn }

// Close ends the connection and the embedded server.
func (s *Store) Close() {
	s.stop()
	s.background.Wait()
	s.backend.close()
}
