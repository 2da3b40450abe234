package chat

import (
	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

// Close ends the agent and holds the queue. The next prompt opens the chat again.
func (c *Chat) Close(*Call, protocol.SessionRef) (protocol.Empty, error) {
	defer c.home.LockChat(c.id)()
	c.mu.Lock()
	err := c.settledLocked()
	if queue := c.log.State.Queue; err == nil && !c.log.State.Closed() {
		records := []protocol.Record{statusRecord(protocol.StatusClosed)}
		if len(queue) > 0 {
			records = append([]protocol.Record{holdRecord("", queue.IDs())}, records...)
		}
		err = c.commitLocked(records...)
		for _, p := range queue {
			c.Queue.answerLocked(p.PromptID, reply{err: protocol.Errorf(protocol.CodeRefused,
				"the chat was closed, and the prompt is held: run it with `baton queue %s resume`", c.meta.Name)})
		}
	}
	c.mu.Unlock()
	if err == nil {
		c.Runner.stop()
	}
	return protocol.Empty{}, err
}

// reopeningLocked returns the record that opens the chat again, if it is closed.
func (c *Chat) reopeningLocked() []protocol.Record {
	if !c.log.State.Closed() {
		return nil
	}
	return []protocol.Record{statusRecord(protocol.StatusIdle)}
}

// Rename gives the chat a name that is reserved for it.
func (c *Chat) Rename(name string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.settledLocked(); err != nil {
		return err
	}
	record := chatlog.Mux(protocol.KindRenamed, renamed{From: c.meta.Name, To: name})
	if err := c.changeLocked(func(m *meta) { m.Name = name }); err != nil {
		return err
	}
	c.home.Warn("cannot log a new name", c.appendLocked(record))
	return nil
}

// MarkDeleted makes the chat refuse all further calls, unless a move or a UI needs it.
func (c *Chat) MarkDeleted() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.settledLocked()
	switch {
	case c.fault != nil && !c.gone && c.claim == nil && c.log.State.Frozen == nil:
		err = nil // the only way to be rid of a damaged chat
	case err == nil && c.claim != nil:
		err = movingError(c.meta.Name, c.claim.ID, c.claim.To, true)
	case err == nil && c.loan != nil && !c.loan.dispensableLocked():
		err = lentError(c.meta.Name)
	}
	c.gone = c.gone || err == nil
	return err
}

// Retire ends everything that uses the chat's files, and returns who followed it.
func (c *Chat) Retire() (subscribers Subscribers) {
	c.mu.Lock()
	c.gone = true
	c.mu.Unlock()
	c.Runner.stop()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.Queue.withdrawAllLocked(c.log.State.Queue)
	if c.fault == nil {
		c.home.Warn("cannot close a chat's log", c.log.Rest())
	}
	subscribers, c.Readers.subscribers = c.Readers.subscribers, Subscribers{}
	return subscribers
}
