package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"baton/daemon/durable"
	"baton/daemon/internal/agent"
	"baton/daemon/internal/chat"
	"baton/daemon/internal/harness"
	"baton/daemon/internal/home"
	"baton/daemon/internal/person"
	"baton/daemon/internal/registry"
	"baton/daemon/internal/setup"
	"baton/daemon/internal/transfer"
	"baton/daemon/internal/ui"
	"baton/daemon/unixsock"
)

// SocketName is the default socket in a daemon's home; see [unixsock.Path].
const SocketName = "daemon.sock"

// Options configure a daemon. Only Home is required.
type Options struct {
	Home   string // holds config.json and all state
	Socket string // default [SocketName] in Home
	// Env is the environment of config lookups and agents, HOME and PATH included.
	// The daemon never reads that of its process.
	Env        []string
	Version    string
	Executable string // baton itself, which serves the offer tool
	// PersonKey, if set, is the only proof that a connection is the person.
	PersonKey []byte
	Log       *slog.Logger

	// Launch replaces [agent.Exec], and FreeSpace [durable.FreeSpace].
	Launch    agent.Launcher
	FreeSpace func(dir string) (int64, error)
	Timeouts  Timeouts
}

// Timeouts are how long a daemon waits. Zero means the default.
type Timeouts struct {
	AgentStart time.Duration // for each answer of a starting agent: 60 s
	Interrupt  time.Duration // for a cancelled turn to end before a move: 20 s
	Lease      time.Duration // for the next read of a move that has no key: 300 s
}

// A Daemon is an open home.
type Daemon struct {
	options   Options
	instance  string
	startedAt time.Time
	methods   map[string]handler
	lock      *os.File
	stop      context.CancelFunc

	closeMu  sync.Mutex // no connection begins once the daemon is closing
	closing  bool
	clients  map[*client]bool
	neededAt time.Time // as far as is known

	home      *home.Home
	harnesses *harness.Set
	host      *chat.Host
	chats     *registry.Registry
	transfers *transfer.Transfers
	uis       *ui.Set
}

// Run serves a home until ctx ends or a client calls [protocol.Stop], and then
// ends its agents. If the home is in use, the error is [unixsock.ErrRunning].
func Run(ctx context.Context, options Options) (err error) {
	reap, err := person.AdoptOrphans()
	if err != nil {
		return err
	}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	helpers.Go(func() { reap(ctx) })

	d, err := Open(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	listener, err := unixsock.Listen(d.options.Socket)
	if err != nil {
		return err
	}
	defer listener.Close()
	d.home.Log.Info("daemon is listening", "socket", d.options.Socket)
	helpers.Go(func() { d.accept(listener) })
	<-d.home.Ctx.Done()
	return nil
}

func (d *Daemon) accept(listener net.Listener) {
	for d.home.Ctx.Err() == nil {
		conn, err := listener.Accept()
		if err == nil {
			d.Serve(conn)
		} else if d.home.Ctx.Err() == nil {
			d.home.Log.Warn("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond) // out of descriptors, most likely
		}
	}
}

// Open locks a home, finishes what a crash left half done, and starts the queues.
// The caller must call [Daemon.Close].
func Open(ctx context.Context, options Options) (_ *Daemon, err error) {
	if options, err = options.withDefaults(); err != nil {
		return nil, err
	}
	d := assemble(options)
	if slices.Contains(options.Env, d.harnesses.AgentMark()) {
		return nil, errors.New("an agent's command cannot start the daemon, which would keep its environment: run `baton ls` in a terminal of your own")
	}
	if _, err := d.harnesses.Config(); err != nil {
		return nil, err
	}
	if err := durable.SetHome(d.home.Dir); err != nil {
		return nil, err
	}
	for _, dir := range []string{home.SessionsDir, home.TransfersDir, home.OutcomesDir, home.TrashDir} {
		if err := durable.MkdirAll(d.home.Path(dir)); err != nil {
			return nil, err
		}
	}
	// A daemon that holds the lock and does not listen is starting or stopping.
	if d.lock, err = d.awaitLock(ctx, "daemon.lock", d.listening); err != nil {
		return nil, fmt.Errorf("a daemon is %w", err)
	}
	// Without the cause of ctx, which would read as the failure of a turn.
	d.home.Ctx, d.stop = context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, d.stop)
	if err := d.recover(); err != nil {
		d.stop()
		d.home.Tasks.Wait()
		return nil, errors.Join(err, d.unlock())
	}
	return d, nil
}

// assemble connects the parts of a daemon.
func assemble(o Options) *Daemon {
	d := &Daemon{options: o, startedAt: time.Now(), instance: home.RandomHex(16), home: &home.Home{Dir: o.Home, UserDir: agent.Getenv(o.Env, "HOME"), Log: o.Log}}
	d.clients = map[*client]bool{}
	d.harnesses = &harness.Set{Home: d.home, Env: o.Env, Version: o.Version, Launch: o.Launch, StartTimeout: o.Timeouts.AgentStart}
	d.host = &chat.Host{
		Home: d.home, Harnesses: d.harnesses, Executable: o.Executable, Socket: o.Socket, InterruptTimeout: o.Timeouts.Interrupt,
		Setups:     &setup.Runner{Harnesses: d.harnesses},
		ResumeMove: func(c *chat.Chat) error { return d.transfers.Source.Resume(c) },
	}
	d.chats = registry.New(d.host)
	d.uis = ui.New(d.host, d.chats)
	d.transfers = transfer.New(transfer.Options{
		Home: d.home, Harnesses: d.harnesses, Chats: movableChats{d.chats}, Lease: o.Timeouts.Lease, FreeSpace: o.FreeSpace,
	})
	d.route()
	return d
}

func (o Options) withDefaults() (_ Options, err error) {
	if o.Home == "" {
		return o, errors.New("the daemon needs a home folder: set BATON_HOME or HOME")
	}
	if o.Home, err = filepath.Abs(o.Home); err == nil && o.Socket == "" {
		o.Socket, err = unixsock.Path(o.Home, SocketName)
	}
	if err == nil {
		o.Socket, err = filepath.Abs(o.Socket)
	}
	if o.FreeSpace == nil {
		o.FreeSpace = durable.FreeSpace
	}
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.Timeouts.AgentStart = cmp.Or(o.Timeouts.AgentStart, time.Minute)
	o.Timeouts.Interrupt = cmp.Or(o.Timeouts.Interrupt, 20*time.Second)
	o.Timeouts.Lease = cmp.Or(o.Timeouts.Lease, 300*time.Second)
	return o, err
}

func (d *Daemon) recover() (err error) {
	const agentsLock = "agents.lock"
	if d.harnesses.AgentsLock, err = d.awaitLock(d.home.Ctx, agentsLock, func() bool { return false }); err != nil {
		return fmt.Errorf("cannot tell that the agents of an earlier daemon are gone (%s): end the processes that hold %s open",
			err.Error(), d.home.Path(agentsLock))
	}
	// A daemon that was killed may have made entries that it had yet to flush.
	folders := []string{d.home.Dir, d.home.Path(home.SessionsDir), d.home.Path(home.TransfersDir), d.home.Path(home.OutcomesDir)}
	if err := durable.SyncAll(folders); err != nil {
		return err
	}
	if err := d.transfers.Target.Recover(); err != nil {
		return err
	}
	if err := d.chats.Load(); err != nil {
		return err
	}
	d.home.EmptyTrash()
	d.home.Tasks.Go(d.transfers.KeepTidy)
	return nil
}

// awaitLock takes a lock in the home, and waits a while for it unless that is hopeless.
func (d *Daemon) awaitLock(ctx context.Context, name string, hopeless func() bool) (*os.File, error) {
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		lock, err := unixsock.Lock(d.home.Path(name))
		if !errors.Is(err, unixsock.ErrRunning) || time.Now().After(deadline) || ctx.Err() != nil || hopeless() {
			return lock, err
		}
	}
}

func (d *Daemon) listening() bool {
	conn, err := net.Dial("unix", d.options.Socket)
	return err == nil && conn.Close() == nil
}

// Close ends the connections and the agents, and releases the home.
func (d *Daemon) Close() error {
	d.closeMu.Lock() // Serve has either added its task or will see the end
	d.stop()
	d.closeMu.Unlock()
	d.home.Tasks.Wait()
	return errors.Join(d.chats.SaveCatalog(), d.unlock())
}

func (d *Daemon) unlock() error {
	if d.harnesses.AgentsLock == nil {
		return d.lock.Close()
	}
	return errors.Join(d.harnesses.AgentsLock.Close(), d.lock.Close())
}
