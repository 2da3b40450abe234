// Package link owns a machine's end of a relay: its private keys, its copy of
// the roster, the journal of its moves, and the guard on what arrives.
//
// A link dials out and never listens on a port. It trusts the relay with
// nothing: it checks every signature itself, and seals all that is not needed
// for routing. Commands reach it on a unix socket, through a [Client].
package link

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"baton/client"
	"baton/client/link/internal/tunnel"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/client/workspace"
	"baton/daemon/durable"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/unixsock"
	"baton/daemon/wait"
)

// Options configure a link.
type Options struct {
	Home    client.Home
	Version string
	Log     *slog.Logger
	// Daemon connects to the machine's daemon. The default starts it if need be.
	Daemon func(context.Context) (*client.Client, error)
	// Relay reaches the relay at a URL. The default is a [relayproto.Relay].
	Relay func(url string) Relay
	// Listener brings commands, in place of the home's socket.
	Listener net.Listener
}

// A Relay is the way to a relay.
type Relay interface {
	Dial(context.Context) (t jsonrpc.Transport, challenge string, err error)
	Join(context.Context, trust.Application) (trust.Welcome, error)
}

// A Link is one machine's end of a relay.
type Link struct {
	options Options
	log     *slog.Logger
	dir     string
	key     string // by which the daemon knows its link

	// ctx ends when the link stops. A step that changes state runs under it, not
	// under the call that asked for it, so that a lost connection never cuts it short.
	ctx        context.Context
	stop       context.CancelFunc
	background sync.WaitGroup

	account *membership
	journal *journal
	uplink  uplink
	tunnels atomic.Pointer[tunnel.Switch] // of the latest connection

	daemon   *client.Redialer
	standbys keepers

	// recording orders the journal's writes for moves that do not leave from here.
	recording sync.Mutex

	mu         sync.Mutex
	departures map[uuid.UUID]*departure
	arrivals   map[uuid.UUID]*arrival
}

// stateDir holds all that a home's link stores.
func stateDir(home client.Home) string { return filepath.Join(home.Dir, "link") }

// Run runs the link of a home until ctx ends or a command stops it.
func Run(ctx context.Context, o Options) error {
	dir := stateDir(o.Home)
	if err := durable.MkdirAll(dir); err != nil {
		return err
	}
	lock, err := unixsock.Lock(filepath.Join(o.Home.Dir, "link.lock"))
	if err != nil {
		return fmt.Errorf("cannot start a link: %w", err)
	}
	defer lock.Close()
	l, err := open(ctx, dir, o)
	if err != nil {
		return err
	}
	defer l.close()
	listener := o.Listener
	if listener == nil {
		if listener, err = unixsock.Listen(o.Home.Link.Socket); err != nil {
			return fmt.Errorf("cannot start a link: %w", err)
		}
	}
	l.removeObsolete()
	l.background.Go(l.recover)
	l.background.Go(l.stayConnected)
	l.background.Go(l.keepTidy)
	for _, e := range l.journal.standbys() {
		l.keep(e)
	}
	return l.serveControl(listener)
}

func open(ctx context.Context, dir string, o Options) (l *Link, err error) {
	if o.Daemon == nil {
		o.Daemon = func(ctx context.Context) (*client.Client, error) {
			return o.Home.Open(ctx, client.Options{Name: "baton link", Version: o.Version})
		}
	}
	l = &Link{
		options: o, log: o.Log, dir: dir,
		departures: map[uuid.UUID]*departure{}, arrivals: map[uuid.UUID]*arrival{},
	}
	l.uplink.redial = wait.NewBell()
	if l.account, err = loadMembership(dir); err != nil {
		return nil, err
	}
	if l.journal, err = loadJournal(filepath.Join(dir, "journal")); err != nil {
		return nil, err
	}
	if l.key, err = loadKey(filepath.Join(o.Home.Dir, protocol.LinkKeyFile)); err != nil {
		return nil, err
	}
	l.ctx, l.stop = context.WithCancel(ctx)
	l.daemon = &client.Redialer{Dial: l.dialDaemon}
	return l, nil
}

// loadKey makes the key if there is none.
func loadKey(path string) (string, error) {
	key, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) || err == nil && len(key) == 0 {
		key = []byte(rand.Text())
		err = durable.WriteFile(path, key)
	}
	return string(key), err
}

func (l *Link) close() {
	l.stop()
	l.background.Wait()
	for _, d := range l.departures {
		d.endPass()
	}
	for _, a := range l.arrivals {
		a.closeStage()
	}
	l.daemon.Close()
}

func (l *Link) relay(url, ca string) Relay {
	if l.options.Relay != nil {
		return l.options.Relay(url)
	}
	return relayproto.Relay{URL: url, CA: ca}
}

func (l *Link) dialDaemon(ctx context.Context) (*client.Client, error) {
	c, err := l.options.Daemon(ctx)
	if err == nil && !c.Has(protocol.FeatureLink) {
		c.Close()
		return nil, errors.New("it cannot serve this link: run `baton stop`, and the next command starts one that can")
	}
	return c, err
}

// host is this machine as the link sees it, which may end a move that holds a checkout (R5).
func (l *Link) host() (workspace.Host, error) {
	host, err := HostOf(l.ctx, l.daemon)
	host.Landed = func(move, chat string) (bool, error) {
		forgot, err := protocol.TransferForget.Call(l.ctx, l.daemon, protocol.ForgetParams{TransferID: move, SessionID: chat, Key: l.key})
		return forgot.Landed, err
	}
	return host, err
}

// HostOf is a daemon's machine as a home of working trees, with the roots as configured now.
func HostOf(ctx context.Context, daemon protocol.Caller) (workspace.Host, error) {
	status, err := protocol.Status.Call(ctx, daemon, protocol.Empty{})
	return workspace.Host{
		Home: status.UserHome, Workspaces: filepath.Join(status.Home, protocol.WorkspacesDir), Roots: status.Roots,
		Worktrees: client.Home{Dir: status.Home}.Worktrees(), Env: []string{protocol.AgentMark(status.Home)},
	}, err
}
