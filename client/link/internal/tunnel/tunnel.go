// Package tunnel owns the byte streams between two links. A relay carries them as
// segments, and TLS 1.3, pinned to the two machines' keys, keeps it out of them.
package tunnel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
)

const (
	// maxTunnels bounds the tunnels of one link, in both directions together.
	maxTunnels = 48
	// window × maxTunnels stays below the calls that a relay lets one link have open.
	window     = 4
	maxSegment = 192 << 10
	recordSize = 17 << 10 // holds one TLS record
	// probeTime is how soon an idle tunnel finds that its other end has gone.
	probeTime = 5 * time.Second
)

var (
	errUnknown = errors.New("the tunnel has ended")
	errTooMany = fmt.Errorf("%d connections between machines are open, which is the limit: close some", maxTunnels)
)

// A Switch holds the tunnels that run over one connection to a relay, and ends with it.
type Switch struct {
	relay  protocol.Caller
	accept func(peer trust.Key, raw net.Conn)

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	pipes map[id]*pipe
}

type id struct {
	peer   trust.Key
	tunnel uuid.UUID
}

// A pipe is the relay's side of a tunnel.
type pipe struct {
	net.Conn
	arriving *move.Sequencer
	fail     context.CancelCauseFunc
}

// NewSwitch returns a switch that calls accept, on a goroutine of its own, for
// each tunnel that another machine opens. Nothing about the peer is proved yet.
func NewSwitch(relay protocol.Caller, accept func(peer trust.Key, raw net.Conn)) *Switch {
	s := &Switch{relay: relay, accept: accept, pipes: map[id]*pipe{}}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s
}

// Close ends every tunnel, and waits for the calls of accept.
func (s *Switch) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.running.Wait()
}

// Open opens a tunnel. If the peer cannot be reached, reads and writes say so.
func (s *Switch) Open(peer trust.Key) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.addLocked(id{peer, uuid.New()}, true)
}

func (s *Switch) addLocked(at id, dialling bool) (net.Conn, error) {
	if s.ctx.Err() != nil {
		return nil, protocol.ErrClosed
	}
	if len(s.pipes) >= maxTunnels {
		return nil, errTooMany
	}
	ours, theirs := net.Pipe()
	ctx, fail := context.WithCancelCause(s.ctx)
	s.pipes[at] = &pipe{Conn: ours, arriving: move.NewSequencer(0), fail: fail}
	context.AfterFunc(ctx, func() { ours.Close() })
	s.running.Go(func() {
		s.send(ctx, ours, relayproto.Segment{Peer: at.peer, Tunnel: at.tunnel, Open: dialling}, fail)
		fail(io.EOF)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.pipes, at)
	})
	return explained{theirs, ctx}, nil
}

// explained is a tunnel whose errors say why it ended.
type explained struct {
	net.Conn
	ctx context.Context
}

func (e explained) Read(p []byte) (int, error) {
	n, err := e.Conn.Read(p)
	return n, e.explain(err)
}

func (e explained) Write(p []byte) (int, error) {
	n, err := e.Conn.Write(p)
	return n, e.explain(err)
}

func (e explained) explain(err error) error {
	if cause := context.Cause(e.ctx); err != nil && protocol.Code(cause) != 0 {
		return cause
	}
	return err
}

// send forwards what is written to a tunnel. What piles up while the window is
// full goes as one segment, so a keystroke is not delayed and a history is not slow.
func (s *Switch) send(ctx context.Context, from io.Reader, next relayproto.Segment, fail context.CancelCauseFunc) {
	records := make(chan []byte, maxSegment/recordSize)
	var calls errgroup.Group
	defer calls.Wait() //nolint:errcheck // they report through fail
	calls.Go(func() error {
		defer close(records)
		for buffer := make([]byte, recordSize); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return nil
			}
			select {
			case records <- append([]byte(nil), buffer[:n]...):
			case <-ctx.Done():
			}
		}
	})
	for slots := make(chan struct{}, window); !next.Close; next.Index, next.Open = next.Index+1, false {
		var open bool
		select {
		case next.Data, open = <-records:
		case <-time.After(probeTime):
			next.Data, open = nil, true
		}
		select {
		case slots <- struct{}{}:
		case <-ctx.Done():
			return
		}
		for len(records) > 0 && len(next.Data) <= maxSegment-recordSize {
			next.Data = append(next.Data, <-records...)
		}
		next.Close = !open
		segment := next
		calls.Go(func() error {
			if _, err := relayproto.Forward.Call(ctx, s.relay, segment); err != nil {
				fail(err)
			}
			<-slots
			return nil
		})
	}
}

// Deliver serves [relayproto.Deliver].
func (s *Switch) Deliver(ctx context.Context, segment relayproto.Segment) (none protocol.Empty, err error) {
	p, err := s.find(segment)
	if err != nil {
		return none, err
	}
	return none, p.arriving.Do(ctx, segment.Index, func() error {
		defer context.AfterFunc(ctx, func() { p.fail(io.EOF) })()
		if len(segment.Data) > 0 {
			if _, err := p.Write(segment.Data); err != nil {
				return errUnknown
			}
		}
		if segment.Close {
			p.fail(io.EOF)
		}
		return nil
	})
}

func (s *Switch) find(segment relayproto.Segment) (*pipe, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := id{segment.Peer, segment.Tunnel}
	if s.pipes[at] == nil && segment.Open {
		raw, err := s.addLocked(at, false)
		if err != nil {
			return nil, err
		}
		s.running.Go(func() {
			defer raw.Close()
			s.accept(at.peer, raw)
		})
	}
	if s.pipes[at] == nil {
		return nil, errUnknown
	}
	return s.pipes[at], nil
}

// Splice copies between two streams until either ends, and closes both.
func Splice(a, b io.ReadWriteCloser) {
	var copying sync.WaitGroup
	for _, way := range [][2]io.ReadWriteCloser{{a, b}, {b, a}} {
		copying.Go(func() {
			_, _ = io.Copy(way[0], way[1]) // each end sees the other's failure as a hang-up
			a.Close()
			b.Close()
		})
	}
	copying.Wait()
}
