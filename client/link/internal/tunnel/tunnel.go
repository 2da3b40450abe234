// Package tunnel owns the byte streams between two links. A relay carries them as
// segments, and TLS 1.3, pinned to the two machines' keys, keeps it out of them.
package tunnel

import (
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
)

const (
	// maxTunnels bounds the tunnels of one link, in both directions together.
	maxTunnels = 48
	// A tunnel has window segments under way, and all together sharedWindow more that are small,
	// as those of a streamed reply are. The sum stays below the calls that a relay lets one link have open.
	window, sharedWindow = 4, 16
	smallSegment         = 4 << 10
	maxSegment           = 192 << 10
	recordSize           = 17 << 10 // holds one TLS record
	// probeTime is how soon an idle tunnel finds that its other end has gone.
	probeTime = 5 * time.Second
)

var (
	errUnknown = errors.New("the tunnel has ended")
	errTooMany = fmt.Errorf("%d connections between machines are open, which is the limit: close some", maxTunnels)
)

// A Relay is the connection that carries a tunnel, which ends with it.
type Relay interface {
	protocol.Caller
	Context() context.Context
}

// A Switch holds a link's tunnels.
type Switch struct {
	// Key returns this machine's key.
	Key func() ed25519.PrivateKey
	// Services serve the tunnels that other machines open, each on a goroutine of its own.
	Services map[string]func(net.Conn)
	Log      *slog.Logger

	running sync.WaitGroup
	mu      sync.Mutex
	pipes   map[id]*pipe
	spares  map[destination]*spare
	shared  chan struct{} // the slots of sharedWindow
}

type id struct {
	peer   trust.Key
	tunnel uuid.UUID
}

// A pipe is a tunnel. The relay's segments are read from and written to outer.
type pipe struct {
	inner, outer net.Conn
	arriving     *move.Sequencer
	ctx          context.Context
	fail         context.CancelCauseFunc
	spare        bool // guarded by Switch.mu
}

// Wait returns once every tunnel has ended, and its service with it.
func (s *Switch) Wait() { s.running.Wait() }

// Len counts the tunnels that are open.
func (s *Switch) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.openLocked()
}

func (s *Switch) openLocked() (open int) {
	for _, p := range s.pipes {
		if !p.spare {
			open++
		}
	}
	return open
}

// Dial opens a tunnel to a service of peer.
func (s *Switch) Dial(ctx context.Context, relay Relay, peer trust.Key, service string) (net.Conn, error) {
	s.mu.Lock()
	p, err := s.dialLocked(relay, peer)
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}
	return s.secure(ctx, p, peer, service)
}

func (s *Switch) dialLocked(relay Relay, peer trust.Key) (*pipe, error) {
	return s.addLocked(relay, id{peer, uuid.New()}, true)
}

// secure makes the handshake of the end that dialled.
func (s *Switch) secure(ctx context.Context, p *pipe, peer trust.Key, service string) (net.Conn, error) {
	conn, err := handshake(ctx, tls.Client, p.inner, s.Key(), peer, []string{service})
	if cause := context.Cause(p.ctx); err != nil && protocol.Code(cause) != 0 {
		err = cause // what the relay or the peer said
	}
	return conn, err
}

func (s *Switch) addLocked(relay Relay, at id, dialling bool) (*pipe, error) {
	if s.openLocked() >= maxTunnels {
		return nil, errTooMany
	} else if s.pipes == nil {
		s.pipes, s.spares, s.shared = map[id]*pipe{}, map[destination]*spare{}, make(chan struct{}, sharedWindow)
	}
	p := &pipe{arriving: move.NewSequencer(0)}
	p.inner, p.outer = net.Pipe()
	p.ctx, p.fail = context.WithCancelCause(relay.Context())
	context.AfterFunc(p.ctx, func() { p.outer.Close() })
	s.pipes[at] = p
	s.running.Go(func() {
		p.send(relay, s.shared, relayproto.Segment{Peer: at.peer, Tunnel: at.tunnel, Open: dialling})
		p.fail(io.EOF)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.pipes, at)
	})
	return p, nil
}

// send forwards what is written to a tunnel. What piles up while the window is
// full goes as one segment, so a keystroke is not delayed and a history is not slow.
func (p *pipe) send(relay Relay, shared chan struct{}, next relayproto.Segment) {
	records := make(chan []byte, maxSegment/recordSize)
	var calls sync.WaitGroup
	defer calls.Wait()
	calls.Go(func() {
		defer close(records)
		for buffer := make([]byte, recordSize); ; {
			n, err := p.outer.Read(buffer)
			if err != nil {
				return
			}
			select {
			case records <- append([]byte(nil), buffer[:n]...):
			case <-p.ctx.Done():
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
		taken, borrowable, limit := slots, shared, maxSegment-recordSize
		if len(slots) < window || len(next.Data) == 0 || len(next.Data) > smallSegment {
			borrowable = nil
		}
		select {
		case slots <- struct{}{}:
		case borrowable <- struct{}{}:
			taken, limit = shared, smallSegment
		case <-p.ctx.Done():
			return
		}
		for len(records) > 0 && len(next.Data) <= limit {
			next.Data = append(next.Data, <-records...)
		}
		next.Close = !open
		segment := next
		calls.Go(func() {
			if _, err := relayproto.Forward.Call(p.ctx, relay, segment); err != nil {
				p.fail(err)
			}
			<-taken
		})
	}
}

// Deliver takes a segment that came by [relayproto.Deliver].
func (s *Switch) Deliver(ctx context.Context, relay Relay, segment relayproto.Segment) error {
	p, err := s.find(relay, segment)
	if err != nil {
		return err
	}
	return p.arriving.Do(ctx, segment.Index, func() error {
		defer context.AfterFunc(ctx, func() { p.fail(io.EOF) })()
		if len(segment.Data) > 0 {
			if _, err := p.outer.Write(segment.Data); err != nil {
				return errUnknown
			}
		}
		if segment.Close {
			p.fail(io.EOF)
		}
		return nil
	})
}

func (s *Switch) find(relay Relay, segment relayproto.Segment) (*pipe, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	at := id{segment.Peer, segment.Tunnel}
	if p := s.pipes[at]; p != nil {
		return p, nil
	} else if !segment.Open {
		return nil, errUnknown
	}
	p, err := s.addLocked(relay, at, false)
	if err == nil {
		s.running.Go(func() { s.serve(p, at.peer) })
	}
	return p, err
}

// serve runs the service that a peer asks for, once the handshake has proved who it is.
func (s *Switch) serve(p *pipe, peer trust.Key) {
	defer p.inner.Close()
	var offered []string
	for name := range s.Services {
		offered = append(offered, name, spareMark+name)
	}
	secured, err := handshake(p.ctx, tls.Server, p.inner, s.Key(), peer, offered)
	if err != nil {
		s.Log.Warn("a connection from another machine failed", "key", peer, "error", err)
		return
	}
	conn := net.Conn(secured)
	name, spare := strings.CutPrefix(secured.ConnectionState().NegotiatedProtocol, spareMark)
	if spare {
		conn = s.awaitUse(p, conn)
	}
	if service := s.Services[name]; service != nil && conn != nil {
		service(conn)
	}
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
