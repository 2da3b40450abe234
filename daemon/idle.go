package daemon

import (
	"time"

	"baton/daemon/internal/chat"
	"baton/daemon/protocol"
)

// stopIfIdle decides while no connection can begin, and only if no other is open. Nothing
// else brings work, so a prompt is either run or never acknowledged.
func (cl *client) stopIfIdle(r *chat.Call, p protocol.IdleParams) (none protocol.IdleResult, err error) {
	d := cl.daemon
	d.closeMu.Lock()
	defer d.closeMu.Unlock()
	now, visited := time.Now(), false
	for other := range d.clients {
		visited = visited || !other.agent && (other.IsRemote() || other.program() != cl.program())
	}
	// After the connections: what one of them did before it ended shows in the chats.
	for _, c := range d.chats.Opened() {
		if at := c.Runner.NeededAt(); at.After(d.neededAt) {
			d.neededAt = at
		}
	}
	if visited || now.Sub(d.neededAt) <= time.Duration(p.IdleMs)*time.Millisecond {
		return none, nil
	}
	d.closing = true
	_, err = d.stopAfterReply(r, protocol.Empty{})
	return protocol.IdleResult{Stopping: true}, err
}

// program is the name that the client gave itself.
func (cl *client) program() string {
	cl.mu.Lock()
	defer cl.mu.Unlock()
	return cl.name
}

// leave forgets a connection. One that followed a chat needed the daemon until now.
func (d *Daemon) leave(cl *client, followed bool) {
	d.closeMu.Lock()
	defer d.closeMu.Unlock()
	delete(d.clients, cl)
	if followed {
		d.neededAt = time.Now()
	}
}
