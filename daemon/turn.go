package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/agent"
	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

// A turn is a prompt that the agent is working on, with the steers that joined it.
type turn struct {
	id        string
	run       *run
	cancelled context.Context
	cancel    context.CancelFunc
	told      context.Context // ends once the cancel is on its way to the agent, or the turn is over
	tell      context.CancelFunc
	done      chan struct{}
	briefed   bool // its prompt comes with all that the model is owed

	// Guarded by the chat's mutex.
	prompts  []string      // their ids, the first one's first
	lastSent chan struct{} // closed once the newest of them is on its way
	calls    int           // to the agent, unanswered
	result   json.RawMessage
	err      error
}

// startTurnLocked flushes the start of a turn before the agent hears of it, so
// that no crash makes a prompt start twice.
func (c *chat) startTurnLocked(p protocol.PromptRecord, before ...protocol.Record) error {
	if err := c.endOrphanedTurnLocked(); err != nil {
		return err
	}
	history, m := c.log.View(), c.meta
	started := turnStarted{chatlog.Clip(p.Text, chatlog.PreviewLength), p.Client, p.PromptID, p.TurnID}
	if err := c.commitLocked(append(before, userMessage(p), chatlog.Mux(protocol.KindTurnStarted, started))...); err != nil {
		return err
	}
	t := &turn{id: p.TurnID, run: c.run, done: make(chan struct{})}
	t.cancelled, t.cancel = context.WithCancel(context.Background())
	t.told, t.tell = context.WithCancel(context.Background())
	c.turn, c.run.worked = t, true
	t.briefed = !isCommand(p.Text, c.log.State.Commands)
	c.callAgentLocked(t, p, func() ([]json.RawMessage, error) {
		if !t.briefed {
			return nil, nil
		}
		return briefing(m, history)
	})
	return nil
}

func (c *chat) canSteerLocked() bool {
	return c.turn != nil && c.turn.cancelled.Err() == nil && c.turn.run.usable() && c.meta.CanSteer()
}

func (c *chat) steerLocked(p protocol.PromptRecord, before ...protocol.Record) error {
	p.TurnID, p.Steer = c.turn.id, true
	if err := c.commitLocked(append(before, userMessage(p))...); err != nil {
		return err
	}
	c.callAgentLocked(c.turn, p, func() ([]json.RawMessage, error) { return nil, nil })
	return nil
}

// callAgentLocked sends a prompt of the turn after the earlier ones. The turn
// ends when the agent has answered them all.
func (c *chat) callAgentLocked(t *turn, p protocol.PromptRecord, prefix func() ([]json.RawMessage, error)) {
	before, sent := t.lastSent, make(chan struct{})
	t.lastSent, t.prompts = sent, append(t.prompts, p.PromptID)
	t.calls++
	if len(p.Prompt) == 0 {
		p.Prompt = []json.RawMessage{agent.TextBlock(p.Text)}
	}
	params := agent.PromptParams{SessionID: c.meta.AgentSessionID, Meta: agent.PromptMeta{Steer: p.Steer}}
	c.daemon.tasks.Go(func() {
		if before != nil {
			<-before
		}
		blocks, err := prefix()
		var result json.RawMessage
		params.Prompt = slices.Concat(blocks, p.Prompt)
		if err == nil {
			result, err = t.call(params, sent)
		} else {
			close(sent)
		}
		c.daemon.warn("cannot tell where an agent works", c.followAgent())

		c.mu.Lock()
		defer c.mu.Unlock()
		if !p.Steer {
			t.result, t.err = result, err
		} else if err != nil {
			c.answerLocked(p.PromptID, reply{err: err})
		}
		t.calls--
		if t.calls == 0 {
			c.finishTurnLocked(t)
		}
	})
}

func (t *turn) call(params agent.PromptParams, sent chan<- struct{}) (result json.RawMessage, err error) {
	a := t.run.agent
	wait, err := a.Start(t.run.ctx, string(agent.Prompt), params)
	close(sent)
	if err == nil {
		defer t.forwardCancel(params.SessionID)() // only now can it not overtake the prompt
		err = wait(context.Background(), &result) // at the latest, until the agent is gone
	}
	if err != nil && t.run.stopped() == nil {
		err = a.Explain(err)
	} else if err != nil {
		err = t.run.stopped()
	}
	return result, err
}

// forwardCancel tells the agent if the turn is cancelled before stop is called.
// Once stop has returned nothing more is sent, so no cancel reaches the next turn.
func (t *turn) forwardCancel(sessionID string) (stop func()) {
	sent := make(chan struct{})
	disarm := context.AfterFunc(t.cancelled, func() {
		defer close(sent)
		defer t.tell()
		// This fails only if the agent is gone.
		_ = t.run.agent.Notify(t.run.ctx, string(protocol.SessionCancel), protocol.SessionRef{SessionID: sessionID})
	})
	return func() {
		if !disarm() {
			<-sent
		}
	}
}

// awaitTold holds back an answer to the agent until it has heard of a cancel. An
// agent that is refused a tool first takes that for a plain no, and works on.
func (t *turn) awaitTold(ctx context.Context) {
	if t == nil || t.cancelled.Err() == nil {
		return
	}
	select {
	case <-t.told.Done():
	case <-ctx.Done():
	}
}

func (c *chat) finishTurnLocked(t *turn) {
	result := protocol.TurnResult{
		Status: protocol.TurnCompleted, StopReason: cmp.Or(gjson.GetBytes(t.result, "stopReason").Str, "end_turn"),
	}
	// An agent that is being ended may answer anything, even that it has finished.
	stopping := c.daemon.ctx.Err() != nil && t.cancelled.Err() == nil
	switch {
	case stopping:
		result = cancelledTurn
	case t.err == nil && result.StopReason != "cancelled": // it completed
	case t.err == nil, errors.Is(t.err, errStopped), t.cancelled.Err() != nil:
		result = cancelledTurn
	default:
		result = protocol.TurnResult{
			Status: protocol.TurnFailed, Error: t.err.Error(), Code: cmp.Or(protocol.Code(t.err), protocol.CodeInternal),
		}
	}
	if result.Status == protocol.TurnCompleted && t.briefed {
		c.daemon.warn("cannot save a chat", c.changeLocked(func(m *meta) {
			m.Preamble, m.MovedFrom, m.Hops, m.CutCommands = false, "", nil, nil
		}))
	}
	c.markOwnTurnLocked(t)
	c.dismissQuestionsLocked()
	c.unread = len(c.subscribers) == 0
	var err error
	if stopping { // the turn stays open, as after a crash, so the next daemon continues it
		result.TurnID, result.PromptID = t.id, t.prompts[0]
		err = c.commitLocked(notice("The daemon is stopping, and cuts this turn."))
	} else {
		result, err = c.endTurnLocked(result)
	}
	if err != nil {
		c.stallLocked(err, c.repair)
	}
	for _, promptID := range t.prompts {
		r := replyOf(result)
		r.outcome.PromptID, r.err = promptID, cmp.Or(err, r.err)
		if t.err == nil {
			r.result = withMember(t.result, "stopReason", mustJSON(result.StopReason))
		}
		c.answerLocked(promptID, r)
	}
	c.turn = nil
	t.run.busyUntil(time.Now())
	t.cancel()
	t.tell()
	close(t.done)
	c.advanceLocked()
}

var cancelledTurn = protocol.TurnResult{Status: protocol.TurnCancelled, StopReason: "cancelled"}

// endOrphanedTurnLocked ends a turn that the log shows as running and that no
// agent works on.
func (c *chat) endOrphanedTurnLocked() error {
	if c.log.State.Turn == nil || c.log.State.Frozen != nil || c.log.State.Left != nil {
		return nil
	}
	_, err := c.endTurnLocked(cancelledTurn)
	return err
}

// endTurnLocked logs the end of the log's open turn, and what follows from it.
// The result goes last, so a crash in between only repeats this.
func (c *chat) endTurnLocked(result protocol.TurnResult) (protocol.TurnResult, error) {
	open, queue := c.log.State.Turn, c.log.State.Queue
	result.TurnID, result.TurnSeq, result.PromptID = open.TurnID, open.TurnSeq, open.PromptID
	ended := turnEnded{result.StopReason, result.Error, result.Code, open.TurnID, open.TurnSeq}
	records := []protocol.Record{chatlog.Mux(protocol.KindTurnEnd, ended)}
	switch {
	case result.Status == protocol.TurnFailed:
		records[0].Kind = protocol.KindTurnError
		if len(queue) > 0 {
			records = append(records, holdRecord(open.TurnID, queue.IDs()))
		}
	case result.Status == protocol.TurnCancelled && (open.Cut || c.turn == nil):
		continuing, err := c.continueLocked()
		if err != nil {
			return result, err
		}
		records = append(records, continuing...)
	}
	return result, c.commitLocked(append(records, chatlog.Mux(protocol.KindTurnResult, result))...)
}

func (c *chat) cancel(*call, protocol.SessionRef) (protocol.Empty, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A prompt that was accepted as not queued waits only for the agent to start.
	// To its sender, it is the running turn.
	if next, ok := c.log.State.Queue.Next(); ok && next.PromptID == c.starting && c.mayStartLocked() {
		return protocol.Empty{}, c.withdrawLocked(next)
	}
	c.cancelLocked()
	return protocol.Empty{}, nil
}

func (c *chat) cancelLocked() {
	if c.turn != nil {
		c.turn.cancel()
		c.dismissQuestionsLocked()
	}
}
