// Package shaper owns a TCP proxy that makes loopback behave like a slower,
// longer line. It charges delay, rate and the handshake. It has no loss, slow
// start or packet headers, so short transfers take longer on a real line.
package shaper

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// A Shape describes a line. The zero Shape costs nothing.
type Shape struct {
	RoundTrip     time.Duration
	BitsPerSecond int64 // in each direction; 0 is no limit
}

// Leg is the line from either end to a relay halfway between them.
func (s Shape) Leg() Shape { return Shape{s.RoundTrip / 2, s.BitsPerSecond} }

const (
	segment = 16 << 10
	// queueTime is how much a line buffers before it holds the sender back.
	queueTime = 20 * time.Millisecond
	// inFlight is enough segments for the delay of any line that is measured.
	inFlight = 1024
)

// A Line carries any number of connections, which share its rate.
type Line struct {
	shape    atomic.Pointer[Shape]
	up, down direction

	mu      sync.Mutex
	open    map[io.Closer]bool // nil once closed
	running sync.WaitGroup
}

type direction struct {
	mu    sync.Mutex
	free  time.Time // when all that it has taken will have left
	bytes int64
}

// New returns a line with no proxy on it yet.
func New(s Shape) *Line {
	l := &Line{open: map[io.Closer]bool{}}
	l.Reshape(s)
	return l
}

// Reshape changes the line under its connections.
func (l *Line) Reshape(s Shape) { l.shape.Store(&s) }

// Sent is how many bytes the line has taken from the side that dials.
func (l *Line) Sent() int64 {
	l.up.mu.Lock()
	defer l.up.mu.Unlock()
	return l.up.bytes
}

// Proxy listens at address, and returns where it passes connections on to target.
func (l *Line) Proxy(address, target string) (string, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return "", err
	}
	l.own(listener, func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			l.own(near, func() { l.connect(near.(*net.TCPConn), target) })
		}
	})
	return listener.Addr().String(), nil
}

// own runs use, and closes c when use returns or the line is closed.
func (l *Line) own(c io.Closer, use func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open == nil {
		c.Close()
		return
	}
	l.open[c] = true
	l.running.Go(func() {
		use()
		c.Close()
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.open, c)
	})
}

func (l *Line) connect(near *net.TCPConn, target string) {
	// The dialler may speak after one round trip, and the server hears of it half of one later.
	roundTrip := l.shape.Load().RoundTrip
	time.Sleep(roundTrip)
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer far.Close()
	var both sync.WaitGroup
	both.Go(func() { l.carry(&l.up, far.(*net.TCPConn), near) })
	time.Sleep(roundTrip / 2)
	l.carry(&l.down, near, far.(*net.TCPConn))
	both.Wait()
}

type packet struct {
	data []byte
	due  time.Time
}

func (l *Line) carry(d *direction, to, from *net.TCPConn) {
	packets := make(chan packet, inFlight)
	go func() {
		defer close(packets)
		buffer := make([]byte, segment)
		for {
			n, err := from.Read(buffer)
			shape := l.shape.Load()
			left := d.take(n, shape.BitsPerSecond)
			packets <- packet{bytes.Clone(buffer[:n]), left.Add(shape.RoundTrip / 2)}
			if err != nil {
				return
			}
			time.Sleep(time.Until(left) - queueTime)
		}
	}()
	for p := range packets {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			from.Close()
		}
	}
	_ = to.CloseWrite() // it may be closed already
}

// take queues n bytes, and returns when the last of them leaves.
func (d *direction) take(n int, bitsPerSecond int64) time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	if now := time.Now(); d.free.Before(now) {
		d.free = now
	}
	d.bytes += int64(n)
	if bitsPerSecond > 0 {
		d.free = d.free.Add(time.Duration(n) * 8 * time.Second / time.Duration(bitsPerSecond))
	}
	return d.free
}

// Cut breaks every connection, and goes on listening.
func (l *Line) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.open {
		if conn, ok := c.(net.Conn); ok {
			conn.Close()
		}
	}
}

// Close stops listening, and waits for the servers to hang up on what it has cut.
func (l *Line) Close() {
	l.mu.Lock()
	for c := range l.open {
		c.Close()
	}
	l.open = nil
	l.mu.Unlock()
	l.running.Wait()
}
