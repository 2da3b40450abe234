package relaytest

import (
	"math"
	"net"
	"sync"
)

// A Proxy passes TCP connections on loopback to its backends in turn. It can
// count, stall and cut them.
type Proxy struct {
	// Up is towards the backends, and Down is back.
	Up, Down Flow

	listener net.Listener
	backends func() []string
	running  sync.WaitGroup

	mu    sync.Mutex
	next  int
	pairs map[*pair]bool
}

type pair struct {
	client, backend net.Conn
	cut             chan struct{}
	once            sync.Once
}

func (p *pair) close() {
	p.once.Do(func() {
		close(p.cut)
		p.client.Close()
		p.backend.Close()
	})
}

// NewProxy starts a proxy, which asks for the backends at each connection.
func NewProxy(backends func() []string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, backends: backends, pairs: map[*pair]bool{}}
	p.Up.Resume()
	p.Down.Resume()
	p.running.Go(func() {
		defer p.Cut()
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			p.connect(client)
		}
	})
	return p, nil
}

// Address is where the proxy listens.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// URL is its address as a relay's URL.
func (p *Proxy) URL() string { return "http://" + p.Address() }

func (p *Proxy) connect(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	backends := p.backends()
	for range backends {
		p.next++
		if backend, err := net.Dial("tcp", backends[p.next%len(backends)]); err == nil {
			c := &pair{client: client, backend: backend, cut: make(chan struct{})}
			p.pairs[c] = true
			p.running.Go(func() { p.Up.carry(c, client, backend) })
			p.running.Go(func() { p.Down.carry(c, backend, client) })
			return
		}
	}
	client.Close()
}

// Cut ends every connection, and ends any stall. New connections are taken.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for c := range p.pairs {
		c.close()
	}
	clear(p.pairs)
	p.Up.Resume()
	p.Down.Resume()
}

// Close ends the proxy.
func (p *Proxy) Close() {
	p.listener.Close()
	p.running.Wait()
}

// A Flow is one direction of all of a proxy's connections.
type Flow struct {
	mu      sync.Mutex
	bytes   int64
	limit   int64
	stalled chan struct{}
	resumed chan struct{}
}

// Bytes is how much has been passed on.
func (f *Flow) Bytes() int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.bytes
}

// StallAfter stops reading once about n more bytes have passed, and then closes the channel.
func (f *Flow) StallAfter(n int64) <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.limit, f.stalled = f.bytes+n, make(chan struct{})
	return f.stalled
}

// Resume ends a stall.
func (f *Flow) Resume() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.resumed != nil {
		close(f.resumed)
	}
	f.limit, f.resumed = math.MaxInt64, make(chan struct{})
}

// admit counts n bytes, or returns what to wait for.
func (f *Flow) admit(n int) (resumed <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.bytes < f.limit {
		f.bytes += int64(n)
		return nil
	}
	if f.stalled != nil {
		close(f.stalled)
		f.stalled = nil
	}
	return f.resumed
}

func (f *Flow) carry(c *pair, from, to net.Conn) {
	defer c.close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		for resumed := f.admit(n); resumed != nil; resumed = f.admit(n) {
			select {
			case <-resumed:
			case <-c.cut:
				return
			}
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
