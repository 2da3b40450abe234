package link_test

import (
	"context"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"baton/client"
	"baton/client/link"
	"baton/client/link/linktest"
	"baton/client/relayproto"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// A crowdedListener is out of file descriptors a few times, and then accepts what it is sent.
type crowdedListener struct {
	net.Listener
	failures int
	conns    chan net.Conn
	closed   <-chan struct{}
}

func (l *crowdedListener) Accept() (net.Conn, error) {
	if l.failures--; l.failures >= 0 {
		return nil, syscall.EMFILE
	}
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (*crowdedListener) Close() error { return nil }

func TestLinkOutlastsAFailedAccept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		listener := &crowdedListener{failures: 3, conns: make(chan net.Conn), closed: t.Context().Done()}
		ended := make(chan error, 1)
		go func() {
			ended <- link.Run(t.Context(), link.Options{
				Home: client.Home{Dir: t.TempDir()}, Log: slog.New(slog.DiscardHandler), Listener: listener,
				Daemon: func(context.Context) (*client.Client, error) { return nil, client.ErrUnavailable },
			})
		}()
		ours, theirs := net.Pipe()
		select {
		case listener.conns <- theirs:
		case err := <-ended:
			t.Fatalf("the link ended: %v", err)
		}
		c := link.NewClient(ours)
		defer c.Close()
		if _, err := c.Status(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestLinkRedialsOnWaking(t *testing.T) {
	linktest.Run(t, 1, nil, func(t *testing.T, w *linktest.World) {
		var logins atomic.Int32
		w.Relay.Tap(func(f jsonrpc.Frame) {
			if strings.Contains(string(f.Text), strconv.Quote(string(relayproto.Login))) {
				logins.Add(1)
			}
		})
		w.A.Woke.Ring()
		time.Sleep(time.Second / 4)
		if status, err := w.A.Link().Status(t.Context()); logins.Load() != 1 || !status.Connected {
			t.Errorf("after %d logins, the link is %+v, %v", logins.Load(), status, err)
		}
	})
}

func TestOnlyTheMoverCallsTransferMethods(t *testing.T) {
	own, _ := filepath.Glob("*.go")
	internal, _ := filepath.Glob("internal/*/*.go")
	callers := map[string]bool{}
	for _, file := range append(own, internal...) {
		if source, err := os.ReadFile(file); err != nil {
			t.Fatal(err)
		} else if regexp.MustCompile(`protocol\.Transfer[A-Z]`).Match(source) {
			callers[filepath.Dir(file)] = true
		}
	}
	if len(callers) != 1 || !callers["internal/mover"] {
		t.Errorf("the callers are %v", callers)
	}
}

func TestLinkRefusesADaemonThatDoesNotGuardWhatArrives(t *testing.T) {
	released := func(ctx context.Context) (*client.Client, error) {
		mux := jsonrpc.Mux{}
		jsonrpc.Serve(mux, protocol.Initialize, func(context.Context, protocol.InitializeParams) (r protocol.InitializeResult, _ error) {
			r.Meta.Acpmux = protocol.DaemonMeta{Version: "v0.1.0", Features: []string{protocol.FeatureTransfer, protocol.FeatureLink}}
			return r, nil
		})
		ours, theirs := net.Pipe()
		jsonrpc.NewConn(jsonrpc.Lines(theirs), jsonrpc.Options{Handle: mux.Handle})
		return client.New(ctx, ours, client.Options{})
	}
	home, err := client.HomeAt(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("unix", home.Link.Socket)
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		_ = link.Run(t.Context(), link.Options{Home: home, Log: slog.New(slog.DiscardHandler), Listener: listener, Daemon: released})
	})
	socket, err := home.Link.Dial(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	c := link.NewClient(socket)
	defer c.Close()
	if _, err := c.Order(t.Context(), link.OrderParams{}); err == nil || !strings.Contains(err.Error(), "v0.1.0") ||
		!strings.Contains(err.Error(), "baton stop") {
		t.Errorf("an order: %v", err)
	}
}
