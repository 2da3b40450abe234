package daemon

import (
	"crypto/hmac"
	"encoding/json"
	"maps"
	"net"

	"baton/daemon/internal/agent"
	"baton/daemon/internal/bundle"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/person"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/unixsock"
)

func (d *Daemon) fromAgent(conn net.Conn) bool {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return false
	}
	pid, err := unixsock.PeerPID(socket)
	return err != nil || !person.Is(pid, d.agentMark())
}

func (d *Daemon) agentMark() string { return protocol.AgentMark(d.options.Home) }

// received notes how the connection opens, since a proof counts only as its second request.
func (cl *client) received(m jsonrpc.Message) {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	if len(cl.opening) < 2 {
		cl.opening = append(cl.opening, chatlog.Clip(m.Method, maxName))
	}
}

func (d *Daemon) provePerson(r *call, p protocol.ProveParams) (protocol.PersonResult, error) {
	cl := r.client
	cl.mu.Lock()
	defer cl.mu.Unlock()
	inTime := len(cl.opening) == 2 && cl.opening[0] == string(protocol.Initialize) && cl.opening[1] == r.Method
	cl.opening = []string{"", ""} // one attempt
	if !inTime || d.options.PersonKey == nil || !hmac.Equal([]byte(p.Proof), []byte(cl.challenge.Proof(d.options.PersonKey))) {
		return protocol.PersonResult{}, protocol.Errorf(protocol.CodeRefused,
			"the proof was refused: it must be made with this daemon's person key, and be the request after initialize").
			With(protocol.ErrorData{Reason: protocol.ReasonProofRefused})
	}
	cl.person = true
	return protocol.PersonResult{Person: true}, nil
}

func (d *Daemon) checkPerson(_ *call, p protocol.PersonCheckParams) (protocol.PersonResult, error) {
	if p.PID < 0 {
		return protocol.PersonResult{}, invalid("pid must not be negative")
	}
	return protocol.PersonResult{Person: person.Is(p.PID, d.agentMark())}, nil
}

func (cl *client) isPerson() bool {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	return cl.person
}

func (cl *client) requirePerson(to string) error {
	if cl.isPerson() {
		return nil
	}
	return protocol.Errorf(protocol.CodeRefused,
		"only the person may %s, and this connection is an agent's or has not proved the person key: do it from your own terminal", to).
		With(protocol.ErrorData{Reason: protocol.ReasonPersonRequired})
}

// widens reports whether a policy allows more than anyone may have for the asking.
func (d *Daemon) widens(policy protocol.Policy, harness string) bool {
	return policy.WiderThan(protocol.PolicyAsk) && policy.WiderThan(d.defaultPolicy(harness))
}

// harmless reports whether a setting cannot widen what the agent may do unasked.
func harmless(key string) bool { return key == agent.CategoryModel || key == agent.CategoryEffort }

// narrow takes from a chat what only the person may grant, and reports whether
// that changed its policy.
func (d *Daemon) narrow(m *bundle.Chat) (changed bool) {
	m.Settings = maps.Clone(m.Settings)
	maps.DeleteFunc(m.Settings, func(key string, _ json.RawMessage) bool { return !harmless(key) })
	changed = d.widens(m.Policy, m.Harness)
	if changed {
		m.Policy = ""
	}
	return changed
}
