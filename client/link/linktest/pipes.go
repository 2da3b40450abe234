package linktest

import (
	"bytes"
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"baton/daemon/jsonrpc"
	"baton/daemon/wait"
)

// inFlight is how many messages a connection holds.
const inFlight = 64

// A listener brings a link its commands.
type listener struct {
	conns  chan net.Conn
	closed <-chan struct{}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error   { return nil }
func (l *listener) Addr() net.Addr { return &net.UnixAddr{} }

// A slowConn is a link's connection to its daemon. As on a socket, what the link
// wrote before it died still arrives. Requests may overtake each other, as the
// goroutines that serve them may.
type slowConn struct {
	conn    net.Conn
	m       *Machine
	lagging atomic.Bool
	written chan []byte
	open    context.Context
	shut    context.CancelFunc
	replies *io.PipeReader
}

func newSlowConn(m *Machine, conn net.Conn) *slowConn {
	replies, toLink := io.Pipe()
	c := &slowConn{conn: conn, m: m, written: make(chan []byte, inFlight), replies: replies}
	c.open, c.shut = context.WithCancel(context.Background())
	m.w.Go(func(ctx context.Context) {
		var requests sync.WaitGroup
		for c.open.Err() == nil || len(c.written) > 0 {
			select {
			case lines := <-c.written:
				for request := range bytes.Lines(lines) {
					requests.Go(func() {
						c.lag(ctx)
						_, _ = conn.Write(request) // a dead daemon shows on reading
					})
				}
			case <-c.open.Done():
			}
		}
		requests.Wait()
		conn.Close()
	})
	m.w.Go(func(ctx context.Context) {
		defer toLink.Close()
		buffer := make([]byte, 8<<10)
		for {
			n, err := conn.Read(buffer)
			if err != nil {
				return
			}
			c.lag(ctx)
			_, _ = toLink.Write(buffer[:n]) // a dead link reads nothing
		}
	})
	return c
}

func (c *slowConn) lag(ctx context.Context) {
	if c.lagging.Load() {
		wait.For(ctx, c.m.w.faults.Lag(c.m))
	}
}

func (c *slowConn) Read(b []byte) (int, error) { return c.replies.Read(b) }

func (c *slowConn) Write(b []byte) (int, error) {
	if c.open.Err() != nil {
		return 0, net.ErrClosed
	}
	c.written <- bytes.Clone(b)
	return len(b), nil
}

func (c *slowConn) Close() error {
	c.shut()
	return c.replies.Close()
}

// A socket is one end of a link's connection to the relay.
type socket struct {
	in, out chan jsonrpc.Frame
	closed  chan struct{}
	close   func()
	tap     *atomic.Pointer[func(jsonrpc.Frame)]
}

func socketPair(tap *atomic.Pointer[func(jsonrpc.Frame)]) (a, b *socket) {
	up, down, closed := make(chan jsonrpc.Frame, inFlight), make(chan jsonrpc.Frame, inFlight), make(chan struct{})
	shut := sync.OnceFunc(func() { close(closed) })
	return &socket{up, down, closed, shut, tap}, &socket{down, up, closed, shut, tap}
}

func (s *socket) ended() bool {
	select {
	case <-s.closed:
		return true
	default:
		return false
	}
}

func (s *socket) Read() (jsonrpc.Frame, error) {
	select {
	case f := <-s.in:
		if !s.ended() {
			return f, nil
		}
	case <-s.closed:
	}
	return jsonrpc.Frame{}, io.EOF
}

func (s *socket) Write(frames []jsonrpc.Frame) error {
	for _, f := range frames {
		if see := s.tap.Load(); see != nil {
			(*see)(f)
		}
		select {
		case s.out <- jsonrpc.Frame{Text: f.Text, Page: bytes.Clone(f.Page)}:
		case <-s.closed:
			return net.ErrClosed
		}
	}
	return nil
}

func (s *socket) Close() error {
	s.close()
	return nil
}
