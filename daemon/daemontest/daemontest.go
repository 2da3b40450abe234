// Package daemontest starts daemons for tests: in the test's own process, each
// in a scratch home, with the scripted agent running in-process too.
//
//	d := daemontest.Start(t)
//	conn := d.Dial()
//	chat, err := protocol.SessionNew.Call(ctx, conn, protocol.NewParams{Cwd: d.Project})
package daemontest

import (
	"context"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"baton/daemon"
	"baton/daemon/config"
	"baton/daemon/durable"
	"baton/daemon/internal/agent"
	"baton/daemon/jsonrpc"
	"baton/daemon/scripted"
	"baton/daemon/unixsock"
)

// Harness is the default harness: the scripted agent, of the family "claude".
const Harness = "scripted"

// Argv returns the command that runs the scripted agent in-process. A harness
// with any other command starts a real program.
func Argv() []string { return []string{"baton", "scripted-agent"} }

// A Daemon is a running daemon. The test's end stops it.
type Daemon struct {
	Socket   string
	Home     string // the daemon's
	UserHome string // the HOME of the daemon and its agents
	Project  string // an empty folder in UserHome
	// Options are used at each start.
	Options daemon.Options

	t    testing.TB
	stop func() error
}

// Start starts a daemon. Each function may change the options, or write another
// configuration with [Daemon.Configure], before it does.
func Start(t testing.TB, setup ...func(*Daemon)) *Daemon {
	t.Helper()
	root, err := os.MkdirTemp("", "baton") //nolint:usetesting // t.TempDir can be too long for a socket
	if err == nil {
		t.Cleanup(func() { _ = os.RemoveAll(root) })
		root, err = filepath.EvalSymlinks(root)
	}
	d := &Daemon{t: t, UserHome: root, Home: filepath.Join(root, ".baton"), Project: filepath.Join(root, "project")}
	d.check(err)
	d.check(os.Mkdir(d.Home, 0o700))
	d.check(os.Mkdir(d.Project, 0o700))
	d.Socket, err = unixsock.Path(d.Home, daemon.SocketName)
	d.check(err)
	d.Options = daemon.Options{
		Home: d.Home, Socket: d.Socket, Env: []string{"HOME=" + root, "PATH=/usr/bin:/bin"}, Version: "test", Launch: launch,
	}
	d.Configure(map[string]config.Harness{Harness: {Argv: Argv(), Family: "claude"}})
	for _, f := range setup {
		f(d)
	}
	t.Cleanup(d.Stop)
	d.Restart()
	return d
}

func launch(c agent.Command) (agent.Process, error) {
	if slices.Equal(c.Argv, Argv()) {
		return InProcess(scripted.Run)(c)
	}
	return agent.Exec(c)
}

// Configure replaces config.json. It takes effect at once.
func (d *Daemon) Configure(harnesses map[string]config.Harness) {
	d.t.Helper()
	data, err := json.Marshal(map[string]map[string]config.Harness{"harnesses": harnesses})
	d.check(err)
	d.check(durable.WriteFile(filepath.Join(d.Home, config.File), data))
}

// Stop stops the daemon, if it runs.
func (d *Daemon) Stop() {
	d.t.Helper()
	if stop := d.stop; stop != nil {
		d.stop = nil
		if err := stop(); err != nil {
			d.t.Errorf("stopping the daemon: %v", err)
		}
	}
}

// Restart stops the daemon if it runs, starts it, and waits until it listens.
func (d *Daemon) Restart() {
	d.t.Helper()
	d.Stop()
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func(options daemon.Options) { ended <- daemon.Run(ctx, options) }(d.Options)
	for {
		if conn, err := net.Dial("unix", d.Socket); err == nil {
			d.stop = func() error { cancel(); return <-ended }
			d.check(conn.Close())
			return
		}
		select {
		case err := <-ended:
			cancel()
			d.t.Fatalf("the daemon did not start: %v", err)
		case <-time.After(time.Millisecond):
		}
	}
}

// Dial returns a connection that ignores notifications. The test's end closes it.
func (d *Daemon) Dial() *jsonrpc.Conn {
	d.t.Helper()
	raw, err := net.Dial("unix", d.Socket)
	d.check(err)
	return Connect(d.t, raw, func(jsonrpc.Message) {})
}

// Connect speaks to any daemon over raw. The test's end closes the connection.
func Connect(t testing.TB, raw net.Conn, notified func(jsonrpc.Message)) *jsonrpc.Conn {
	conn := jsonrpc.NewConn(jsonrpc.Lines(raw), jsonrpc.Options{Notified: notified})
	t.Cleanup(func() {
		_ = conn.Close()
		<-conn.Done()
	})
	return conn
}

func (d *Daemon) check(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}
