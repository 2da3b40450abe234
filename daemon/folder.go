package daemon

import "baton/daemon/internal/agentstore"

// followAgent makes the chat's folder the one in which its agent works now, such
// as a worktree that it has entered. The agent starts there, and a move carries it.
func (c *chat) followAgent() error {
	m := c.about()
	if m.AgentSessionID == "" {
		return nil
	}
	store, err := c.daemon.storeFor(m.Harness, m.Family)
	if store == nil {
		return err
	}
	folder, err := agentstore.Folder(store, agentstore.Chat{ID: m.AgentSessionID, Cwd: m.Cwd})
	if err != nil || folder == m.Cwd || !isFolder(folder) {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gone {
		return nil
	}
	return c.changeLocked(func(m *meta) { m.Cwd = folder })
}
