package daemon

import (
	"crypto/hmac"
	"net"

	"baton/daemon/internal/chat"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/person"
	"baton/daemon/internal/registry"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/unixsock"
)

// peer returns the process at the other end of a connection, and whether it is an agent's.
func (d *Daemon) peer(conn net.Conn) (pid int, fromAgent bool) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return 0, false
	}
	pid, err := unixsock.PeerPID(socket)
	return pid, err != nil || !person.Is(pid, d.harnesses.AgentMark())
}

func (cl *client) hook(r *chat.Call, p protocol.UIHookParams) (protocol.UIVerdict, error) {
	return cl.daemon.uis.Hook(r.Context(), cl.pid, p)
}

// received notes how the connection opens, since a proof counts only as its second request.
func (cl *client) received(m jsonrpc.Message) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	if len(cl.opening) < 2 {
		cl.opening = append(cl.opening, chatlog.Clip(m.Method, registry.MaxName))
	}
}

func (cl *client) provePerson(r *chat.Call, p protocol.ProveParams) (protocol.PersonResult, error) {
	d := cl.daemon
	cl.mu.Lock()
	defer cl.mu.Unlock()
	inTime := len(cl.opening) == 2 && cl.opening[0] == string(protocol.Initialize) && cl.opening[1] == r.Request.Method
	cl.opening = []string{"", ""} // one attempt
	if !inTime || d.options.PersonKey == nil || !hmac.Equal([]byte(p.Proof), []byte(cl.challenge.Proof(d.options.PersonKey))) {
		return protocol.PersonResult{}, protocol.Errorf(protocol.CodeRefused,
			"the proof was refused: it must be made with this daemon's person key, and be the request after initialize").
			With(protocol.ErrorData{Reason: protocol.ReasonProofRefused})
	}
	cl.person = true
	return protocol.PersonResult{Person: true}, nil
}

func (d *Daemon) checkPerson(p protocol.PersonCheckParams) (protocol.PersonResult, error) {
	if p.PID < 0 {
		return protocol.PersonResult{}, protocol.Invalidf("pid must not be negative")
	}
	return protocol.PersonResult{Person: person.Is(p.PID, d.harnesses.AgentMark())}, nil
}

// IsPerson is part of [chat.Client].
func (cl *client) IsPerson() bool {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	return cl.person
}
