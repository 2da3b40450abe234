package chat

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/agent"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/rawjson"
	"baton/daemon/protocol"
)

// turns runs a chat's turns, one at a time.
type turns struct {
	chat    *Chat
	current *turn
}

// A turn is a prompt that the agent is working on, with the steers that joined it.
type turn struct {
	id        string
	run       *run
	cancelled context.Context
	cancel    context.CancelFunc
	told      context.Context // ends once the cancel is on its way to the agent, or the turn is over
	tell      context.CancelFunc
	answered  chan struct{} // closed once the agent has answered the first prompt
	done      chan struct{}
	briefed   bool // its prompt comes with the briefing
	command   bool // its prompt begins with a slash

	// Guarded by the chat's mutex.
	prompts  []string      // their ids, the first one's first
	lastSent chan struct{} // closed once the newest of them is on its way
	calls    int           // to the agent, unanswered
	result   json.RawMessage
	err      error
	said     message // the agent's latest, in a command
}

// startLocked flushes the start of a turn before the agent hears of it, so
// that no crash makes a prompt start twice.
func (ts *turns) startLocked(p protocol.PromptRecord, before ...protocol.Record) error {
	if err := ts.endOrphanedLocked(); err != nil {
		return err
	}
	history, m := ts.chat.log.View(), ts.chat.meta
	started := turnStarted{chatlog.Clip(p.Text, chatlog.PreviewLength), p.Client, p.PromptID, p.TurnID}
	if err := ts.chat.commitLocked(append(before, userMessage(p), chatlog.Mux(protocol.KindTurnStarted, started))...); err != nil {
		return err
	}
	t := &turn{id: p.TurnID, run: ts.chat.Runner.run, answered: make(chan struct{}), done: make(chan struct{}), command: strings.HasPrefix(p.Text, "/")}
	t.cancelled, t.cancel = context.WithCancel(context.Background())
	t.told, t.tell = context.WithCancel(context.Background())
	ts.current, ts.chat.Runner.run.worked = t, true
	t.briefed = !isCommand(p.Text, ts.chat.log.State.Commands)
	ts.callAgentLocked(t, p, func() ([]json.RawMessage, error) {
		if !t.briefed {
			return nil, nil
		}
		return briefing(m, history)
	})
	return nil
}

func (ts *turns) canSteerLocked() bool {
	return ts.current != nil && ts.current.cancelled.Err() == nil && ts.current.run.usable() && ts.chat.meta.CanSteer()
}

func (ts *turns) steerLocked(p protocol.PromptRecord, before ...protocol.Record) error {
	p.TurnID, p.Steer = ts.current.id, true
	if err := ts.chat.commitLocked(append(before, userMessage(p))...); err != nil {
		return err
	}
	ts.callAgentLocked(ts.current, p, func() ([]json.RawMessage, error) { return nil, nil })
	return nil
}

// callAgentLocked sends a prompt of the turn after the earlier ones. The turn
// ends when the agent has answered them all.
func (ts *turns) callAgentLocked(t *turn, p protocol.PromptRecord, prefix func() ([]json.RawMessage, error)) {
	c := ts.chat
	before, sent := t.lastSent, make(chan struct{})
	t.lastSent, t.prompts = sent, append(t.prompts, p.PromptID)
	t.calls++
	if len(p.Prompt) == 0 {
		p.Prompt = []json.RawMessage{agent.TextBlock(p.Text)}
	}
	params := agent.PromptParams{SessionID: c.meta.AgentSessionID, Meta: agent.PromptMeta{Steer: p.Steer}}
	c.home.Tasks.Go(func() {
		if before != nil {
			<-before
		}
		blocks, err := prefix()
		var result json.RawMessage
		params.Prompt = slices.Concat(blocks, p.Prompt)
		if err != nil || p.Steer && t.inject(params) {
			close(sent)
		} else {
			result, err = t.call(params, sent)
		}
		if !p.Steer {
			close(t.answered)
		}
		c.home.Warn("cannot tell where an agent works", c.Memory.followAgent())

		c.mu.Lock()
		defer c.mu.Unlock()
		if !p.Steer {
			t.result, t.err = result, err
		} else if err != nil {
			c.Queue.answerLocked(p.PromptID, reply{err: err})
		}
		t.calls--
		if t.calls == 0 {
			ts.finishLocked(t)
		}
	})
}

// inject reports whether the agent took a steer into its running turn. If not, the steer is
// to go as a prompt: at once to an agent without the method, as acpmux sends it, and to
// any other when that turn has ended.
func (t *turn) inject(params agent.PromptParams) bool {
	result, err := agent.Steer.Call(t.cancelled, t.run.agent, params.Steer())
	if !result.Taken() && protocol.Code(err) != protocol.CodeUnknownMethod {
		<-t.answered
	}
	return result.Taken() || t.cancelled.Err() != nil
}

func (t *turn) call(params agent.PromptParams, sent chan<- struct{}) (result json.RawMessage, err error) {
	a := t.run.agent
	wait, err := a.Start(t.run.ctx, string(agent.Prompt), params)
	close(sent)
	if err == nil {
		defer t.forwardCancel(params.SessionID)() // only now can it not overtake the prompt
		err = wait(context.Background(), &result) // at the latest, until the agent is gone
	}
	switch {
	case t.run.ctx.Err() != nil: // an agent that is being ended may answer anything, even that it has finished
		return nil, t.run.stopped()
	case err != nil:
		return nil, a.Explain(err)
	}
	return result, nil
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

func (ts *turns) finishLocked(t *turn) {
	c := ts.chat
	result := protocol.TurnResult{
		Status: protocol.TurnCompleted, StopReason: cmp.Or(gjson.GetBytes(t.result, "stopReason").Str, "end_turn"),
	}
	stopping := c.home.Ctx.Err() != nil && t.cancelled.Err() == nil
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
		c.home.Warn("cannot save a chat", c.changeLocked((*meta).briefed))
	}
	c.Memory.markOwnTurnLocked(t)
	c.Permissions.dismissAllLocked()
	c.Readers.unread = len(c.Readers.subscribers) == 0
	var err error
	if stopping { // the turn stays open, as after a crash, so the next daemon continues it
		result.TurnID, result.PromptID = t.id, t.prompts[0]
		err = c.commitLocked(chatlog.Notice("The daemon is stopping, and cuts this turn."))
	} else {
		result, err = ts.endLocked(result)
	}
	if err != nil {
		c.stallLocked(err, c.repair)
	}
	for _, promptID := range t.prompts {
		r := replyOf(result)
		r.outcome.PromptID, r.err = promptID, cmp.Or(err, r.err)
		if t.err == nil {
			r.result = rawjson.With(t.result, "stopReason", rawjson.Must(result.StopReason))
		}
		c.Queue.answerLocked(promptID, r)
	}
	ts.current = nil
	t.run.busyUntil(time.Now())
	t.cancel()
	t.tell()
	close(t.done)
	c.Queue.advanceLocked()
}

var cancelledTurn = protocol.TurnResult{Status: protocol.TurnCancelled, StopReason: "cancelled"}

// endOrphanedLocked ends a turn that the log shows as running and that no
// agent works on.
func (ts *turns) endOrphanedLocked() error {
	if ts.chat.log.State.Turn == nil || ts.chat.log.State.Frozen != nil || ts.chat.log.State.Left != nil {
		return nil
	}
	_, err := ts.endLocked(cancelledTurn)
	return err
}

// endLocked logs the end of the log's open turn, and what follows from it.
// The result goes last, so a crash in between only repeats this.
func (ts *turns) endLocked(result protocol.TurnResult) (protocol.TurnResult, error) {
	open, queue := ts.chat.log.State.Turn, ts.chat.log.State.Queue
	result.TurnID, result.TurnSeq, result.PromptID = open.TurnID, open.TurnSeq, open.PromptID
	ended := turnEnded{result.StopReason, result.Error, result.Code, open.TurnID, open.TurnSeq}
	records := []protocol.Record{chatlog.Mux(protocol.KindTurnEnd, ended)}
	switch {
	case result.Status == protocol.TurnFailed:
		records[0].Kind = protocol.KindTurnError
		if len(queue) > 0 {
			records = append(records, holdRecord(open.TurnID, queue.IDs()))
		}
	case result.Status == protocol.TurnCancelled && (open.Cut || ts.current == nil):
		continuing, err := ts.continueLocked()
		if err != nil {
			return result, err
		}
		records = append(records, continuing...)
	}
	return result, ts.chat.commitLocked(append(records, chatlog.Mux(protocol.KindTurnResult, result))...)
}

func (ts *turns) cancelLocked() {
	if ts.current != nil {
		ts.current.cancel()
		ts.chat.Permissions.dismissAllLocked()
	}
}

// An Urgency says what becomes of a running turn when someone asks for the chat.
type Urgency int

// The urgencies.
const (
	IfIdle Urgency = iota // the request is refused
	AfterTurn
	Interrupt
	InterruptAndContinue
)

// await returns once the running turn has ended, which it waits for or brings about, for a
// move if it names one. With force it also returns if a cancelled turn does not end in time.
func (ts *turns) await(ctx context.Context, when Urgency, moveID string, force bool) (err error) {
	c := ts.chat
	c.mu.Lock()
	t, name := ts.current, c.meta.Name
	if t != nil && when >= Interrupt {
		// A turn that the person has cancelled is not one that the caller cut.
		if when == InterruptAndContinue && t.cancelled.Err() == nil {
			err = c.commitLocked(chatlog.Mux(protocol.KindTurnCut, turnCut{t.id, moveID}))
		}
		if err == nil {
			ts.cancelLocked()
		}
	}
	c.mu.Unlock()

	var grace <-chan time.Time
	switch {
	case t == nil || err != nil:
		return err
	case when >= Interrupt:
		grace = time.After(c.host.InterruptTimeout)
	case when == IfIdle:
		return InTurnError(name)
	}
	select {
	case <-t.done:
	case <-grace:
		if !force {
			return protocol.RefusedBusy.Errorf("the agent of chat %s did not stop within %v: close the chat to end it",
				name, c.host.InterruptTimeout)
		}
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

// InTurnError refuses a request that would neither wait for a turn nor cut it.
func InTurnError(name string) error {
	return protocol.RefusedBusy.Errorf("chat %s is in a turn: wait for it to end, or interrupt it", name)
}
