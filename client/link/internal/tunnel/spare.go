package tunnel

import (
	"bufio"
	"context"
	"net"
	"sync"
	"time"

	"baton/client/trust"
)

// A spare is a tunnel that is secured ahead of its one use. Until its first byte no service
// runs for it and it does not count as open, so it neither keeps a machine up nor watches a chat.
const (
	// spareMark precedes the name of the service in a spare's handshake.
	spareMark = "spare/"
	spareTime = 5 * time.Minute
	maxSpares = 12
)

type destination struct {
	peer    trust.Key
	service string
}

type spare struct {
	pipe   *pipe
	expiry *time.Timer
	conn   net.Conn // nil until it is secured; guarded by Switch.mu
}

// Redial is [Switch.Dial] for a service that will be wanted again: it takes the spare that the
// last call left, and leaves another. A spare's far end may have just gone, which shows as a
// hang-up before its first byte. So the caller must open with something that it can repeat.
func (s *Switch) Redial(ctx context.Context, relay Relay, peer trust.Key, service string) (conn net.Conn, err error) {
	to := destination{peer, service}
	if conn = s.takeSpare(to); conn == nil {
		conn, err = s.Dial(ctx, relay, peer, service)
	}
	if err == nil {
		s.leaveSpare(relay, to)
	}
	return conn, err
}

func (s *Switch) takeSpare(to destination) net.Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := s.spares[to]
	if kept == nil || kept.conn == nil || kept.pipe.ctx.Err() != nil || !kept.expiry.Stop() {
		return nil
	}
	delete(s.spares, to)
	kept.pipe.spare = false
	// A machine that has fallen asleep does not hang up.
	silence := time.AfterFunc(handshakeTime, func() { kept.pipe.fail(context.DeadlineExceeded) })
	return heard{kept.conn, sync.OnceFunc(func() { silence.Stop() })}
}

func (s *Switch) leaveSpare(relay Relay, to destination) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spares[to] != nil || !s.roomForSpareLocked() {
		return
	}
	p, err := s.dialLocked(relay, to.peer)
	if err != nil {
		return // the next use dials for itself
	}
	kept := &spare{pipe: p, expiry: time.AfterFunc(spareTime, func() { p.inner.Close() })}
	p.spare, s.spares[to] = true, kept
	s.running.Go(func() {
		if conn, err := s.secure(p.ctx, p, to.peer, spareMark+to.service); err == nil {
			s.mu.Lock()
			kept.conn = conn
			s.mu.Unlock()
		}
		<-p.ctx.Done()
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.spares[to] == kept {
			kept.expiry.Stop()
			delete(s.spares, to)
		}
	})
}

// awaitUse returns the far end of a spare once its first byte has come, or nil if none does.
func (s *Switch) awaitUse(p *pipe, conn net.Conn) net.Conn {
	s.mu.Lock()
	p.spare = s.roomForSpareLocked() // any more count as open, so that no peer can pile them up
	s.mu.Unlock()
	reader := bufio.NewReader(conn)
	if _, err := reader.Peek(1); err != nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p.spare = false
	return peeked{conn, reader}
}

func (s *Switch) roomForSpareLocked() bool { return len(s.pipes)-s.openLocked() < maxSpares }

// heard calls first when a read returns.
type heard struct {
	net.Conn
	first func()
}

func (h heard) Read(b []byte) (int, error) {
	defer h.first()
	return h.Conn.Read(b)
}

type peeked struct {
	net.Conn
	reader *bufio.Reader
}

func (p peeked) Read(b []byte) (int, error) { return p.reader.Read(b) }
