package daemon

import (
	"slices"

	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

func (c *chat) advance() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.advanceLocked()
}

// advanceLocked takes the queue's next step. Every change that may allow one
// ends by calling it, and it is where a move holds the queue back.
func (c *chat) advanceLocked() {
	defer c.noteStatusLocked()
	if !c.mayStartLocked() {
		return
	}
	switch next, waiting := c.log.State.Queue.Next(); {
	case !waiting:
	case c.run == nil:
		c.launchLocked(c.resume)
	case c.readyForTurnLocked():
		c.continuing = false
		if err := c.startTurnLocked(next.PromptRecord, c.leftQueueLocked(protocol.KindDequeued, next)); err != nil {
			c.failQueueLocked(err)
		}
	}
}

func (c *chat) mayStartLocked() bool {
	return c.turn == nil && c.leaving == nil && !c.log.State.Closed() && c.daemon.ctx.Err() == nil && c.mutableLocked() == nil
}

// failQueueLocked holds the prompts that cannot start, and tells their senders.
func (c *chat) failQueueLocked(cause error) {
	c.continuing = false
	queue := c.log.State.Queue
	if _, waiting := queue.Next(); !waiting {
		return
	}
	kept := protocol.Errorf(protocol.CodeRefused, "%v. The queue is held and nothing is lost: run it with `baton queue %s resume`",
		cause, c.meta.Name)
	if err := c.commitLocked(holdRecord("", queue.IDs()), notice("%s", kept.Message)); err != nil {
		c.stallLocked(err, func() error { return nil }) // the queue's next step is the retry
	}
	for _, p := range queue {
		c.answerLocked(p.PromptID, reply{err: kept})
	}
}

// putFirstLocked returns the record that releases a prompt and makes it the next.
func (c *chat) putFirstLocked(promptID string) protocol.Record {
	others := slices.DeleteFunc(c.log.State.Queue.IDs(), func(id string) bool { return id == promptID })
	return chatlog.Mux(protocol.KindQueueOrder, protocol.QueueOrder{
		PromptID: promptID, Order: slices.Insert(others, 0, promptID), Next: true,
	})
}

func (c *chat) leftQueueLocked(kind string, p chatlog.Prompt) protocol.Record {
	return chatlog.Mux(kind, protocol.LeftQueue{PromptID: p.PromptID, TurnID: p.TurnID, Queued: len(c.log.State.Queue) - 1})
}

func (c *chat) editQueue(_ *call, p protocol.QueueEditParams) (result protocol.QueueEditResult, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.mutableLocked(); err != nil {
		return result, err
	}
	defer c.advanceLocked()
	queue := c.log.State.Queue
	i := queue.Index(p.PromptID)
	result = protocol.QueueEditResult{SessionID: c.id, PromptID: p.PromptID, Op: p.Op, OK: i >= 0}
	switch {
	case p.Op == protocol.QueueResume:
		result.OK = result.OK || p.PromptID == ""
		if slices.ContainsFunc(queue, func(p chatlog.Prompt) bool { return p.Held }) {
			err = c.commitLocked(append(c.reopeningLocked(),
				chatlog.Mux(protocol.KindQueueResumed, protocol.QueueResumed{Queued: len(queue)}))...)
		}
	case !slices.Contains([]protocol.QueueOp{
		protocol.QueueUpdate, protocol.QueueMove, protocol.QueueSendNow, protocol.QueueInterrupt,
	}, p.Op):
		err = invalid("unknown op %.40q: use update, move, send_now, interrupt or resume", p.Op)
	case p.Op == protocol.QueueMove && (p.Index == nil || *p.Index < 0):
		err = invalid("move needs an index, where 0 is next")
	case i < 0: // it waits no longer, which OK says
	case p.Op == protocol.QueueUpdate:
		edited := protocol.PromptRecord{PromptID: p.PromptID, TurnID: queue[i].TurnID, Control: "local"}
		if edited.Prompt, edited.Text, err = content(p.Prompt, p.Text); err == nil {
			err = c.commitLocked(chatlog.Mux(protocol.KindQueueUpdated, edited))
		}
	case p.Op == protocol.QueueMove:
		order := slices.Insert(slices.Delete(queue.IDs(), i, i+1), min(*p.Index, len(queue)-1), p.PromptID)
		err = c.commitLocked(chatlog.Mux(protocol.KindQueueOrder, protocol.QueueOrder{PromptID: p.PromptID, Order: order}))
	default:
		result.Sent, err = c.sendNowLocked(queue[i], p.Op == protocol.QueueSendNow)
	}
	return result, err
}

func (c *chat) sendNowLocked(p chatlog.Prompt, maySteer bool) (how string, err error) {
	if maySteer && c.canSteerLocked() {
		return "steer", c.steerLocked(p.PromptRecord, c.leftQueueLocked(protocol.KindDequeued, p))
	}
	if err := c.commitLocked(append(c.reopeningLocked(), c.putFirstLocked(p.PromptID))...); err != nil || c.turn == nil {
		return "next", err
	}
	c.cancelLocked()
	return "interrupt", nil
}

func (c *chat) removeQueued(_ *call, p protocol.QueueRemoveParams) (protocol.QueueRemoveDone, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p.SessionID = c.id
	i := c.log.State.Queue.Index(p.PromptID)
	if err := c.mutableLocked(); err != nil || i < 0 {
		return protocol.QueueRemoveDone{QueueRemoveParams: p}, err
	}
	return protocol.QueueRemoveDone{QueueRemoveParams: p, Removed: true}, c.withdrawLocked(c.log.State.Queue[i])
}

func (c *chat) withdrawLocked(p chatlog.Prompt) error {
	if err := c.commitLocked(c.leftQueueLocked(protocol.KindQueueRemoved, p)); err != nil {
		return err
	}
	c.answerLocked(p.PromptID, withdrawn(p.PromptID, p.TurnID))
	return nil
}
