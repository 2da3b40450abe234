// Package store owns all that a relay keeps, and how its nodes reach each other:
// rosters, codes, moves and parked passes in JetStream, and calls to machines
// over NATS. A node keeps nothing of its own.
package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"baton/daemon/durable"
)

// How long things are kept.
const (
	ParkTime    = 7 * 24 * time.Hour
	historyTime = 30 * 24 * time.Hour
	codeTime    = 24 * time.Hour
)

// Errors that callers branch on.
var (
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("exists already")
)

// Options says where the store is.
type Options struct {
	// Dir holds the data of the embedded server, which runs if URL is empty.
	Dir string
	// URL names a NATS cluster, and NATS says how to connect to it.
	URL      string
	NATS     []nats.Option
	Replicas int
	Log      *slog.Logger
}

// A Store is one node's view of the relay's state.
type Store struct {
	log    *slog.Logger
	server *server.Server // nil on a cluster
	conn   *nats.Conn
	js     jetstream.JetStream

	accounts table[account]
	codes    table[Code]
	moves    table[Move]
	history  table[Ended]
	parked   jetstream.Stream

	active mirror
	router router

	stop       context.CancelFunc
	background sync.WaitGroup
}

// Open connects to the store, and makes what is missing in it.
func Open(ctx context.Context, o Options) (_ *Store, err error) {
	s := &Store{log: o.Log}
	running, stop := context.WithCancel(context.Background())
	s.stop = stop
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	options := append([]nats.Option{
		nats.Name("baton relay"),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(250 * time.Millisecond),
		nats.PingInterval(5 * time.Second),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { s.log.Warn("NATS error", "error", err) }),
	}, o.NATS...)
	if o.URL == "" {
		if s.server, err = embed(o.Dir); err != nil {
			return nil, err
		}
		options, o.Replicas = append(options, nats.InProcessServer(s.server)), 1
	}
	if s.conn, err = nats.Connect(o.URL, options...); err != nil {
		return nil, fmt.Errorf("cannot connect to NATS: %w", err)
	}
	if s.js, err = jetstream.New(s.conn); err != nil {
		return nil, err
	}
	if err := s.create(ctx, o.Replicas); err != nil {
		return nil, fmt.Errorf("cannot set up JetStream with %d replicas: %w", o.Replicas, err)
	}
	if err := s.watchMoves(running); err != nil {
		return nil, err
	}
	return s, s.startRouter(running)
}

// embed starts a NATS server that has no port and syncs every write.
func embed(dir string) (*server.Server, error) {
	if err := durable.MkdirAll(dir); err != nil {
		return nil, err
	}
	s, err := server.NewServer(&server.Options{
		DontListen: true, NoSigs: true, NoLog: true,
		JetStream: true, StoreDir: dir, SyncAlways: true,
	})
	if err != nil {
		return nil, err
	}
	s.Start()
	if !s.JetStreamEnabled() || !s.ReadyForConnections(time.Minute) {
		s.Shutdown()
		return nil, fmt.Errorf("the store in %s did not start: check that its disk is writable and not full", dir)
	}
	return s, nil
}

func (s *Store) create(ctx context.Context, replicas int) (err error) {
	bucket := func(name string, ttl time.Duration) (kv jetstream.KeyValue) {
		if err == nil {
			kv, err = s.js.CreateOrUpdateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: name, TTL: ttl, Replicas: replicas})
		}
		return kv
	}
	s.accounts = table[account]{bucket("baton_accounts", 0), accountFormat}
	s.codes = table[Code]{bucket("baton_codes", codeTime), codeFormat}
	s.moves = table[Move]{bucket("baton_moves", historyTime), moveFormat}
	s.history = table[Ended]{bucket("baton_history", historyTime), endedFormat}
	if err != nil {
		return err
	}
	s.parked, err = s.js.CreateOrUpdateStream(ctx, jetstream.StreamConfig{
		Name: "baton_parked", Subjects: []string{parkedSubjects + ">"},
		MaxAge: ParkTime, MaxMsgsPerSubject: 1, Replicas: replicas, AllowDirect: true,
	})
	return err
}

// Ready reports whether the node can reach the store.
func (s *Store) Ready() bool {
	return s.conn.IsConnected() && (s.server == nil || s.server.JetStreamEnabled())
}

// Close ends the connection and the embedded server.
func (s *Store) Close() {
	s.stop()
	s.background.Wait()
	if s.conn != nil {
		s.conn.Close()
	}
	if s.server != nil {
		s.server.Shutdown()
		s.server.WaitForShutdown()
	}
}
