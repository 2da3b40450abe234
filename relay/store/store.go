// Package store owns all that a relay keeps, and how its nodes reach each other:
// rosters, codes, moves and parked passes in JetStream, and calls to machines
// over NATS. A node keeps nothing of its own.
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

// ParkTime is how long a parked pass is kept by default.
const ParkTime = 7 * 24 * time.Hour

// Errors that callers branch on.
var (
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("exists already")
	// ErrFull means that the store has no room for parked pages.
	ErrFull = errors.New("the relay's store is full")
)

// Options say where the store is. Log, and Dir or a cluster's URL, are required.
type Options struct {
	Cluster
	// Dir holds the data of the embedded server.
	Dir string

	ParkTime    time.Duration
	ParkedBytes int64 // of all accounts; 0 is as much as fits
	// AccountChanged hears of each change to an account, made on any node. It must not wait.
	AccountChanged func(trust.Hash)

	Log *slog.Logger
}

// A Store is one node's view of the relay's state.
type Store struct {
	options  Options
	log      *slog.Logger
	embedded *embedded // nil on a cluster
	conn     *nats.Conn
	js       jetstream.JetStream

	accounts table[account]
	codes    table[Code]
	invites  table[invites]
	moves    table[Move]
	history  table[Ended]
	secrets  table[[]byte]
	parked   jetstream.Stream

	rosters rosterCache
	active  mirror
	router  router

	answered atomic.Pointer[time.Time] // when JetStream last did
	rewatch  wait.Bell

	running    context.Context
	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open connects to the store, and makes what is missing in it. It waits for a
// cluster that is not up yet, or has no leader, until ctx ends.
func Open(ctx context.Context, o Options) (_ *Store, err error) {
	o.ParkTime = cmp.Or(o.ParkTime, ParkTime)
	s := &Store{options: o, log: o.Log, rewatch: wait.NewBell()}
	s.running, s.stop = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if err := s.await(ctx, s.connect); err != nil {
		return nil, fmt.Errorf("cannot open the store: %w", err)
	}
	if s.js, err = jetstream.New(s.conn); err != nil {
		return nil, err
	}
	if s.options.Replicas == 0 && s.conn.ConnectedClusterName() != "" {
		s.options.Replicas = 3
	}
	s.options.Replicas = max(s.options.Replicas, 1)
	if err := s.create(ctx); err != nil {
		return nil, fmt.Errorf("cannot set up JetStream, of NATS 2.11 or later, with --nats-replicas %d: %w", s.options.Replicas, err)
	}
	if err := s.await(ctx, s.startWatching); err != nil {
		return nil, fmt.Errorf("cannot read the stored moves: %w", err)
	}
	s.answered.Store(new(time.Now()))
	s.background.Go(s.supervise)
	return s, s.startRouter()
}

func (s *Store) connect(context.Context) error {
	options, err := s.options.options()
	if err != nil {
		return err
	}
	if s.options.URL == "" {
		if s.embedded, err = embed(s.options.Dir, s.log); err != nil {
			return err
		}
		options = append(options, nats.InProcessServer(s.embedded))
	}
	s.conn, err = nats.Connect(s.options.URL, append(options,
		nats.Name("baton relay"),
		nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond), nats.IgnoreAuthErrorAbort(),
		// What is sent while disconnected fails. Kept for later, it would arrive after its retry.
		nats.ReconnectBufSize(-1),
		nats.PingInterval(5*time.Second),
		nats.NoCallbacksAfterClientClose(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { s.log.Warn("NATS error", "error", err) }),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { s.log.Warn("lost the connection to NATS", "error", err) }),
		nats.ReconnectHandler(func(*nats.Conn) {
			s.log.Info("connected to NATS again")
			s.watchAgain()
		}),
	)...)
	if err == nil && s.conn.MaxPayload() < minPayload {
		return fmt.Errorf("NATS has a max_payload of %d bytes: set it to at least %d", s.conn.MaxPayload(), minPayload)
	}
	return err
}

// minPayload is the max_payload that NATS has by default, and that a frame needs.
const minPayload = 1 << 20

// Close ends the connection and the embedded server.
func (s *Store) Close() {
	s.stop()
	s.background.Wait()
	if s.conn != nil {
		s.conn.Close()
	}
	if s.embedded != nil {
		s.embedded.stop()
	}
}
