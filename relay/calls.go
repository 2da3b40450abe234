package relay

import (
	"context"
	"strings"
	"time"

	"baton/client/relayproto"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

const (
	// maxServed is how many of a link's calls are served at once, tunnels apart. It
	// bounds the answers, each as large as a roster, that wait for a link to read.
	maxServed = 4
	// maxDelay is how long a call waits for its account's rate before it is refused.
	maxDelay = 5 * time.Second
	// maxUnread is how many refusals a link may leave unread before it is hung up on.
	maxUnread = 32
)

// handle serves a link's call. It builds its table per call, since a table per
// session would be kept for every idle machine.
func (s *session) handle(ctx context.Context, r *jsonrpc.Request) (any, error) {
	mux := jsonrpc.Mux{}
	if r.Method == string(relayproto.Login) && !s.triedLogin.Swap(true) {
		s.mu.Lock() // waits for start
		defer r.Defer(s.closeUnlessLoggedIn)
		s.mu.Unlock()
		jsonrpc.Serve(mux, relayproto.Login, s.login)
		return mux.Handle(ctx, r)
	}
	if !s.loggedIn.Load() {
		if !s.triedLogin.Load() {
			r.Conn.Close()
		}
		return nil, s.turnDown(r, protocol.Errorf(protocol.CodeInternal, "this connection is not logged in"))
	}
	if err := s.admitCall(ctx, r); err != nil {
		return nil, s.turnDown(r, err)
	}
	jsonrpc.Serve(mux, relayproto.SyncRoster, s.member.syncRoster)
	jsonrpc.Serve(mux, relayproto.Invite, s.member.invite)
	jsonrpc.Serve(mux, relayproto.Online, s.member.online)
	jsonrpc.Serve(mux, relayproto.Wake, s.member.wake)
	jsonrpc.Serve(mux, relayproto.Drive, s.member.takeOrder)
	jsonrpc.Serve(mux, relayproto.Refresh, s.member.refresh)
	jsonrpc.Serve(mux, relayproto.Forward, s.member.forward)
	return mux.Handle(ctx, r)
}

// closeUnlessLoggedIn gives each connection one try.
func (s *session) closeUnlessLoggedIn() {
	if !s.loggedIn.Load() && s.ctx.Err() == nil {
		_ = s.conn.Flush(s.ctx) // fails only if the link has gone
		s.conn.Close()
	}
}

// turnDown returns err, and hangs up on a link that leaves too many such answers unread.
func (s *session) turnDown(r *jsonrpc.Request, err error) error {
	if s.unread.Add(1) > maxUnread {
		r.Conn.Close()
	}
	r.Defer(func() { s.unread.Add(-1) })
	return err
}

// admitCall takes what a call needs from its account's allowance, until it is answered.
func (s *session) admitCall(ctx context.Context, r *jsonrpc.Request) error {
	var body jsonrpc.Body
	if err := r.Decode(&body); err != nil {
		return err
	}
	size, limit := int64(len(body.JSON)+len(body.Data)), s.node.options.Limits.CallBytes
	if held := s.member.account.callBytes.Add(size); held > limit {
		s.member.account.callBytes.Add(-size)
		return s.node.refuse(refusedCalls, "the account's unanswered calls would hold %d bytes, and the relay's limit is %d",
			held, limit)
	}
	r.Defer(func() { s.member.account.callBytes.Add(-size) })
	if r.Method == string(relayproto.Forward) {
		return nil
	}
	if r.Method == string(relayproto.Refresh) && s.registry.draining.Load() {
		return errDraining
	}
	if err := s.pace(ctx, s.member.account); err != nil {
		return err
	}
	slots := s.callSlots
	if r.Method == string(relayproto.Refresh) {
		slots = s.copySlots // a standby's copy takes minutes, and must not hold up an order
	}
	if err := slots.Acquire(ctx, 1); err != nil {
		return err
	}
	r.Defer(func() { slots.Release(1) })
	return nil
}

// pace keeps one account from taking the store's time from the others.
func (s *session) pace(ctx context.Context, a *localAccount) error {
	patient, cancel := context.WithTimeout(ctx, maxDelay)
	defer cancel()
	if a.rate.Wait(patient) == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	s.node.metrics.refused(refusedCalls)
	// Not CodeRefused, which a link takes for final.
	return protocol.Errorf(protocol.CodeInternal, "the account has %.0f calls waiting, and the relay's limit is %d a second: try again",
		-a.rate.Tokens(), s.node.options.Limits.CallRate)
}

// Call implements [protocol.Caller] for whoever addresses the session's machine.
func (s *session) Call(ctx context.Context, method string, params, result any) error {
	if method == "target.check" && s.registry.draining.Load() {
		return errDraining // every attempt starts with this call, and its driver tries again
	} else if strings.HasPrefix(method, "target.") {
		defer s.node.moving.begin()()
	}
	return s.conn.Call(ctx, method, params, result)
}
