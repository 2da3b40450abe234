// Package relay owns the hosted service: it pairs machines, holds their
// connections, drives each move to its end, and keeps sealed passes for targets
// that sleep. It holds no key that opens a chat, and decides nothing about who
// owns one.
package relay

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"baton/client/trust"
	"baton/daemon/durable"
	"baton/daemon/unixsock"
	"baton/relay/store"
)

// A Relay is one node.
type Relay struct {
	options Options
	log     *slog.Logger
	store   *store.Store
	metrics *metrics
	monitor *monitor
	gate    *gate
	lender  *lender
	waker   *waker
	token   string

	public, admin net.Listener
	tls           *tls.Config // of the public listener, if it has a certificate
	closers       []func()

	// ctx is for work that must outlast a connection. It ends just after the last one.
	ctx      context.Context
	stop     context.CancelFunc
	draining atomic.Bool
	moving   activity
	running  sync.WaitGroup // sessions, which outlive their HTTP handlers, and what they start

	mu             sync.Mutex
	sessions       map[*session]struct{}
	accounts       map[trust.Hash]*account
	accountChanges int // heard of so far
}

// Open binds the listeners and opens the store. The caller must call [Relay.Serve].
func Open(ctx context.Context, o Options) (_ *Relay, err error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	o.Limits = o.Limits.withDefaults()
	o.PublicURL, _ = o.publicURL() // checked above
	r := &Relay{
		options: o, log: o.Log, gate: newGate(o), lender: newLender(o.Limits.BufferBytes),
		sessions: map[*session]struct{}{}, accounts: map[trust.Hash]*account{},
	}
	r.ctx, r.stop = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	if err := durable.MkdirAll(o.Data); err != nil {
		return nil, err
	}
	lock, err := unixsock.Lock(filepath.Join(o.Data, "lock"))
	if err != nil {
		return nil, fmt.Errorf("cannot start a relay (%w): give each relay its own --data folder", err)
	}
	r.closers = append(r.closers, func() { lock.Close() })
	if r.tls, err = r.tlsConfig(); err != nil {
		return nil, err
	}
	if r.waker, err = newWaker(r); err != nil {
		return nil, err
	}
	if r.public, err = r.listen(o.Listen, "--listen"); err != nil {
		return nil, err
	}
	if r.admin, err = r.listen(o.Admin, "--admin"); err != nil {
		return nil, err
	}
	if r.token, err = r.adminToken(); err != nil {
		return nil, err
	}
	r.store, err = store.Open(ctx, store.Options{
		Cluster: o.Cluster, Dir: filepath.Join(o.Data, "store"), Log: o.Log,
		ParkTime: o.Limits.ParkTime, ParkedBytes: o.Limits.StoreBytes, AccountChanged: r.accountChanged,
	})
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, r.store.Close)
	r.startMonitor()
	return r, nil
}

func (r *Relay) listen(address, flag string) (net.Listener, error) {
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with %s", err, flag)
	}
	r.closers = append(r.closers, func() { l.Close() })
	return l, nil
}

// minToken keeps a token that the operator chose from being guessed.
const minToken = 16

// adminToken returns the token, and leaves it where the operator's commands look.
func (r *Relay) adminToken() (string, error) {
	const flag = "--admin-token-file"
	if r.options.AdminTokenFile == "" {
		return saveAccess(r.options.Data, r.AdminAddress())
	}
	token, err := store.ReadSecret(r.options.AdminTokenFile, flag)
	if err != nil {
		return "", err
	}
	if len(token) < minToken {
		return "", fmt.Errorf("%s: the token has %d characters, and needs %d: make one with `openssl rand -hex 16`",
			flag, len(token), minToken)
	}
	return token, accessFormat.Save(accessFile(r.options.Data), Operator{Address: r.AdminAddress(), Token: token})
}

func (r *Relay) close() {
	r.stop()
	for _, closer := range slices.Backward(r.closers) {
		closer()
	}
}

// URL is the address to give to `baton join`. Without a public URL, it is the
// one that works on this machine.
func (r *Relay) URL() string {
	switch {
	case r.options.PublicURL != "":
		return r.options.PublicURL
	case r.tls != nil:
		return (&url.URL{Scheme: "https", Host: r.Address()}).String()
	}
	return (&url.URL{Scheme: "http", Host: r.Address()}).String()
}

// Address is where this node takes machines' connections.
func (r *Relay) Address() string { return dialable(r.public) }

// AdminAddress is where /metrics and the operator's API are served.
func (r *Relay) AdminAddress() string { return dialable(r.admin) }

func dialable(l net.Listener) string {
	address := *l.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	return address.String()
}

// Unused reports whether the relay has no account.
func (r *Relay) Unused(ctx context.Context) (bool, error) { return r.store.Empty(ctx) }

// Serve serves until ctx ends, and then drains and closes everything. Moves that
// are still under way go on wherever their machines connect next.
func (r *Relay) Serve(ctx context.Context) error {
	defer r.close()
	group, ctx := errgroup.WithContext(ctx)
	serve := func(l net.Listener, server *http.Server) *http.Server {
		server.ErrorLog = slog.NewLogLogger(r.log.Handler(), slog.LevelDebug)
		server.ReadHeaderTimeout, server.IdleTimeout, server.MaxHeaderBytes = handshakeTime, time.Minute, 16<<10
		group.Go(func() error {
			if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		})
		return server
	}
	listener := r.public
	if r.tls != nil {
		listener = tls.NewListener(listener, r.tls)
	}
	public := serve(listener, &http.Server{
		Handler: r.publicRoutes(), ConnState: r.gate.countSocket, ReadTimeout: handshakeTime, WriteTimeout: 2 * handshakeTime,
	})
	admin := serve(r.admin, &http.Server{Handler: r.adminRoutes()})
	r.running.Go(r.sweep)
	r.log.Info("relay is up",
		"url", r.URL(), "listen", r.public.Addr().String(), "admin", r.AdminAddress(), "version", r.options.Version)

	<-ctx.Done()
	r.drain()
	err := public.Close()
	r.endSessions()
	return errors.Join(err, admin.Close(), group.Wait())
}
