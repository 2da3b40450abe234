package store

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"baton/client/trust"
	"baton/client/wire"
	"baton/daemon/protocol"
)

// ErrOffline means that no node holds a connection of the machine.
var ErrOffline = errors.New("the machine is offline")

const (
	// A node that serves a call says so this often. A call can take any time, so
	// only silence shows that the node or the message was lost.
	workingInterval = time.Second
	silenceLimit    = 5 * time.Second

	methodHeader = "Method"
	stateHeader  = "State"
	stateWorking = "working"
	stateFailed  = "failed" // the body is a protocol.Error
	stateLost    = "lost"   // the machine's connection ended
)

// An Address names a machine on any node.
type Address struct {
	Account trust.Hash
	Machine trust.Key
}

func (a Address) subject() string {
	return "baton.machine." + a.Account.String() + "." + a.Machine.String()
}

// A router delivers calls to machines. A machine is online while some node is
// subscribed to its subject, so presence needs no record that could go stale.
type router struct {
	inbox string
	// All subscriptions share one channel: a goroutine each would be a fifth of
	// what an idle machine costs.
	messages chan *nats.Msg

	mu       sync.Mutex
	machines map[string]*attachment // by subject
	waiting  map[string]chan *nats.Msg
}

type attachment struct {
	protocol.Caller
	subscription *nats.Subscription
}

func (s *Store) startRouter(ctx context.Context) error {
	r := &s.router
	r.inbox, r.messages = s.conn.NewInbox()+".", make(chan *nats.Msg, 1<<16)
	r.machines, r.waiting = map[string]*attachment{}, map[string]chan *nats.Msg{}
	if _, err := s.conn.ChanSubscribe(r.inbox+"*", r.messages); err != nil {
		return err
	}
	s.background.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case m := <-r.messages:
				s.route(ctx, m)
			}
		}
	})
	return nil
}

func (s *Store) route(ctx context.Context, m *nats.Msg) {
	s.router.mu.Lock()
	machine, caller := s.router.machines[m.Subject], s.router.waiting[m.Subject]
	s.router.mu.Unlock()
	if machine != nil {
		s.background.Go(func() { s.serve(ctx, machine, m) })
		return
	}
	select {
	case caller <- m:
	default: // the caller has gone
	}
}

// Attach makes calls for an address go to machine, until detach is called or
// this node attaches another.
func (s *Store) Attach(a Address, machine protocol.Caller) (detach func(), err error) {
	r, subject := &s.router, a.subject()
	r.mu.Lock()
	defer r.mu.Unlock()
	attached := &attachment{Caller: machine}
	if before := r.machines[subject]; before != nil {
		attached.subscription = before.subscription
	} else if attached.subscription, err = s.conn.ChanSubscribe(subject, r.messages); err != nil {
		return nil, err
	}
	r.machines[subject] = attached
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.machines[subject] == attached {
			delete(r.machines, subject)
			_ = attached.subscription.Unsubscribe() // fails only if NATS is closed, which ends it too
		}
	}, nil
}

// Machine returns a caller of the machine at a, wherever it is connected.
func (s *Store) Machine(a Address) protocol.Caller { return route{s, a.subject()} }

// Tell sends a call to every node that has a connection of the machine, and
// waits for no answer.
func (s *Store) Tell(a Address, method string, params any) error {
	m, err := request(a.subject(), method, params)
	if err != nil {
		return err
	}
	return s.conn.PublishMsg(m)
}

func request(subject, method string, params any) (*nats.Msg, error) {
	body, err := protocol.EncodeBody(params)
	return &nats.Msg{Subject: subject, Header: nats.Header{methodHeader: {method}}, Data: pack(body)}, err
}

func pack(b protocol.Body) []byte { return wire.JoinFrame(protocol.Frame{Text: b.JSON, Page: b.Data}) }

func unpack(m *nats.Msg) (protocol.Body, error) {
	f, err := wire.SplitFrame(m.Data)
	return protocol.Body{JSON: f.Text, Page: protocol.Page{Data: f.Page}}, err
}

type route struct {
	store   *Store
	subject string
}

func (to route) Call(ctx context.Context, method string, params, result any) error {
	r := &to.store.router
	r.mu.Lock()
	local := r.machines[to.subject]
	r.mu.Unlock()
	if local != nil {
		return local.Call(ctx, method, params, result)
	}

	m, err := request(to.subject, method, params)
	if err != nil {
		return err
	}
	m.Reply = r.inbox + rand.Text()
	replies := make(chan *nats.Msg, 4)
	r.mu.Lock()
	r.waiting[m.Reply] = replies
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.waiting, m.Reply)
	}()
	if err := to.store.conn.PublishMsg(m); err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(silenceLimit):
			return errors.New("the machine's node does not answer")
		case reply := <-replies:
			if reply.Header.Get(stateHeader) != stateWorking {
				return decodeReply(reply, result)
			}
		}
	}
}

func decodeReply(reply *nats.Msg, result any) error {
	const noResponders = "503" // from the NATS server itself
	switch state := reply.Header.Get(stateHeader); {
	case reply.Header.Get("Status") == noResponders, state == stateLost:
		return ErrOffline
	case state == stateFailed:
		fault := new(protocol.Error)
		if err := json.Unmarshal(reply.Data, fault); err != nil {
			return err
		}
		return fault
	}
	body, err := unpack(reply)
	if err != nil || result == nil {
		return err
	}
	return body.Decode(result)
}

// serve passes a call from NATS to a machine on this node.
func (s *Store) serve(ctx context.Context, machine protocol.Caller, m *nats.Msg) {
	respond := func(state string, data []byte) {
		if m.Reply != "" {
			// If this is lost, the caller hears silence and tries again.
			_ = s.conn.PublishMsg(&nats.Msg{Subject: m.Reply, Header: nats.Header{stateHeader: {state}}, Data: data})
		}
	}
	params, err := unpack(m)
	if err != nil {
		return
	}
	var result protocol.Body
	done := make(chan error, 1)
	go func() { done <- machine.Call(ctx, m.Header.Get(methodHeader), params, &result) }()
	for working := true; working; {
		select {
		case <-time.After(workingInterval):
			respond(stateWorking, nil)
		case err = <-done:
			working = false
		}
	}
	switch fault, answered := errors.AsType[*protocol.Error](err); {
	case answered:
		data, _ := json.Marshal(fault) // it was decoded from JSON
		respond(stateFailed, data)
	case err != nil:
		respond(stateLost, nil)
	default:
		respond("", pack(result))
	}
}
