// Package link owns a machine's end of a relay: the connection, the account, and
// the socket on which commands reach it through a [Client].
//
// A link dials out and never listens on a port. It trusts the relay with
// nothing: it checks every signature itself, and seals all that is not needed
// for routing.
//
//	link.go, control.go, client.go   the process, its socket, and the socket's client
//	connect.go, uplink.go            dialling the relay, and calling it
//	pairing.go, roster.go            joining an account, and who is in it
//	standing.go, leave.go            codes that need no inviter online; leaving an account
//	orders.go, needs.go              commands about moves; what a repository seems to need
//	find.go, locate.go               finding a chat or a machine; following a chat that has moved
//	revive.go                        a lost chat, and the copies that cloud machines send home
//	remote.go                        tunnels to the account's other machines
//	history.go                       the git history that follows a first move to the cloud
//	wake.go, idle.go                 starting a stopped cloud machine; exiting when nothing needs this one
//	notices.go, internal/notice      telling the person of chats that nobody is attached to
//	internal/account                 the keys and the roster on disk
//	internal/backup                  the last whole copy of a chat that is in the cloud
//	internal/mover                   this machine as the source or the target of a move
//	internal/pass, standby, tunnel   a move's bytes; when a standby is refreshed; a tunnel's bytes
//
// Link.rosterMu is taken first. The locks of the uplink and the account are held
// only briefly, and the mover has an order of its own.
package link

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"time"

	"baton/client"
	"baton/client/link/internal/account"
	"baton/client/link/internal/mover"
	"baton/client/link/internal/notice"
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
	// DaemonSocket does so for another machine, which greets the daemon itself.
	DaemonSocket func(context.Context) (net.Conn, error)
	// Relay reaches the relay at a URL. The default is a [relayproto.Relay].
	Relay func(url string) Relay
	// Listener brings commands, in place of the home's socket.
	Listener net.Listener
	// Woke rings when the machine has slept. By default the link watches the clock.
	Woke wait.Bell
	// IdleExit, if set, ends the link and the daemon once nothing has needed them for that long.
	IdleExit time.Duration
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

	ctx        context.Context // ends when the link stops
	stop       context.CancelFunc
	background sync.WaitGroup

	account *account.Store
	mover   *mover.Mover
	daemon  *client.Redialer
	notices *notice.Notifier
	door    door
	uplink  uplink
	tunnels tunnel.Switch
	courier *workspace.Courier

	historyDue wait.Bell

	// rosterMu serialises pairing and changes to the roster, which wait for the relay.
	rosterMu sync.Mutex
}

// stateDir holds all that a home's link stores.
func stateDir(home client.Home) string { return filepath.Join(home.Dir, "link") }

// Run runs the link of a home until ctx ends or a command stops it.
func Run(ctx context.Context, o Options) error {
	dir := stateDir(o.Home)
	if err := errors.Join(durable.SetHome(o.Home.Dir), durable.MkdirAll(dir)); err != nil {
		return err
	}
	lock, err := unixsock.Lock(filepath.Join(o.Home.Dir, "link.lock"))
	if err != nil {
		return fmt.Errorf("cannot start a link: %w", err)
	}
	defer lock.Close()
	l := &Link{options: o, log: o.Log, uplink: uplink{redial: wait.NewBell()}, historyDue: wait.NewBell()}
	l.ctx, l.stop = context.WithCancel(ctx)
	defer l.stop()
	if err := l.open(dir); err != nil {
		return err
	}
	listener := o.Listener
	if listener == nil {
		if listener, err = unixsock.Listen(o.Home.Link.Socket); err != nil {
			return fmt.Errorf("cannot start a link: %w", err)
		}
	}
	if o.Woke == nil {
		l.options.Woke = wait.NewBell()
		l.background.Go(func() { watchSleep(l.ctx, func() time.Time { return time.Now().Round(0) }, l.options.Woke) })
	}
	l.background.Go(func() { l.notices.Watch(l.dialRunningDaemon) })
	if o.IdleExit > 0 {
		l.background.Go(func() { l.exitWhenIdle(o.IdleExit) })
	}
	l.mover.Start()
	l.background.Go(l.stayConnected)
	l.background.Go(l.sendHistory)
	l.serveControl(listener)

	l.stop()
	l.background.Wait()
	l.tunnels.Wait()
	l.mover.Close()
	l.notices.Close()
	l.daemon.Close()
	return nil
}

func (l *Link) open(dir string) (err error) {
	o := &l.options
	if o.DaemonSocket == nil {
		o.DaemonSocket = func(ctx context.Context) (net.Conn, error) { return o.Home.Connect(ctx, o.Home.Daemon) }
	}
	l.daemon = &client.Redialer{Dial: l.dialDaemon}
	if l.account, err = account.Load(dir); err != nil {
		return err
	}
	l.courier = workspace.Host{Workspaces: filepath.Join(o.Home.Dir, protocol.WorkspacesDir)}.Courier()
	l.tunnels = tunnel.Switch{
		Key: func() ed25519.PrivateKey { return l.account.Get().Signing }, Log: o.Log,
		Services: map[string]func(net.Conn){daemonService: l.serveDaemon, linkService: l.serveLink, historyService: l.serveHistory},
	}
	l.notices = notice.Open(l.ctx, notice.Options{File: filepath.Join(dir, "notices.json"), Log: o.Log, Daemon: l.daemon, Machine: l.machineName})
	l.mover, err = mover.Open(l.ctx, mover.Options{
		Home: o.Home, Dir: dir, Log: o.Log, Account: l.account, Relay: &l.uplink,
		Daemon: l.daemon, Dial: l.dialDaemon, Host: HostOf, SyncRoster: l.syncRoster,
		Landing: l.landing, GivenBack: l.givenBack, Left: l.historyDue,
	})
	return err
}

func (l *Link) relay(route relayproto.Relay) Relay {
	if l.options.Relay != nil {
		return l.options.Relay(route.URL)
	}
	return route
}

func (l *Link) clientOptions() client.Options {
	return client.Options{Name: "baton link", Version: l.options.Version}
}

// dialDaemon refuses a daemon that would let any client land what the link receives.
func (l *Link) dialDaemon(ctx context.Context) (c *client.Client, err error) {
	if l.options.Daemon != nil {
		c, err = l.options.Daemon(ctx)
	} else {
		c, err = l.options.Home.Open(ctx, l.clientOptions())
	}
	if err == nil && !c.Has(protocol.FeatureLinkKey) {
		c.Close()
		return nil, fmt.Errorf("it is still baton %s, which cannot serve this link: run `baton stop` when no turn is running, and the next command starts the new one",
			c.Version())
	}
	return c, err
}

// HostOf is a daemon's machine as a home of working trees, with the roots as configured now.
func HostOf(ctx context.Context, daemon protocol.Caller) (workspace.Host, error) {
	status, err := protocol.Status.Call(ctx, daemon, protocol.Empty{})
	return workspace.Host{
		Home: status.UserHome, Workspaces: filepath.Join(status.Home, protocol.WorkspacesDir), Roots: status.Roots,
		Worktrees: client.Home{Dir: status.Home}.Worktrees(), Env: []string{protocol.AgentMark(status.Home)},
	}, err
}
