package chat

import (
	"slices"

	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

// A Queue takes a chat's prompts, and decides when each runs. The prompts are kept in the log.
type Queue struct {
	chat       *Chat
	promises   map[string]*promise // by prompt id
	starting   string              // the last prompt that had only the agent's start to wait for
	continuing bool                // a cut turn goes on unasked once the agent has loaded
}

// advanceLocked takes the queue's next step. Every change that may allow one
// ends by calling it, and it is where a move holds the queue back.
func (q *Queue) advanceLocked() {
	c := q.chat
	defer c.noteStatusLocked()
	if c.preparation.advanceLocked(); !q.mayStartLocked() {
		return
	}
	switch next, waiting := c.log.State.Queue.Next(); {
	case !waiting:
	case c.Runner.run == nil:
		c.Runner.launchLocked(c.Runner.resume)
	case c.Memory.readyForTurnLocked():
		q.continuing = false
		if err := c.turns.startLocked(next.PromptRecord, q.leftRecordLocked(protocol.KindDequeued, next)); err != nil {
			q.failLocked(err)
		}
	}
}

func (q *Queue) mayStartLocked() bool {
	return q.chat.meta.Setup == nil && q.chat.loan == nil && q.freeLocked()
}

// freeLocked reports whether the chat is this daemon's to work in, and is in no turn.
func (q *Queue) freeLocked() bool {
	c := q.chat
	return c.turns.current == nil && c.claim == nil && !c.log.State.Closed() && c.home.Ctx.Err() == nil && c.mutableLocked() == nil
}

// failLocked holds the prompts that cannot start, and tells their senders.
func (q *Queue) failLocked(cause error) {
	q.continuing = false
	queue := q.chat.log.State.Queue
	if _, waiting := queue.Next(); !waiting {
		return
	}
	kept := protocol.Errorf(protocol.CodeRefused, "%v. The queue is held and nothing is lost: run it with `baton queue %s resume`",
		cause, q.chat.meta.Name)
	if err := q.chat.commitLocked(holdRecord("", queue.IDs()), chatlog.Notice("%s", kept.Message)); err != nil {
		q.chat.stallLocked(err, func() error { return nil }) // the queue's next step is the retry
	}
	for _, p := range queue {
		q.answerLocked(p.PromptID, reply{err: kept})
	}
}

// putFirstLocked returns the record that releases a prompt and makes it the next.
func (q *Queue) putFirstLocked(promptID string) protocol.Record {
	others := slices.DeleteFunc(q.chat.log.State.Queue.IDs(), func(id string) bool { return id == promptID })
	return chatlog.Mux(protocol.KindQueueOrder, protocol.QueueOrder{
		PromptID: promptID, Order: slices.Insert(others, 0, promptID), Next: true,
	})
}

func (q *Queue) leftRecordLocked(kind string, p chatlog.Prompt) protocol.Record {
	return chatlog.Mux(kind, protocol.LeftQueue{PromptID: p.PromptID, TurnID: p.TurnID, Queued: len(q.chat.log.State.Queue) - 1})
}

// Edit changes, moves, hurries or releases waiting prompts.
func (q *Queue) Edit(_ *Call, p protocol.QueueEditParams) (result protocol.QueueEditResult, err error) {
	c := q.chat
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.mutableLocked(); err != nil {
		return result, err
	}
	defer q.advanceLocked()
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
		err = protocol.Invalidf("unknown op %.40q: use update, move, send_now, interrupt or resume", p.Op)
	case p.Op == protocol.QueueMove && (p.Index == nil || *p.Index < 0):
		err = protocol.Invalidf("move needs an index, where 0 is next")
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
		result.Sent, err = q.sendNowLocked(queue[i], p.Op == protocol.QueueSendNow)
	}
	return result, err
}

func (q *Queue) sendNowLocked(p chatlog.Prompt, maySteer bool) (how string, err error) {
	c := q.chat
	if maySteer && c.turns.canSteerLocked() {
		return "steer", c.turns.steerLocked(p.PromptRecord, q.leftRecordLocked(protocol.KindDequeued, p))
	}
	if err := c.commitLocked(append(c.reopeningLocked(), q.putFirstLocked(p.PromptID))...); err != nil || c.turns.current == nil {
		return "next", err
	}
	c.turns.cancelLocked()
	return "interrupt", nil
}

// Remove withdraws a waiting prompt.
func (q *Queue) Remove(_ *Call, p protocol.QueueRemoveParams) (protocol.QueueRemoveDone, error) {
	q.chat.mu.Lock()
	defer q.chat.mu.Unlock()
	p.SessionID = q.chat.id
	i := q.chat.log.State.Queue.Index(p.PromptID)
	if err := q.chat.mutableLocked(); err != nil || i < 0 {
		return protocol.QueueRemoveDone{QueueRemoveParams: p}, err
	}
	return protocol.QueueRemoveDone{QueueRemoveParams: p, Removed: true}, q.withdrawLocked(q.chat.log.State.Queue[i])
}

func (q *Queue) withdrawLocked(p chatlog.Prompt) error {
	if err := q.chat.commitLocked(q.leftRecordLocked(protocol.KindQueueRemoved, p)); err != nil {
		return err
	}
	q.answerLocked(p.PromptID, withdrawn(p.PromptID, p.TurnID))
	return nil
}

func (q *Queue) withdrawAllLocked(queue chatlog.Queue) {
	for _, p := range queue {
		q.answerLocked(p.PromptID, withdrawn(p.PromptID, p.TurnID))
	}
}

// Cancel cancels the running turn, or the set-up command.
func (q *Queue) Cancel(*Call, protocol.SessionRef) (protocol.Empty, error) {
	q.chat.mu.Lock()
	defer q.chat.mu.Unlock()
	if q.chat.preparation.cancelLocked() {
		return protocol.Empty{}, nil
	}
	// A prompt that was accepted as not queued waits only for the agent to start.
	// To its sender, it is the running turn.
	if next, ok := q.chat.log.State.Queue.Next(); ok && next.PromptID == q.starting && q.mayStartLocked() {
		return protocol.Empty{}, q.withdrawLocked(next)
	}
	q.chat.turns.cancelLocked()
	return protocol.Empty{}, nil
}

// holdInheritedLocked returns the records that hold the prompts for which no sender waits,
// and say why. A prompt whose sender is here to read that runs.
func (q *Queue) holdInheritedLocked(why string) []protocol.Record {
	held := slices.DeleteFunc(q.chat.log.State.Queue.IDs(), func(id string) bool { return q.promises[id] != nil })
	if len(held) == 0 {
		return nil
	}
	return []protocol.Record{holdRecord("", held), chatlog.Notice(why+HeldQueue, q.chat.meta.Name)}
}
