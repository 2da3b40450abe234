// Package relay owns the hosted service: it pairs machines, holds their
// connections, drives each move to its end, and keeps sealed passes for targets
// that sleep. It holds no key that opens a chat, and decides nothing about who
// owns one.
package relay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"baton/client/wire"
	"baton/daemon/durable"
	"baton/daemon/protocol"
	"baton/relay/store"
)

// A Relay is one node.
type Relay struct {
	options Options
	log     *slog.Logger
	store   *store.Store
	metrics *metrics
	gate    *gate
	token   string

	public, admin net.Listener
	closers       []func()

	draining atomic.Bool
	running  sync.WaitGroup // sessions, which outlive their HTTP handlers

	mu       sync.Mutex
	sessions map[*session]struct{}
	machines map[store.Address]*session // the sessions that have logged in
}

// Open binds the listeners and opens the store. The caller must call [Relay.Serve].
func Open(ctx context.Context, o Options) (_ *Relay, err error) {
	o.Limits = o.Limits.withDefaults()
	if o.PublicURL != "" {
		if o.PublicURL, err = wire.ParseURL(o.PublicURL); err != nil {
			return nil, err
		}
	}
	r := &Relay{options: o, log: o.Log, gate: newGate(o.Limits), sessions: map[*session]struct{}{}, machines: map[store.Address]*session{}}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	if err := durable.MkdirAll(o.Data); err != nil {
		return nil, err
	}
	lock, err := protocol.Lock(filepath.Join(o.Data, "lock"))
	if err != nil {
		return nil, fmt.Errorf("cannot start a relay (%w): give each relay its own --data folder", err)
	}
	r.closers = append(r.closers, func() { lock.Close() })
	if r.public, err = r.listen(o.Listen, "--listen"); err != nil {
		return nil, err
	}
	if r.admin, err = r.listen(o.Admin, "--admin"); err != nil {
		return nil, err
	}
	if r.store, err = store.Open(ctx, store.Options{Dir: filepath.Join(o.Data, "store"), Log: o.Log}); err != nil {
		return nil, err
	}
	r.closers = append(r.closers, r.store.Close)
	r.metrics = newMetrics(r)
	r.token, err = saveAccess(o.Data, r.AdminAddress())
	return r, err
}

func (r *Relay) listen(address, flag string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with %s", err, flag)
	}
	r.closers = append(r.closers, func() { l.Close() })
	return l, nil
}

func (r *Relay) close() {
	for i := len(r.closers) - 1; i >= 0; i-- {
		r.closers[i]()
	}
}

// URL is the address to give to `baton join`. Without a public URL, it is the
// one that works on this machine.
func (r *Relay) URL() string {
	if r.options.PublicURL != "" {
		return r.options.PublicURL
	}
	return (&url.URL{Scheme: "http", Host: dialable(r.public)}).String()
}

// AdminAddress is where /metrics and the operator's API are served.
func (r *Relay) AdminAddress() string { return dialable(r.admin) }

func dialable(l net.Listener) string {
	address := *l.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return address.String()
}

// Unused reports whether the relay has never had an account.
func (r *Relay) Unused(ctx context.Context) (bool, error) { return r.store.Empty(ctx) }

// Serve serves until ctx ends, and then closes everything. Moves under way go on
// wherever their machines connect next.
func (r *Relay) Serve(ctx context.Context) error {
	defer r.close()
	group, ctx := errgroup.WithContext(ctx)
	serve := func(l net.Listener, handler http.Handler) *http.Server {
		server := &http.Server{
			Handler: handler, ErrorLog: slog.NewLogLogger(r.log.Handler(), slog.LevelDebug),
			ReadHeaderTimeout: handshakeTime, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10,
		}
		group.Go(func() error {
			if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
		return server
	}
	public, admin := serve(r.public, r.publicRoutes()), serve(r.admin, r.adminRoutes())
	r.log.Info("relay is up", "url", r.URL(), "admin", r.AdminAddress(), "version", r.options.Version)

	<-ctx.Done()
	r.endSessions()
	return errors.Join(public.Close(), admin.Close(), group.Wait())
}

func (r *Relay) endSessions() {
	r.mu.Lock()
	r.draining.Store(true)
	for s := range r.sessions {
		s.conn.Close()
	}
	r.mu.Unlock()
	r.running.Wait()
}
