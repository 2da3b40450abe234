package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"baton/daemon/config"
	"baton/daemon/durable"
	"baton/daemon/internal/agent"
	"baton/daemon/internal/person"
	"baton/daemon/unixsock"
	"baton/daemon/wait"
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
	options  Options
	log      *slog.Logger
	instance string
	methods  map[string]handler
	lock     *os.File
	// agentsLock outlives a killed daemon until its agents are dead too.
	agentsLock *os.File

	ctx   context.Context // ends when the daemon is to stop
	stop  context.CancelFunc
	tasks sync.WaitGroup // every goroutine; only a task or Serve may add one

	chats     registry
	outcomes  outcomes
	busy      keyedMutex // by chat id and by arriving move: the slow steps of each take turns
	probes    sync.Map   // harness name to goodProbe
	answering sync.Mutex // one answer to an offer at a time

	mu         sync.Mutex
	watchers   map[*client]bool
	departures map[string]*departure // by transfer id
	receives   map[string]*receive   // by receive id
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
	d.log.Info("daemon is listening", "socket", d.options.Socket)
	helpers.Go(func() { d.accept(listener) })
	<-d.ctx.Done()
	return nil
}

func (d *Daemon) accept(listener net.Listener) {
	for d.ctx.Err() == nil {
		conn, err := listener.Accept()
		if err == nil {
			d.Serve(conn)
		} else if d.ctx.Err() == nil {
			d.log.Warn("cannot accept a connection", "error", err)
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
	d := &Daemon{
		options: options, log: options.Log, instance: randomHex(16),
		watchers: map[*client]bool{}, departures: map[string]*departure{}, receives: map[string]*receive{},
	}
	d.chats.daemon, d.outcomes.dir, d.outcomes.written = d, d.path(outcomesDir), wait.NewBell()
	d.route()
	if slices.Contains(options.Env, d.agentMark()) {
		return nil, errors.New("an agent's command cannot start the daemon, which would keep its environment: run `baton ls` in a terminal of your own")
	}
	if _, err := d.config(); err != nil {
		return nil, err
	}
	for _, dir := range []string{sessionsDir, transfersDir, outcomesDir, trashDir} {
		if err := durable.MkdirAll(d.path(dir)); err != nil {
			return nil, err
		}
	}
	// A daemon that holds the lock and does not listen is starting or stopping.
	if d.lock, err = d.awaitLock(ctx, "daemon.lock", d.listening); err != nil {
		return nil, fmt.Errorf("a daemon is %w", err)
	}
	// Without the cause of ctx, which would read as the failure of a turn.
	d.ctx, d.stop = context.WithCancel(context.WithoutCancel(ctx))
	d.tasks.Go(func() {
		select {
		case <-ctx.Done():
			d.stop()
		case <-d.ctx.Done():
		}
	})
	if err := d.recover(); err != nil {
		d.stop()
		d.tasks.Wait()
		return nil, errors.Join(err, d.unlock())
	}
	return d, nil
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
	if d.agentsLock, err = d.awaitLock(d.ctx, agentsLock, func() bool { return false }); err != nil {
		return fmt.Errorf("cannot tell that the agents of an earlier daemon are gone (%s): end the processes that hold %s open",
			err.Error(), d.path(agentsLock))
	}
	// A daemon that was killed may have made entries that it had yet to flush.
	if err := durable.SyncAll([]string{d.path(), d.path(sessionsDir), d.path(transfersDir), d.outcomes.dir}); err != nil {
		return err
	}
	if err := d.recoverReceives(); err != nil {
		return err
	}
	if err := d.chats.load(); err != nil {
		return err
	}
	opened := d.chats.loaded()
	for _, c := range opened {
		c.advance()
	}
	d.tasks.Go(func() { // frees their descriptors, and spares the next start the same folding
		for _, c := range opened {
			c.rest()
		}
	})
	d.emptyTrash()
	d.tasks.Go(d.keepTidy)
	return nil
}

// awaitLock takes a lock in the home, and waits a while for it unless that is hopeless.
func (d *Daemon) awaitLock(ctx context.Context, name string, hopeless func() bool) (*os.File, error) {
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		lock, err := unixsock.Lock(d.path(name))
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
	d.mu.Lock() // Serve has either added its task or will see the end
	d.stop()
	d.mu.Unlock()
	d.tasks.Wait()
	return errors.Join(d.saveCatalog(), d.unlock())
}

func (d *Daemon) unlock() error {
	if d.agentsLock == nil {
		return d.lock.Close()
	}
	return errors.Join(d.agentsLock.Close(), d.lock.Close())
}

// config reads the configuration anew, so that edits need no restart.
func (d *Daemon) config() (*config.Config, error) {
	return config.Load(d.options.Home, d.options.Env)
}

func randomHex(bytes int) string {
	b := make([]byte, bytes)
	rand.Read(b)
	return hex.EncodeToString(b)
}
