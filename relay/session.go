package relay

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/relay/store"
)

const (
	// probeTime is how long a connection that is in doubt has to show that it lives.
	probeTime = 10 * time.Second
	// dismissTime is how long a link has to hear why its connection ends.
	dismissTime = 2 * time.Second
)

// A session is one connection of a link. It has no goroutine of its own, since
// most machines are idle most of the time.
type session struct {
	relay     *Relay
	conn      *jsonrpc.Conn
	challenge string
	host      string    // that the request named
	since     time.Time // by the wall clock, to compare with other nodes
	admitted  func()    // gives the handshake's place back

	// ctx ends when the machine stops counting as connected here.
	ctx    context.Context
	cancel context.CancelFunc
	ended  chan struct{}

	tried, loggedIn atomic.Bool
	// Set before loggedIn.
	store.Address
	machine trust.Machine
	account *account
	detach  func()

	calls     callCounts
	rosterLen atomic.Int64 // that the link has been given
	reviews   atomic.Int64 // asked for and not done
	heard     atomic.Int64 // messages
	probing   atomic.Bool

	mu      sync.Mutex
	timer   *time.Timer
	drivers map[uuid.UUID]*driver
	driving sync.WaitGroup
}

func (r *Relay) acceptLink(w http.ResponseWriter, request *http.Request) {
	if relayproto.CheckVersion(w, request) != nil {
		return
	}
	if r.draining.Load() {
		http.Error(w, drainingText, http.StatusServiceUnavailable)
		return
	}
	disconnected, over := r.gate.connect()
	if over != nil {
		r.turnAway(w, over)
		return
	}
	admitted, over := r.gate.handshake(r.gate.client(request))
	if over != nil {
		disconnected()
		r.turnAway(w, over)
		return
	}
	release := func() { admitted(); disconnected() }
	transport, challenge, err := relayproto.Accept(w, request)
	if err != nil {
		release()
		return
	}
	// The handler returns, which frees net/http's buffers for as long as the machine idles.
	s := &session{relay: r, challenge: challenge, host: request.Host, since: time.Now().Round(0), admitted: admitted}
	if !s.start(transport, release) {
		transport.Close()
		release()
	}
}

// start serves the connection, unless the relay is shutting down.
func (s *session) start(transport jsonrpc.Transport, release func()) bool {
	r := s.relay
	s.mu.Lock()
	defer s.mu.Unlock()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.draining.Load() {
		return false
	}
	s.calls.turns, s.calls.copies, s.ended = make(chan struct{}, maxTurns), make(chan struct{}, maxTurns), make(chan struct{})
	s.conn = jsonrpc.NewConn(transport, jsonrpc.Options{
		Handle: s.handle, MaxRequests: r.options.Limits.Calls,
		Received: func(jsonrpc.Message) { s.heard.Add(1) },
		Junk:     func([]byte) { transport.Close() },
	})
	s.ctx, s.cancel = context.WithCancel(s.conn.Context())
	s.timer = time.AfterFunc(handshakeTime, s.keepAlive)
	r.sessions[s] = struct{}{}
	context.AfterFunc(s.conn.Context(), func() {
		defer close(s.ended)
		defer release()
		s.end()
	})
	return true
}

// keepAlive pings. The answers are what keep the connection open.
func (s *session) keepAlive() {
	if !s.loggedIn.Load() {
		s.conn.Close()
		return
	}
	s.mu.Lock()
	if s.ctx.Err() == nil {
		s.timer.Reset(relayproto.PingInterval)
	}
	s.mu.Unlock()
	s.ping(relayproto.PingInterval / 4) // a late answer counts too
}

// ping reports whether anything arrived. The answer itself may be behind many pages.
func (s *session) ping(wait time.Duration) (heard bool) {
	ctx, cancel := context.WithTimeout(s.ctx, wait)
	defer cancel()
	before := s.heard.Load()
	_, _ = relayproto.Ping.Call(ctx, s.conn, protocol.Empty{}) // the count tells
	return s.heard.Load() != before
}

// probe ends a connection that is dead. That of a laptop whose lid was just
// closed would otherwise look alive for most of a minute.
func (s *session) probe() (alive bool) {
	alive = s.ping(probeTime)
	if !alive && s.ctx.Err() == nil {
		s.conn.Close()
	}
	return alive
}

// leave makes the machine offline here, whether or not its connection lasts.
func (s *session) leave() {
	s.cancel()
	r := s.relay
	r.mu.Lock()
	defer r.mu.Unlock()
	if s.loggedIn.Swap(false) {
		s.detach()
		s.account.remove(s)
		r.metrics.connected(s.machine.Role, -1)
		r.log.Debug("machine left", "account", s.Account, "machine", s.machine.Name)
	}
}

// dismiss tells the link why it should not dial again, and hangs up.
func (s *session) dismiss(why string) {
	s.farewell(func(ctx context.Context) error {
		_, err := relayproto.Dismiss.Call(ctx, s.conn, relayproto.Dismissal{Why: why})
		return err
	})
}

// farewell takes the machine's rights at once, and hangs up after a last word.
func (s *session) farewell(say func(context.Context) error) {
	s.leave()
	ctx, cancel := context.WithTimeout(s.conn.Context(), dismissTime)
	defer cancel()
	_ = say(ctx) // the link may be long gone
	s.conn.Close()
}

func (s *session) end() {
	s.leave()
	s.mu.Lock() // no driver starts from here on
	s.timer.Stop()
	s.mu.Unlock()
	<-s.conn.Done()
	s.driving.Wait()

	s.relay.mu.Lock()
	defer s.relay.mu.Unlock()
	delete(s.relay.sessions, s)
}

// spawn runs f beside the caller, unless the machine has left. The session's end waits for it.
func (s *session) spawn(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil {
		s.driving.Go(f)
	}
}

// peer is the address of another machine of the account.
func (s *session) peer(machine trust.Key) store.Address {
	return store.Address{Account: s.Account, Machine: machine}
}
