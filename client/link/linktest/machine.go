package linktest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"

	"baton/client"
	"baton/client/link"
	"baton/daemon"
	"baton/daemon/config"
	"baton/daemon/daemontest"
	"baton/daemon/durable/durabletest"
	"baton/daemon/protocol"
	"baton/daemon/scripted"
	"baton/daemon/wait"
)

// A Machine is a daemon and a link on one disk. After a crash they start again.
type Machine struct {
	Name     string
	UserHome string // the top of its disk
	Project  string // a folder for chats
	Home     client.Home
	Woke     wait.Bell // ring it to tell the link that the machine has slept

	w    *World
	disk *durabletest.Disk

	// mu is held during each durable step, so that a crash falls between two.
	mu           sync.Mutex
	daemon, link *process
	images       []durabletest.Image // of crashes whose processes are still winding down
	crashes      int
	powerCut     bool // the last of the images is one, so the disk has stopped
	off          bool
}

// A process is one life of a daemon or a link. Goroutines cannot be killed, so
// a crash cuts its connections and fails its durable steps while it winds down,
// and then puts its files back to the moment of the crash.
type process struct {
	ctx   context.Context
	kill  context.CancelFunc
	gone  chan struct{}
	serve func(net.Conn) // nil until it has started
	conns []io.Closer

	daemonClient *client.Client
	linkClient   *link.Client
}

var errDead = errors.New("the process is dead")

func (w *World) newMachine(name string) *Machine {
	top := filepath.Join(w.root, name)
	m := &Machine{Name: name, UserHome: top, Project: filepath.Join(top, "project"), Woke: wait.NewBell(), w: w}
	m.Home.Dir = filepath.Join(top, ".baton")
	w.write(filepath.Join(m.Home.Dir, config.File), []byte(`{"harnesses":{"scripted":{"argv":["scripted"],"family":"claude"}}}`))
	err := errors.Join(os.Mkdir(m.Project, 0o700), os.MkdirAll(m.linkDir(), 0o700))
	w.check(err)
	m.disk, err = durabletest.Mount(top, m.step)
	w.check(err)
	w.Machines = append(w.Machines, m)
	return m
}

func (m *Machine) linkDir() string { return filepath.Join(m.Home.Dir, "link") }

func (m *Machine) boot() {
	<-m.start(&m.daemon, m.runDaemon)
	<-m.start(&m.link, m.runLink)
}

// start starts a process unless it runs. The channel is closed once it serves or is dead.
func (m *Machine) start(slot **process, run func(p *process, started func(serve func(net.Conn))) error) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	ready := make(chan struct{})
	tell := sync.OnceFunc(func() { close(ready) })
	if m.off || len(m.images) > 0 || *slot != nil && (*slot).ctx.Err() == nil {
		tell()
		return ready
	}
	p := &process{gone: make(chan struct{})}
	p.ctx, p.kill = context.WithCancel(context.Background())
	*slot = p
	m.w.tasks.Go(func() {
		defer close(p.gone)
		defer tell()
		err := run(p, func(serve func(net.Conn)) {
			m.mu.Lock()
			defer m.mu.Unlock()
			p.serve = serve
			tell()
		})
		m.mu.Lock()
		defer m.mu.Unlock()
		if p.ctx.Err() == nil {
			m.w.Note("%s: a process has exited: %v", m.Name, err)
			p.end()
			m.restartLocked(time.Second, p)
		}
	})
	return ready
}

func (m *Machine) runDaemon(p *process, started func(func(net.Conn))) error {
	d, err := daemon.Open(p.ctx, daemon.Options{
		Home: m.Home.Dir, Socket: filepath.Join(m.Home.Dir, daemon.SocketName),
		Env: []string{"HOME=" + m.UserHome}, Log: m.logger(p, "daemon"),
		Launch: daemontest.InProcess(func(ctx context.Context, stdin io.Reader, stdout io.Writer, env []string) error {
			return scripted.Run(ctx, &ear{ReadCloser: stdin.(io.ReadCloser), m: m, p: p}, stdout, env)
		}),
	})
	if err != nil {
		return err
	}
	started(d.Serve)
	<-p.ctx.Done()
	return d.Close()
}

func (m *Machine) runLink(p *process, started func(func(net.Conn))) error {
	commands := &listener{conns: make(chan net.Conn, 1), closed: p.ctx.Done()}
	started(func(c net.Conn) { commands.conns <- c })
	return link.Run(p.ctx, link.Options{
		Home: m.Home, Log: m.logger(p, "link"), Listener: commands, Woke: m.Woke,
		Relay: func(string) link.Relay { return way{m, p} },
		DaemonSocket: func(context.Context) (net.Conn, error) {
			m.mu.Lock()
			defer m.mu.Unlock()
			conn, _ := m.daemon.connectLocked()
			return conn, nil
		},
		Daemon: func(ctx context.Context) (*client.Client, error) {
			m.mu.Lock()
			conn, ok := m.daemon.connectLocked()
			m.mu.Unlock()
			if !ok {
				return nil, errDead
			}
			slow := newSlowConn(m, conn)
			if err := m.own(p, slow); err != nil {
				return nil, err
			}
			defer slow.lagging.Store(true) // not before, since a mutex is held until the greeting
			return client.New(ctx, slow, client.Options{})
		},
	})
}

// own has c closed when p ends.
func (m *Machine) own(p *process, c io.Closer) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if p.ctx.Err() != nil {
		return errors.Join(errDead, c.Close())
	}
	p.conns = append(p.conns, c)
	return nil
}

// connectLocked returns a closed connection if the process does not serve.
func (p *process) connectLocked() (_ net.Conn, ok bool) {
	ours, theirs := net.Pipe()
	if ok = p != nil && p.serve != nil && p.ctx.Err() == nil; ok {
		p.conns = append(p.conns, theirs)
		p.serve(theirs)
	} else {
		theirs.Close()
	}
	return ours, ok
}

func (p *process) end() {
	for _, c := range p.conns {
		c.Close()
	}
	p.kill()
}

// Daemon returns the person's connection to the daemon, or nil while that is down.
func (m *Machine) Daemon() *client.Client {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.daemon
	if p.ctx.Err() != nil || p.serve == nil {
		return nil
	}
	if p.daemonClient == nil {
		conn, _ := p.connectLocked()
		m.mu.Unlock()
		c, _ := client.New(m.w.ctx, conn, client.Options{}) // nil if it has just crashed
		m.mu.Lock()
		p.daemonClient = c
	}
	return p.daemonClient
}

// Dial opens another connection to the daemon.
func (m *Machine) Dial() (*client.Client, error) {
	m.mu.Lock()
	conn, _ := m.daemon.connectLocked()
	m.mu.Unlock()
	return client.New(m.w.ctx, conn, client.Options{})
}

// Link returns the person's connection to the link. While that is down, calls fail.
func (m *Machine) Link() *link.Client {
	m.mu.Lock()
	defer m.mu.Unlock()
	p := m.link
	if p.linkClient == nil {
		conn, ok := p.connectLocked()
		if !ok {
			return link.NewClient(conn)
		}
		p.linkClient = link.NewClient(conn)
	}
	return p.linkClient
}

// step is the disk's [durabletest.Interceptor].
func (m *Machine) step(step durabletest.Step, do func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	p, byLink := m.daemon, strings.HasPrefix(step.Path, m.linkDir())
	if byLink {
		p = m.link
	}
	if p.ctx.Err() != nil {
		return errDead
	}
	step.Path = strings.TrimPrefix(step.Path, m.UserHome)
	fate := m.w.faults.Step(m, byLink, step)
	if fate == (Fate{}) {
		return do()
	}
	m.w.Note("%s: %+v meets %+v", m.Name, step, fate)
	if fate.Err != nil {
		return fate.Err
	}
	if fate.After {
		_ = do() // nobody is left to hear of a failure
	}
	m.crashLocked(fate)
	if p.ctx.Err() != nil {
		return errDead
	} else if fate.After {
		return nil
	}
	return do()
}

// Crash crashes the machine now.
func (m *Machine) Crash(fate Fate) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.w.Note("%s: %+v", m.Name, fate)
	m.crashLocked(fate)
}

func (m *Machine) crashLocked(fate Fate) {
	victims := map[Crash][]*process{KillLink: {m.link}, KillDaemon: {m.daemon}, PowerCut: {m.link, m.daemon}}[fate.Crash]
	if m.off || m.powerCut || fate.Crash != PowerCut && victims[0].ctx.Err() != nil {
		return
	}
	for _, p := range victims {
		p.end()
	}
	var image durabletest.Image
	var err error
	switch m.powerCut = fate.Crash == PowerCut; {
	case fate.Crash == KillLink:
		image, err = m.disk.AfterKill(m.linkDir(), func(string) bool { return false })
	case fate.Crash == KillDaemon:
		image, err = m.disk.AfterKill(m.UserHome, m.writtenByLink)
	case fate.Luck == 0:
		image, err = m.disk.AfterPowerCut(nil)
	default:
		image, err = m.disk.AfterPowerCut(rand.New(rand.NewPCG(fate.Luck, 0)))
	}
	m.w.report(err)
	m.images = append(m.images, image)
	m.restartLocked(fate.Down, victims...)
}

func (m *Machine) writtenByLink(path string) bool {
	name := filepath.Base(path)
	staging := strings.HasPrefix(filepath.Dir(path), filepath.Join(m.Home.Dir, "transfers", "in-"))
	return path == m.linkDir() || staging && slices.Contains([]string{protocol.BundleDir, protocol.LinkDir}, name)
}

// restartLocked restores the images once all victims so far are gone, and boots later.
func (m *Machine) restartLocked(down time.Duration, victims ...*process) {
	m.crashes++
	m.w.Go(func(ctx context.Context) {
		for _, p := range victims {
			<-p.gone
		}
		m.mu.Lock()
		m.crashes--
		if m.crashes == 0 {
			for _, image := range m.images {
				m.w.report(image.Restore())
			}
			m.images, m.powerCut = nil, false
		}
		m.mu.Unlock()
		if wait.For(ctx, down) {
			m.boot()
		}
	})
}

func (m *Machine) switchOff() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.off = true
	m.link.end()
	m.daemon.end()
}

// logger puts a live process's warnings in the trace.
func (m *Machine) logger(p *process, name string) *slog.Logger {
	return slog.New(slog.NewTextHandler(noteWriter(func(line []byte) {
		if _, text, _ := bytes.Cut(line, []byte("msg=")); p.ctx.Err() == nil {
			m.w.Note("%s: %s: %s", m.Name, name, bytes.TrimSpace(text))
		}
	}), &slog.HandlerOptions{Level: slog.LevelWarn}))
}

type noteWriter func([]byte)

func (f noteWriter) Write(line []byte) (int, error) {
	f(line)
	return len(line), nil
}

// An ear is an agent's stdin. It counts the prompts that a live daemon sends.
type ear struct {
	io.ReadCloser
	m       *Machine
	p       *process
	pending []byte
}

func (e *ear) Read(b []byte) (int, error) {
	n, err := e.ReadCloser.Read(b)
	for e.pending = append(e.pending, b[:n]...); e.p.ctx.Err() == nil; {
		line, rest, whole := bytes.Cut(e.pending, []byte("\n"))
		if !whole {
			break
		}
		e.pending = rest
		if gjson.GetBytes(line, "method").Str == string(protocol.SessionPrompt) {
			texts := gjson.GetBytes(line, "params.prompt.#.text").Array()
			first, _, _ := strings.Cut(texts[len(texts)-1].Str, "\n")
			e.m.w.Note("%s: the agent hears %.20q", e.m.Name, first)
			e.m.w.mu.Lock()
			e.m.w.heard[first]++
			e.m.w.mu.Unlock()
		}
	}
	return n, err
}
