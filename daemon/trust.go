package daemon

import (
	"baton/daemon/internal/agentstore"
	"baton/daemon/protocol"
)

func (c *chat) trust(r *call, p protocol.TrustParams) (protocol.TrustResult, error) {
	defer c.daemon.lockChat(c.id)() // an arrival replaces what is held
	aside := c.daemon.path(asideDir, c.id)
	changes, folder, err := agentstore.ListHeld(aside)
	result := protocol.TrustResult{Changes: append([]string{}, changes...), Folder: folder}
	if err != nil || !p.Accept {
		return result, err
	}
	if err := r.client.requirePerson("accept changes to an agent's memory"); err != nil {
		return protocol.TrustResult{}, err
	}
	result.Folder = ""
	return result, agentstore.AcceptHeld(aside)
}
