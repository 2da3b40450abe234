package relay

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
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
	node         *node
	registry     *registry
	conn         *jsonrpc.Conn
	challenge    string
	host         string    // that the request named
	since        time.Time // by the wall clock, to compare with other nodes
	endHandshake func()    // gives its place back to the gate

	// ctx ends when the machine stops counting as connected here.
	ctx    context.Context
	cancel context.CancelFunc

	triedLogin, loggedIn atomic.Bool
	// Set before loggedIn.
	member *member
	detach func()

	callSlots, copySlots *semaphore.Weighted
	unread               atomic.Int32 // refusals that the link has not read
	heard                atomic.Int64 // messages
	probing              atomic.Bool

	reviewing sync.Mutex
	rosterTip trust.Hash // of the roster that the link has been given

	mu    sync.Mutex // held until start has set conn and ctx
	timer *time.Timer
	tasks sync.WaitGroup
}

// start serves the connection until it ends or closing does, and then calls release.
func (s *session) start(closing context.Context, transport jsonrpc.Transport, release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.callSlots, s.copySlots = semaphore.NewWeighted(maxServed), semaphore.NewWeighted(maxServed)
	s.conn = jsonrpc.NewConn(transport, jsonrpc.Options{
		Handle: s.handle, MaxRequests: s.node.options.Limits.Calls,
		Received: func(jsonrpc.Message) { s.heard.Add(1) },
		Junk:     func([]byte) { transport.Close() },
	})
	s.ctx, s.cancel = context.WithCancel(s.conn.Context())
	s.timer = time.AfterFunc(handshakeTime, s.keepAlive)
	forget := context.AfterFunc(closing, func() { s.conn.Close() })
	context.AfterFunc(s.conn.Context(), func() {
		forget()
		s.end()
		release()
	})
}

// keepAlive pings, since a connection on which nothing arrives is closed. It also ends one that never logged in.
func (s *session) keepAlive() {
	if !s.loggedIn.Load() {
		s.conn.Close()
		return
	}
	s.timer.Reset(relayproto.PingInterval)
	s.ping(relayproto.PingInterval / 4) // a late answer counts too
}

// ping reports whether anything arrived. The answer itself may be behind many pages.
func (s *session) ping(wait time.Duration) (heard bool) {
	ctx, cancel := context.WithTimeout(s.ctx, wait)
	defer cancel()
	before := s.heard.Load()
	_, _ = relayproto.Ping.Call(ctx, s.conn, protocol.Empty{}) // any message counts as the answer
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

// dismiss tells the link why it should not dial again, and hangs up.
func (s *session) dismiss(why string) {
	s.farewell(func(ctx context.Context) error {
		_, err := relayproto.Dismiss.Call(ctx, s.conn, relayproto.Dismissal{Why: why})
		return err
	})
}

// farewell makes the machine offline at once, lets say make one last call, and hangs up.
func (s *session) farewell(say func(context.Context) error) {
	s.registry.leave(s)
	ctx, cancel := context.WithTimeout(s.conn.Context(), dismissTime)
	defer cancel()
	_ = say(ctx) // the link may be long gone
	s.conn.Close()
}

func (s *session) end() {
	s.registry.leave(s)
	s.mu.Lock() // no task starts from here on
	s.timer.Stop()
	s.mu.Unlock()
	<-s.conn.Done()
	s.tasks.Wait()
}

// spawn starts a task whose context ends when the machine leaves, unless it has left. The session's end waits for it.
func (s *session) spawn(task func(context.Context)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() == nil {
		s.tasks.Go(func() { task(s.ctx) })
	}
}
