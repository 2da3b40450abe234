// Package peers owns the other tools that a move is measured beside.
//
// Some of them reach for public servers by default. So they run only after
// [Isolate], against servers of their own, with a scratch home and an empty environment.
package peers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"baton/cmd/internal/meter"
	"baton/cmd/internal/shaper"
	"baton/daemon/wait"
)

var errNotIsolated = errors.New("it runs only in a network namespace, and none could be made")

// A Job copies the folder From into the folder To, which exists.
type Job struct {
	From, To  string
	ManyFiles bool
}

// A tool is how one peer is run.
type tool struct {
	programs []string
	relayed  bool
	// start starts its servers, and returns how to run a job.
	start func(context.Context, *Peer) (copier, error)
}

type copier func(context.Context, *meter.Meter, Job) error

// Names lists the peers that copy any folder. One more, "clone", copies a git repository.
var Names = []string{"croc", "wormhole", "rsync", "pipe"}

var tools = map[string]tool{
	"croc":     {[]string{"croc"}, true, startCroc},
	"wormhole": {[]string{"wormhole", "twist3"}, true, startWormhole},
	"rsync":    {[]string{"rsync", "ssh", "sshd", "ssh-keygen"}, false, startRsync},
	"pipe":     {[]string{"tar", "zstd", "ssh", "sshd", "ssh-keygen"}, false, startPipe},
	"clone":    {[]string{"git", "ssh", "sshd", "ssh-keygen"}, false, startClone},
}

// A Peer is a tool with its servers running.
type Peer struct {
	Line *shaper.Line

	home    string
	shaped  bool
	servers []*exec.Cmd
	copy    copier
}

// Start readies the named peer, with its home in dir, behind a line of that shape.
func Start(ctx context.Context, name, dir string, shape shaper.Shape) (p *Peer, err error) {
	if err := checkIsolated(); err != nil {
		return nil, err
	}
	t := tools[name]
	for _, program := range t.programs {
		if _, err := exec.LookPath(program); err != nil {
			return nil, fmt.Errorf("%s is not on PATH", program)
		}
	}
	if t.relayed {
		shape = shape.Leg()
	}
	p = &Peer{Line: shaper.New(shape), home: dir, shaped: shape != shaper.Shape{}}
	if err = os.MkdirAll(dir, 0o700); err == nil {
		p.copy, err = t.start(ctx, p)
	}
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Copy runs a job, from the start of the first command to the exit of the last.
func (p *Peer) Copy(ctx context.Context, job Job) (meter.Usage, error) {
	var pids []int
	for _, server := range p.servers {
		pids = append(pids, server.Process.Pid)
	}
	m := meter.Start(pids...)
	err := p.copy(ctx, m, job)
	return m.Stop(), err
}

// Close ends the servers.
func (p *Peer) Close() {
	for _, server := range p.servers {
		_ = server.Cancel() // it may have ended
		_ = server.Wait()
	}
	p.Line.Close()
}

func (p *Peer) command(ctx context.Context, dir, program string, args ...string) *exec.Cmd {
	path, _ := exec.LookPath(program) // sshd insists on a whole path; Start has checked
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + p.home, "TMPDIR=" + p.home, "PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// serve starts a server, and waits until it takes connections at address.
func (p *Peer) serve(ctx context.Context, network, address, program string, args ...string) error {
	log, err := os.Create(filepath.Join(p.home, fmt.Sprint(program, len(p.servers), ".log")))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := p.command(ctx, p.home, program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	p.servers = append(p.servers, cmd)
	starting, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for wait.For(starting, 20*time.Millisecond) {
		if conn, err := net.Dial(network, address); err == nil {
			return conn.Close()
		}
	}
	said, _ := os.ReadFile(log.Name())
	return fmt.Errorf("%s did not start: %s", program, said)
}

// Servers listen on one loopback address and their proxies on another, since
// croc tells its clients which ports to use. To croc, 127.0.0.1 means all addresses.
const serverHost, proxyHost = "127.0.0.3", "127.0.0.2"

var portsTaken atomic.Int32

// port returns a port for a server, which is free since the namespace is new.
func (p *Peer) port() (port string, err error) {
	port = strconv.Itoa(9000 + int(portsTaken.Add(1)))
	if p.shaped {
		_, err = p.Line.Proxy(proxyHost+":"+port, serverHost+":"+port)
	}
	return port, err
}

// host is where clients find the servers.
func (p *Peer) host() string {
	if p.shaped {
		return proxyHost
	}
	return serverHost
}
