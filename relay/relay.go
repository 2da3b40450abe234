package relay

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/relay/cluster"
	"baton/relay/operator"
	"baton/relay/store"
)

// A Relay is the process of one node.
type Relay struct {
	node     node
	registry *registry
	monitor  *monitor
	token    string

	public, admin net.Listener
	stop          context.CancelFunc // ends node.ctx
	background    sync.WaitGroup
	closers       []func()
}

// Open binds the listeners and opens the store. The caller must call [Relay.Serve].
func Open(ctx context.Context, o Options) (_ *Relay, err error) {
	if err := o.Check(); err != nil {
		return nil, err
	}
	o.Limits.CallBytes = max(o.Limits.CallBytes, relayproto.MaxFrame)
	o.PublicURL, _ = o.publicURL() // checked above
	r := &Relay{node: node{options: o, log: o.Log, budget: newPageBudget(o.Limits.BufferBytes)}}
	n := &r.node
	n.ctx, r.stop = context.WithCancel(context.Background())
	r.registry = &registry{node: n, accounts: map[trust.Hash]*localAccount{}}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	lock, err := lockData(o.Data)
	if err != nil {
		return nil, fmt.Errorf("cannot start a relay (%w): give each relay its own --data folder", err)
	}
	r.closers = append(r.closers, func() { lock.Close() })
	if _, err := o.Wake.token(); err != nil {
		return nil, err
	}
	if r.public, err = r.listen(o.Listen, "--listen"); err != nil {
		return nil, err
	}
	if r.admin, err = r.listen(o.Admin, "--admin"); err != nil {
		return nil, err
	}
	if r.token, err = operator.SaveAccess(o.Data, r.AdminAddress(), o.AdminTokenFile, o.NATS.URL != ""); err != nil {
		return nil, err
	}
	n.store, err = store.Open(ctx, storeIn(o.Data, store.Options{
		NATS: o.NATS, Log: o.Log,
		ParkTime: o.Limits.ParkTime, ParkedBytes: o.Limits.StoreBytes, AccountChanged: r.registry.accountChanged,
	}))
	if err != nil {
		return nil, err
	}
	r.closers = append(r.closers, n.store.Close)
	certificate, err := tlsConfig(n)
	if err != nil {
		return nil, err
	}
	n.url = cmp.Or(o.PublicURL, "http://"+r.Address())
	if certificate != nil {
		r.public, n.url = tls.NewListener(r.public, certificate), cmp.Or(o.PublicURL, "https://"+r.Address())
	}
	n.router = cluster.NewRouter(n.store.Conn())
	r.closers = append(r.closers, n.router.Close)
	r.monitor = newMonitor(n, r.registry)
	n.metrics = newMetrics(o.Version, prometheus.CollectorFunc(r.monitor.collect))
	r.registry.clients = newClients(n)
	r.background.Go(r.monitor.run)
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

func (r *Relay) close() {
	r.stop()
	r.background.Wait()
	for _, closer := range slices.Backward(r.closers) {
		closer()
	}
}

// URL is the address to give to `baton join`. Without a public URL, it is the
// one that works on this machine.
func (r *Relay) URL() string { return r.node.url }

// NewCode makes a code that opens one account, within a day.
func (r *Relay) NewCode(ctx context.Context) (trust.Code, error) {
	return r.node.store.Codes.New(ctx, "")
}

// Address is where this node takes machines' connections.
func (r *Relay) Address() string { return operator.Dialable(r.public.Addr().String()) }

// AdminAddress is where /metrics and the operator's API are served.
func (r *Relay) AdminAddress() string { return operator.Dialable(r.admin.Addr().String()) }

// Unused reports whether the relay has never had an account.
func (r *Relay) Unused(ctx context.Context) (bool, error) { return r.node.store.Accounts.Empty(ctx) }

// Serve serves until ctx ends, and then drains and closes everything. Moves that
// are still under way go on wherever their machines connect next.
func (r *Relay) Serve(ctx context.Context) error {
	defer r.close()
	group, ctx := errgroup.WithContext(ctx)
	serve := func(l net.Listener, server *http.Server) *http.Server {
		server.ErrorLog = slog.NewLogLogger(r.node.log.Handler(), slog.LevelDebug)
		server.ReadHeaderTimeout, server.IdleTimeout, server.MaxHeaderBytes = handshakeTime, time.Minute, 16<<10
		group.Go(func() error { return server.Serve(l) })
		return server
	}
	closing, endSessions := context.WithCancel(context.Background())
	api := publicAPI{&r.node, r.registry, newGate(r.node.options), closing}
	public := serve(r.public, &http.Server{
		Handler: api, ConnState: api.gate.countSocket, ReadTimeout: handshakeTime, WriteTimeout: 2 * handshakeTime,
	})
	admin := serve(r.admin, &http.Server{Handler: adminAPI{&r.node, r.registry, r.monitor.dashboard}.routes(r.token)})
	r.background.Go(func() { sweep(&r.node, r.registry) })
	r.node.log.Info("relay is up",
		"url", r.URL(), "listen", r.public.Addr().String(), "admin", r.AdminAddress(), "version", r.node.options.Version)

	<-ctx.Done()
	r.drain()
	public.Close()
	defer time.AfterFunc(lastWrites, r.stop).Stop()
	endSessions()
	api.gate.close()
	admin.Close()
	if err := group.Wait(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
