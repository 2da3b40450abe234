// Package cluster owns how the nodes of a relay reach each other, over NATS. A
// [Router] carries calls to a machine on any node, and [Peers] know which nodes
// there are. Neither stores anything, so nothing here can go stale.
package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// ErrOffline means that no node holds a connection of the machine.
var ErrOffline = errors.New("the machine is offline")

const (
	// A node that serves a call says so this often. A call can take any time, so
	// only silence shows that the node or the message was lost.
	workingInterval = time.Second
	silenceLimit    = 5 * time.Second

	// presentMethod is answered by the node that has a machine's connection.
	presentMethod = "node.present"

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

// A Router delivers calls to machines. A machine is online while some node is
// subscribed to its subject.
type Router struct {
	conn *nats.Conn
	// All subscriptions share one channel: a goroutine each would be a fifth of
	// what an idle machine costs.
	messages chan *nats.Msg
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu       sync.Mutex
	machines map[string]*attachment // by subject
}

// A Machine is a connection that this node holds.
type Machine interface {
	protocol.Caller
	// Told hears what [Router.Tell] sent, in order. It must not wait.
	Told(message []byte)
}

type attachment struct {
	Machine
	subscription *nats.Subscription
}

// Call passes a call on to the machine, unless it only asks whether that is there.
func (a *attachment) Call(ctx context.Context, method string, params, result any) error {
	if method == presentMethod {
		return nil
	}
	return a.Machine.Call(ctx, method, params, result)
}

// NewRouter routes over conn until it is closed.
func NewRouter(conn *nats.Conn) *Router {
	ctx, stop := context.WithCancel(context.Background())
	r := &Router{conn: conn, messages: make(chan *nats.Msg, 1<<16), stop: stop, machines: map[string]*attachment{}}
	r.running.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case m := <-r.messages:
				r.dispatch(ctx, m)
			}
		}
	})
	return r
}

// Close ends the calls that this node serves for others.
func (r *Router) Close() {
	r.stop()
	r.running.Wait()
}

func (r *Router) dispatch(ctx context.Context, m *nats.Msg) {
	switch machine := r.attached(m.Subject); {
	case machine == nil: // it has just gone
		r.respond(m, stateLost, nil)
	case m.Reply == "":
		machine.Told(m.Data)
	default:
		r.running.Go(func() { r.serve(ctx, machine, m) })
	}
}

func (r *Router) attached(subject string) *attachment {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.machines[subject]
}

// Attach makes calls for an address go to machine, until detach is called or
// this node attaches another.
func (r *Router) Attach(a Address, machine Machine) (detach func(), err error) {
	subject := a.subject()
	r.mu.Lock()
	defer r.mu.Unlock()
	attached := &attachment{Machine: machine}
	if before := r.machines[subject]; before != nil {
		attached.subscription = before.subscription
	} else if attached.subscription, err = r.conn.ChanSubscribe(subject, r.messages); err != nil {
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
func (r *Router) Machine(a Address) protocol.Caller { return route{r, a.subject()} }

// Online reports whether any node has the machine. It fails if it cannot tell.
func (r *Router) Online(ctx context.Context, a Address) (bool, error) {
	err := r.Machine(a).Call(ctx, presentMethod, protocol.Empty{}, nil)
	if errors.Is(err, ErrOffline) {
		return false, nil
	}
	return err == nil, err
}

// Tell sends a message to every node that has a connection of the machine. It may be lost.
func (r *Router) Tell(a Address, message []byte) error { return r.conn.Publish(a.subject(), message) }

func pack(b jsonrpc.Body) []byte {
	return relayproto.JoinFrame(jsonrpc.Frame{Text: b.JSON, Page: b.Data})
}

func unpack(m *nats.Msg) (jsonrpc.Body, error) {
	f, err := relayproto.SplitFrame(m.Data)
	return jsonrpc.Body{JSON: f.Text, Page: protocol.Page{Data: f.Page}}, err
}

type route struct {
	router  *Router
	subject string
}

func (to route) Call(ctx context.Context, method string, params, result any) error {
	r := to.router
	if local := r.attached(to.subject); local != nil {
		return local.Call(ctx, method, params, result)
	}

	body, err := jsonrpc.EncodeBody(params)
	if err != nil {
		return err
	}
	m := &nats.Msg{Subject: to.subject, Reply: r.conn.NewInbox(), Header: nats.Header{methodHeader: {method}}, Data: pack(body)}
	replies := make(chan *nats.Msg, 4)
	inbox, err := r.conn.ChanSubscribe(m.Reply, replies)
	if err != nil {
		return err
	}
	defer inbox.Unsubscribe() //nolint:errcheck // fails only if NATS is closed, which ends it too
	if err := r.conn.PublishMsg(m); err != nil {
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

// respond answers another node. If that is lost, the caller hears silence and tries again.
func (r *Router) respond(to *nats.Msg, state string, data []byte) {
	if to.Reply != "" {
		_ = r.conn.PublishMsg(&nats.Msg{Subject: to.Reply, Header: nats.Header{stateHeader: {state}}, Data: data})
	}
}

// serve passes a call from another node to a machine on this one.
func (r *Router) serve(ctx context.Context, machine Machine, m *nats.Msg) {
	params, err := unpack(m)
	if err != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// Most calls are answered before this timer fires. The notice is a request, so that NATS says when the caller has gone.
	working := time.AfterFunc(workingInterval, func() {
		notice := &nats.Msg{Subject: m.Reply, Header: nats.Header{stateHeader: {stateWorking}}}
		for next := time.Now(); wait.For(ctx, time.Until(next)); next = next.Add(workingInterval) {
			if _, err := r.conn.RequestMsg(notice, workingInterval); errors.Is(err, nats.ErrNoResponders) {
				cancel()
			}
		}
	})
	defer working.Stop()

	var result jsonrpc.Body
	err = machine.Call(ctx, m.Header.Get(methodHeader), params, &result)
	switch fault, answered := errors.AsType[*protocol.Error](err); {
	case answered:
		data, _ := json.Marshal(fault) // it was decoded from JSON
		r.respond(m, stateFailed, data)
	case err != nil:
		r.respond(m, stateLost, nil)
	default:
		r.respond(m, "", pack(result))
	}
}
