package daemon

import (
	"cmp"

	"baton/daemon/durable"
	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

// close ends the agent and holds the queue. The next prompt opens the chat again.
func (c *chat) close(*call, protocol.SessionRef) (protocol.Empty, error) {
	defer c.daemon.lockChat(c.id)()
	c.mu.Lock()
	err := c.settledLocked()
	if queue := c.log.State.Queue; err == nil && !c.log.State.Closed() {
		records := []protocol.Record{statusRecord(protocol.StatusClosed)}
		if len(queue) > 0 {
			records = append([]protocol.Record{holdRecord("", queue.IDs())}, records...)
		}
		err = c.commitLocked(records...)
		for _, p := range queue {
			c.answerLocked(p.PromptID, reply{err: protocol.Errorf(protocol.CodeRefused,
				"the chat was closed, and the prompt is held: run it with `baton queue %s resume`", c.meta.Name)})
		}
	}
	c.mu.Unlock()
	if err == nil {
		c.stopAgent()
	}
	return protocol.Empty{}, err
}

// delete removes the chat, and what was set aside of it. The memory that is in
// the agent's own store is not Baton's to delete.
func (c *chat) delete(*call, protocol.SessionRef) (protocol.Empty, error) {
	d := c.daemon
	defer d.lockChat(c.id)()
	c.mu.Lock()
	err := c.settledLocked()
	if c.fault != nil && !c.gone && c.leaving == nil && c.log.State.Frozen == nil {
		err = nil // the only way to be rid of a damaged chat
	} else if err == nil && c.leaving != nil {
		err = movingError(c.meta.Name, c.leaving.id, c.leaving.to, true)
	}
	c.gone = c.gone || err == nil
	c.mu.Unlock()
	if err != nil {
		return protocol.Empty{}, err
	}
	// On a full disk the forward may stay, which must not keep the chat from making room.
	d.warn("cannot forget where a chat once went", d.setForward(c.id))
	return protocol.Empty{}, cmp.Or(d.discard(d.path(asideDir, c.id)), c.remove())
}

// remove takes the chat off the list and the disk. The caller has locked it.
func (c *chat) remove() error {
	d := c.daemon
	c.retire()
	d.chats.remove(c.id)
	c.introduce(protocol.KindPurged)
	return cmp.Or(d.discard(c.dir), durable.SyncPath(d.path(sessionsDir)))
}

// retire ends everything that uses the chat's files, and returns who followed it.
func (c *chat) retire() (subscribers map[*client]*subscription) {
	c.mu.Lock()
	c.gone = true
	c.mu.Unlock()
	c.stopAgent()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.withdrawAllLocked(c.log.State.Queue)
	if c.fault == nil {
		c.daemon.warn("cannot close a chat's log", c.log.Rest())
	}
	subscribers, c.subscribers = c.subscribers, map[*client]*subscription{}
	return subscribers
}

func (c *chat) withdrawAllLocked(queue chatlog.Queue) {
	for _, p := range queue {
		c.answerLocked(p.PromptID, withdrawn(p.PromptID, p.TurnID))
	}
}

func (c *chat) kill(r *call, p protocol.KillParams) (protocol.KillResult, error) {
	end := c.close
	if p.Purge {
		end = c.delete
	}
	_, err := end(r, protocol.SessionRef{})
	return protocol.KillResult{SessionID: c.id, Purged: p.Purge}, err
}

func (c *chat) rename(_ *call, p protocol.RenameParams) (protocol.Summary, error) {
	requested := cmp.Or(p.NewName, p.To)
	if requested == "" {
		return protocol.Summary{}, invalid("newName is missing")
	}
	defer c.daemon.lockChat(c.id)()
	name, release, err := c.daemon.chats.reserve(c.id, requested, "")
	if err != nil {
		return protocol.Summary{}, err
	}
	defer release()
	c.mu.Lock()
	record := chatlog.Mux(protocol.KindRenamed, renamed{From: c.meta.Name, To: name})
	if err = c.settledLocked(); err == nil {
		err = c.changeLocked(func(m *meta) { m.Name = name })
	}
	c.mu.Unlock()
	if err != nil {
		return protocol.Summary{}, err
	}
	c.daemon.chats.add(c, name)
	c.note(record)
	return c.summary(), nil
}
