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

	"baton/daemon/internal/chat"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/home"
	"baton/daemon/internal/registry"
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
	pid       int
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
	pid, fromAgent := d.peer(conn)
	cl := &client{
		daemon: d, challenge: protocol.PersonChallenge{Nonce: home.RandomHex(32), Connection: uuid.NewString()},
		pages: semaphore.NewWeighted(pagesInFlight), follows: map[string]bool{}, lagBegan: make(chan struct{}, 1),
		pid: pid, agent: fromAgent, person: !fromAgent && d.options.PersonKey == nil,
	}
	d.closeMu.Lock()
	defer d.closeMu.Unlock()
	if d.closing || d.home.Ctx.Err() != nil {
		_ = conn.Close() // nothing was read or written
		return
	}
	d.clients[cl] = true
	d.home.Tasks.Go(func() { cl.serve(conn) })
}

func (cl *client) serve(conn net.Conn) {
	d := cl.daemon
	cl.mu.Lock()
	cl.conn = jsonrpc.NewConn(jsonrpc.Lines(conn), jsonrpc.Options{Handle: cl.handle, Ordered: ordered, Cancellable: cancellable, Received: cl.received})
	cl.mu.Unlock()
	defer context.AfterFunc(d.home.Ctx, func() { _ = cl.conn.Close() })()
	for {
		select {
		case <-cl.lagBegan:
			cl.reportLag()
		case <-cl.conn.Done():
			d.host.Watch(cl, false)
			cl.mu.Lock()
			follows := maps.Clone(cl.follows)
			cl.mu.Unlock()
			for id := range follows {
				if c := d.chats.Get(id); c != nil {
					c.Readers.Unsubscribe(cl)
				}
			}
			d.leave(cl, len(follows) > 0)
			return
		}
	}
}

// Label names the client in records.
func (cl *client) Label() string {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	return cmp.Or(cl.name, "client") + "#" + cl.challenge.Connection[:6]
}

// Notify sends a notification without waiting. From the first one that does not
// fit, all are dropped until the client has been told so.
func (cl *client) Notify(text []byte) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	if cl.dropped > 0 || !cl.conn.TryNotify(text) {
		cl.lagLocked(1)
	}
}

// Lag counts notifications that it has missed.
func (cl *client) Lag(dropped int) {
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
		told = cl.conn.TryNotify(chat.Notification(protocol.NotifyLagged, protocol.Lagged{Dropped: cl.dropped, Reason: "slow_reader"}))
		if told {
			cl.dropped = 0
		}
		cl.mu.Unlock()
	}
}

const agentCapabilities = `{"loadSession":true,"promptCapabilities":{"image":true,"audio":false,"embeddedContext":true},` +
	`"mcpCapabilities":{"http":true},"sessionCapabilities":{"list":{},"resume":{},"fork":{},"close":{},"delete":{}}}`

func (cl *client) initialize(_ *chat.Call, p protocol.InitializeParams) (protocol.InitializeResult, error) {
	d := cl.daemon
	cl.mu.Lock()
	defer cl.mu.Unlock()
	cl.name = cmp.Or(chatlog.Clip(p.ClientInfo.Name, registry.MaxName), cl.name)
	return protocol.InitializeResult{
		ProtocolVersion: 1, AuthMethods: []json.RawMessage{}, AgentCapabilities: json.RawMessage(agentCapabilities),
		AgentInfo: protocol.Program{Name: "baton", Title: "Baton", Version: d.options.Version},
		Meta: protocol.Meta[protocol.DaemonMeta]{Acpmux: protocol.DaemonMeta{
			Version: d.options.Version, Build: d.options.Version, Origin: "local", Auth: "localSocket",
			Person: cl.person, PersonChallenge: &cl.challenge, PersonInstance: d.instance,
			Extensions: d.extensions(), Operations: []string{},
			Features: []string{
				"promptAccepted", "turnIds", "eventPaging", "eventKinds", "eventStream", "turnErrorText", "personChallenge",
				"queueEdit", "steerInterrupt", "cancelRequest", protocol.FeatureTransfer, protocol.FeatureLink, protocol.FeatureLinkKey,
			},
		}},
	}, nil
}

// Follow notes a chat that must forget the client at its end.
func (cl *client) Follow(chatID string) bool {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	cl.follows[chatID] = true
	return cl.conn.Err() == nil
}

// awaitRoom holds a large reply back while the caller has not read earlier ones.
func (cl *client) awaitRoom(r *chat.Call) error {
	// Room comes first: a caller that has closed only its writing side still reads the reply.
	if !cl.pages.TryAcquire(1) {
		if err := cl.pages.Acquire(r.Context(), 1); err != nil {
			return err
		}
	}
	r.Request.Defer(func() { cl.pages.Release(1) })
	return nil
}
