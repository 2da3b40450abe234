package chat

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"baton/daemon/internal/agent"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/rawjson"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

const maxPromptID = 256

// A promise is the reply that the senders of one prompt wait for.
type promise struct {
	done  chan struct{}
	reply reply
}

// A reply is how a prompt ended.
type reply struct {
	result  json.RawMessage // the agent's
	outcome protocol.PromptOutcome
	err     error
}

// stopped stands in for an agent's result.
func stopped(reason string) json.RawMessage {
	return rawjson.With([]byte("{}"), "stopReason", rawjson.Must(reason))
}

func withdrawn(promptID, turnID string) reply {
	return reply{result: stopped("cancelled"), outcome: protocol.PromptOutcome{PromptID: promptID, TurnID: turnID, Withdrawn: true}}
}

func (q *Queue) promiseLocked(promptID string) *promise {
	if q.promises[promptID] == nil {
		q.promises[promptID] = &promise{done: make(chan struct{})}
	}
	return q.promises[promptID]
}

func (q *Queue) answerLocked(promptID string, r reply) {
	if p := q.promises[promptID]; p != nil {
		p.reply = r
		close(p.done)
		delete(q.promises, promptID)
	}
}

// content checks what a person typed, and returns it as blocks and as plain text.
func content(blocks []json.RawMessage, text string) ([]json.RawMessage, string, error) {
	if len(blocks) == 0 {
		if strings.TrimSpace(text) == "" {
			return nil, "", protocol.Invalidf(`the prompt is empty: send "prompt" blocks or "text"`)
		}
		blocks = []json.RawMessage{agent.TextBlock(text)}
	}
	var texts []string
	size := 0
	for _, block := range blocks {
		size += len(block)
		if kind := gjson.GetBytes(block, "type"); kind.Type != gjson.String {
			return nil, "", protocol.Invalidf(`each block of a prompt must be an object with a "type"`)
		} else if kind.Str == "text" {
			texts = append(texts, gjson.GetBytes(block, "text").Str)
		}
	}
	if size > protocol.MaxPrompt {
		return nil, "", protocol.Invalidf("the prompt has %d bytes, and the limit is %d MiB: put the content in a file and name that",
			size, protocol.MaxPrompt>>20)
	}
	return blocks, strings.Join(texts, "\n"), nil
}

// Prompt accepts a prompt, and answers when its turn has ended.
func (q *Queue) Prompt(r *Call, params protocol.PromptParams) (jsonrpc.Encoded, error) {
	options := params.Meta.Acpmux
	if len(options.PromptID) > maxPromptID {
		return nil, protocol.Invalidf("promptId is longer than %d bytes", maxPromptID)
	}
	p := protocol.PromptRecord{
		PromptID: cmp.Or(options.PromptID, uuid.NewString()), TurnID: uuid.NewString(), Client: r.Client.Label(), Control: "local",
	}
	var err error
	if p.Prompt, p.Text, err = content(params.Prompt, params.Text); err != nil {
		return nil, err
	}
	if err := q.chat.Memory.admit(r.Context(), p.PromptID); err != nil {
		return nil, err
	}

	q.chat.mu.Lock()
	accepted, promised, err := q.acceptLocked(r.Client, p, options)
	accepted.SessionID, accepted.PromptID = q.chat.id, p.PromptID
	// Under the lock, this precedes the turn's first update.
	told := err == nil && r.Request.Conn.TryNotify(Notification(protocol.NotifyPromptAccepted, accepted))
	q.chat.mu.Unlock()
	r.Request.Yield()
	r.Request.Params = nil // the wait may be long, and the prompt large
	if err == nil && !told {
		err = r.Request.Conn.Notify(r.Context(), protocol.NotifyPromptAccepted, accepted)
	}
	if err != nil {
		return nil, err
	}

	select {
	case <-promised.done:
	case <-r.Context().Done():
		if r.Request.Cancelled() {
			q.takeBack(p.PromptID)
		}
	}
	select {
	case <-promised.done:
	case <-r.Request.Conn.Context().Done():
		return nil, protocol.Errorf(protocol.CodeRefused,
			"the connection ended before the turn did: the prompt was accepted, and still runs")
	}
	outcome, result := promised.reply.outcome, gjson.ParseBytes(promised.reply.result)
	outcome.Duplicate = accepted.Duplicate
	return rawjson.AppendObject(nil, result, rawjson.MetaOf(result, rawjson.Must(outcome))), promised.reply.err
}

// takeBack withdraws a prompt that waits, and cancels the turn of one that has started it.
// A steer cannot be unsaid, and a frozen queue cannot change.
func (q *Queue) takeBack(promptID string) {
	c := q.chat
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := c.log.State.Queue.Index(promptID); i >= 0 && c.mutableLocked() == nil {
		c.home.Warn("cannot withdraw a prompt", q.withdrawLocked(c.log.State.Queue[i]))
	} else if t := c.turns.current; t != nil && t.prompts[0] == promptID {
		c.turns.cancelLocked()
	}
}

// acceptLocked puts a prompt on disk: in the running turn, in a new one, or in the queue.
func (q *Queue) acceptLocked(
	cl Client, p protocol.PromptRecord, options protocol.PromptOptions,
) (accepted protocol.PromptAccepted, _ *promise, err error) {
	c := q.chat
	if err := c.mutableLocked(); err != nil {
		return accepted, nil, err
	}
	c.Readers.subscribeLocked(cl)
	if accepted, promised, err := q.repeatLocked(p.PromptID); promised != nil || err != nil {
		accepted.Duplicate = true
		return accepted, promised, err
	}
	state := &c.log.State
	_, othersWait := state.Queue.Next()
	accepted.TurnID = p.TurnID
	switch {
	case options.Steer && c.turns.canSteerLocked():
		accepted.TurnID, accepted.Steer = c.turns.current.id, true
		err = c.turns.steerLocked(p)
	case options.Steer && options.SteerOnly:
		err = protocol.Invalidf("there is no running turn that this agent can be steered in: send the prompt without steerOnly").
			With(protocol.ErrorData{Reason: protocol.ReasonNoSteering})
	case !othersWait && q.mayStartLocked() && c.Memory.readyForTurnLocked():
		err = c.turns.startLocked(p)
	default:
		// A prompt that waits only for the agent to start is not reported as queued.
		accepted.Queued = othersWait || c.turns.current != nil || c.claim != nil || c.loan != nil
		err = q.enqueueLocked(p, options.Steer && options.Interrupt)
		if accepted.Queued {
			accepted.Position = state.Queue.Index(p.PromptID) + 1
		} else {
			q.starting = p.PromptID
		}
	}
	if err != nil {
		return accepted, nil, err
	}
	if c.loan != nil && !accepted.Steer {
		c.home.Warn("cannot log a note", c.appendLocked(chatlog.Notice(lentNotice)))
	}
	promised := q.promiseLocked(p.PromptID)
	q.advanceLocked()
	return accepted, promised, nil
}

func (q *Queue) enqueueLocked(p protocol.PromptRecord, interrupt bool) error {
	waiting := len(q.chat.log.State.Queue)
	if waiting >= protocol.MaxQueue {
		return protocol.Errorf(protocol.CodeRefused,
			"%d prompts wait already, and the limit is %d: let some run, or use `baton queue %s drop`",
			waiting, protocol.MaxQueue, q.chat.meta.Name)
	}
	p.Position = waiting + 1
	records := append(q.chat.reopeningLocked(), chatlog.Mux(protocol.KindQueued, p))
	if interrupt {
		records = append(records, q.putFirstLocked(p.PromptID))
	}
	if err := q.chat.commitLocked(records...); err != nil {
		return err
	}
	if interrupt {
		q.chat.turns.cancelLocked()
	}
	return nil
}

// repeatLocked returns the promise for a prompt whose id the chat has seen before, or nil.
func (q *Queue) repeatLocked(promptID string) (protocol.PromptAccepted, *promise, error) {
	queue := q.chat.log.State.Queue
	if i := queue.Index(promptID); i >= 0 {
		return protocol.PromptAccepted{TurnID: queue[i].TurnID, Queued: true, Position: i + 1}, q.promiseLocked(promptID), nil
	}
	if q.chat.turns.current != nil && slices.Contains(q.chat.turns.current.prompts, promptID) {
		return protocol.PromptAccepted{TurnID: q.chat.turns.current.id}, q.promiseLocked(promptID), nil
	}
	e, found, err := q.chat.log.Spent(promptID)
	if !found {
		return protocol.PromptAccepted{}, nil, err
	}
	result := protocol.TurnResult{Status: protocol.TurnCompleted, StopReason: "end_turn"} // a steer has no result of its own
	if err := json.Unmarshal([]byte(e.Msg("").Raw), &result); err != nil {
		return protocol.PromptAccepted{}, nil, err
	}
	p := &promise{make(chan struct{}), replyOf(result)}
	close(p.done)
	if e.Kind == protocol.KindQueueRemoved {
		p.reply = withdrawn(promptID, result.TurnID)
	}
	return protocol.PromptAccepted{TurnID: result.TurnID}, p, nil
}

func replyOf(result protocol.TurnResult) reply {
	r := reply{
		result: stopped(result.StopReason),
		outcome: protocol.PromptOutcome{
			PromptID: result.PromptID, TurnID: result.TurnID, TurnSeq: result.TurnSeq, Status: result.Status,
		},
	}
	if result.Status == protocol.TurnFailed {
		r.err = protocol.Errorf(cmp.Or(result.Code, protocol.CodeRefused), "%s", result.Error)
	}
	return r
}
