package relay

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"baton/client/trust"
	"baton/client/wire"
	"baton/daemon/protocol"
	"baton/relay/store"
)

// A session is one connection of a link.
type session struct {
	relay     *Relay
	conn      *protocol.Conn
	challenge string
	host      string // that the request named
	admitted  func() // gives the handshake slot back

	loggingIn sync.Mutex
	loggedIn  atomic.Bool
	// Set before loggedIn.
	store.Address
	machine trust.Machine
	since   time.Time
	detach  func()

	mu      sync.Mutex
	drivers map[uuid.UUID]*driver
	driving sync.WaitGroup
	ended   bool
}

// maxRequests bounds a link's calls to the relay. Only those of its tunnels wait for long.
const maxRequests = 256

func (r *Relay) acceptLink(w http.ResponseWriter, request *http.Request) {
	if wire.CheckVersion(w, request) != nil {
		return
	}
	disconnected := r.gate.connections.take()
	if disconnected == nil {
		r.turnAway(w, refusedConnections, 30, "the relay has %d connections, which is its limit", r.options.Limits.Connections)
		return
	}
	admitted := r.gate.handshakes.take()
	if admitted == nil {
		disconnected()
		r.turnAwayHandshake(w)
		return
	}
	release := func() { admitted(); disconnected() }
	transport, challenge, err := wire.Accept(w, request)
	if err != nil {
		release()
		return
	}

	s := &session{relay: r, challenge: challenge, host: request.Host, admitted: admitted}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.draining.Load() {
		transport.Close()
		release()
		return
	}
	s.conn = protocol.NewConn(transport, protocol.Options{Handle: s.handle, MaxRequests: maxRequests})
	r.sessions[s] = struct{}{}
	// The handler returns, which frees net/http's buffers for as long as the machine idles.
	r.running.Go(func() {
		defer release()
		s.keepAlive()
		s.end()
	})
}

func (r *Relay) turnAwayHandshake(w http.ResponseWriter) {
	r.turnAway(w, refusedHandshakes, 2, "%d machines are connecting at once, which is the relay's limit", r.options.Limits.Handshakes)
}

// keepAlive pings until the connection ends. The answers are what keep it open.
func (s *session) keepAlive() {
	for wait := handshakeTime; ; wait = wire.PingInterval {
		select {
		case <-s.conn.Done():
			return
		case <-time.After(wait):
		}
		if !s.loggedIn.Load() {
			s.conn.Close()
			continue
		}
		ctx, cancel := context.WithTimeout(s.conn.Context(), wire.PingInterval/4)
		_, _ = wire.Ping.Call(ctx, s.conn, protocol.Empty{}) // a late answer counts too
		cancel()
	}
}

func (s *session) end() {
	if s.loggedIn.Load() {
		s.detach()
		s.relay.metrics.connected(s.machine.Role, -1)
		s.relay.log.Debug("machine left", "account", s.Account, "machine", s.machine.Name)
	}
	s.mu.Lock()
	s.ended = true
	s.mu.Unlock()
	s.driving.Wait()

	s.relay.mu.Lock()
	defer s.relay.mu.Unlock()
	delete(s.relay.sessions, s)
	if s.relay.machines[s.Address] == s {
		delete(s.relay.machines, s.Address)
	}
}

// handle builds its table per call, since a table per session would be kept for
// every idle machine.
func (s *session) handle(ctx context.Context, r *protocol.Request) (any, error) {
	mux := protocol.Mux{}
	wire.Login.Serve(mux, s.login)
	if s.loggedIn.Load() {
		wire.SyncRoster.Serve(mux, s.syncRoster)
		wire.Invite.Serve(mux, s.invite)
		wire.Online.Serve(mux, s.online)
		wire.Drive.Serve(mux, s.takeOrder)
		wire.Forward.Serve(mux, s.forward)
	}
	return mux.Handle(ctx, r)
}

// peer is the address of another machine of the account.
func (s *session) peer(machine trust.Key) store.Address {
	return store.Address{Account: s.Account, Machine: machine}
}

// dismiss tells the link why it should not dial again, and hangs up.
func (s *session) dismiss(why string) {
	ctx, cancel := context.WithTimeout(s.conn.Context(), 2*time.Second)
	defer cancel()
	_, _ = wire.Dismiss.Call(ctx, s.conn, wire.Dismissal{Why: why}) // it may be long gone
	s.conn.Close()
}
