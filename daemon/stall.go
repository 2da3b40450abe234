package daemon

import (
	"time"

	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// stallRetry is how often a stalled chat tries its disk again.
const stallRetry = 2 * time.Second

// stallLocked stops the chat after a write that it cannot go on without, until
// retry succeeds. So making room on a full disk is all that the person has to do.
func (c *chat) stallLocked(cause error, retry func() error) {
	if c.fault != nil {
		return // a second retry could run beside a turn that the first has let start
	}
	d := c.daemon
	c.fault = protocol.Errorf(protocol.CodeInternal, "chat %s has stopped: %v: mend that, and it goes on by itself", c.meta.Name, cause)
	d.tasks.Go(func() {
		for over := false; !over && wait.For(d.ctx, stallRetry); {
			over = c.tryAgain(retry)
		}
	})
}

func (c *chat) tryAgain(retry func() error) (over bool) {
	defer c.daemon.lockChat(c.id)()
	c.mu.Lock()
	gone := c.gone
	c.mu.Unlock()
	if gone || retry() != nil {
		return gone
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fault = nil
	c.advanceLocked()
	return true
}
