package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"baton/daemon/internal/chatlog"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// pagesInFlight bounds the large replies that one connection has in memory.
const pagesInFlight = 4

// A client is one connection to the socket.
type client struct {
	daemon    *Daemon
	challenge protocol.PersonChallenge
	pages     *semaphore.Weighted
	agent     bool        // an agent's command opened it
	remote    atomic.Bool // see [protocol.Restrict]

	mu       sync.Mutex
	conn     *jsonrpc.Conn
	name     string
	person   bool
	opening  []string // the methods of its first requests
	follows  map[string]bool
	dropped  int           // notifications, since it was last told
	lagBegan chan struct{} // wakes its goroutine
}

// Serve takes over a connection, and returns at once. One that is not a unix
// socket comes from this process, which is the person.
func (d *Daemon) Serve(conn net.Conn) {
	fromAgent := d.fromAgent(conn)
	cl := &client{
		daemon: d, challenge: protocol.PersonChallenge{Nonce: randomHex(32), Connection: uuid.NewString()},
		pages: semaphore.NewWeighted(pagesInFlight), follows: map[string]bool{}, lagBegan: make(chan struct{}, 1),
		agent: fromAgent, person: !fromAgent && d.options.PersonKey == nil,
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ctx.Err() != nil {
		_ = conn.Close() // nothing was read or written
		return
	}
	d.tasks.Go(func() { cl.serve(conn) })
}

func (cl *client) serve(conn net.Conn) {
	d := cl.daemon
	cl.mu.Lock()
	cl.conn = jsonrpc.NewConn(jsonrpc.Lines(conn), jsonrpc.Options{Handle: cl.handle, Ordered: ordered, Received: cl.received})
	cl.mu.Unlock()
	defer context.AfterFunc(d.ctx, func() { _ = cl.conn.Close() })()
	for {
		select {
		case <-cl.lagBegan:
			cl.reportLag()
		case <-cl.conn.Done():
			d.setWatching(cl, false)
			cl.mu.Lock()
			follows := maps.Clone(cl.follows)
			cl.mu.Unlock()
			for id := range follows {
				if c := d.chats.get(id); c != nil {
					c.unsubscribe(cl)
				}
			}
			return
		}
	}
}

// label names the client in records.
func (cl *client) label() string {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	return cmp.Or(cl.name, "client") + "#" + cl.challenge.Connection[:6]
}

// notify sends a notification without waiting. From the first one that does not
// fit, all are dropped until the client has been told so.
func (cl *client) notify(text []byte) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	if cl.dropped > 0 || !cl.conn.TryNotify(text) {
		cl.lagLocked(1)
	}
}

func (cl *client) lag(dropped int) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	cl.lagLocked(dropped)
}

func (cl *client) lagLocked(dropped int) {
	if cl.dropped == 0 {
		cl.lagBegan <- struct{}{} // empty, since only reportLag resets the count
	}
	cl.dropped += dropped
}

func (cl *client) reportLag() {
	for told := false; !told && cl.conn.Flush(cl.conn.Context()) == nil; {
		cl.mu.Lock()
		told = cl.conn.TryNotify(notification(protocol.NotifyLagged, protocol.Lagged{Dropped: cl.dropped, Reason: "slow_reader"}))
		if told {
			cl.dropped = 0
		}
		cl.mu.Unlock()
	}
}

func notification(method string, params any) []byte {
	return jsonrpc.Notification(method, mustJSON(params))
}

const agentCapabilities = `{"loadSession":true,"promptCapabilities":{"image":true,"audio":false,"embeddedContext":true},` +
	`"sessionCapabilities":{"list":{},"resume":{},"fork":{},"close":{},"delete":{}}}`

func (d *Daemon) initialize(r *call, p protocol.InitializeParams) (protocol.InitializeResult, error) {
	cl := r.client
	cl.mu.Lock()
	defer cl.mu.Unlock()
	cl.name = cmp.Or(chatlog.Clip(p.ClientInfo.Name, maxName), cl.name)
	return protocol.InitializeResult{
		ProtocolVersion: 1, AuthMethods: []json.RawMessage{}, AgentCapabilities: json.RawMessage(agentCapabilities),
		AgentInfo: protocol.Program{Name: "baton", Title: "Baton", Version: d.options.Version},
		Meta: protocol.Meta[protocol.DaemonMeta]{Acpmux: protocol.DaemonMeta{
			Version: d.options.Version, Build: d.options.Version, Origin: "local", Auth: "localSocket",
			Person: cl.person, PersonChallenge: &cl.challenge, PersonInstance: d.instance,
			Extensions: d.extensions(), Operations: []string{},
			Features: []string{
				"promptAccepted", "turnIds", "eventPaging", "eventKinds", "eventStream", "turnErrorText", "personChallenge",
				"queueEdit", "steerInterrupt", protocol.FeatureTransfer, protocol.FeatureLink,
			},
		}},
	}, nil
}
