package daemon

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"baton/daemon/internal/agent"
	"baton/daemon/internal/chatlog"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

const maxPromptID = 256

// A promise is the reply that the senders of one prompt wait for.
type promise struct {
	done chan struct{}
	reply
}

// A reply is how a prompt ended.
type reply struct {
	result  json.RawMessage // the agent's
	outcome protocol.PromptOutcome
	err     error
}

// stopped stands in for an agent's result.
func stopped(reason string) json.RawMessage {
	return withMember([]byte("{}"), "stopReason", mustJSON(reason))
}

func withdrawn(promptID, turnID string) reply {
	return reply{result: stopped("cancelled"), outcome: protocol.PromptOutcome{PromptID: promptID, TurnID: turnID, Withdrawn: true}}
}

func (c *chat) promiseLocked(promptID string) *promise {
	if c.promises[promptID] == nil {
		c.promises[promptID] = &promise{done: make(chan struct{})}
	}
	return c.promises[promptID]
}

func (c *chat) answerLocked(promptID string, r reply) {
	if p := c.promises[promptID]; p != nil {
		p.reply = r
		close(p.done)
		delete(c.promises, promptID)
	}
}

// content checks what a person typed, and returns it as blocks and as plain text.
func content(blocks []json.RawMessage, text string) ([]json.RawMessage, string, error) {
	if len(blocks) == 0 {
		if strings.TrimSpace(text) == "" {
			return nil, "", invalid(`the prompt is empty: send "prompt" blocks or "text"`)
		}
		blocks = []json.RawMessage{agent.TextBlock(text)}
	}
	var texts []string
	size := 0
	for _, block := range blocks {
		size += len(block)
		if kind := gjson.GetBytes(block, "type"); kind.Type != gjson.String {
			return nil, "", invalid(`each block of a prompt must be an object with a "type"`)
		} else if kind.Str == "text" {
			texts = append(texts, gjson.GetBytes(block, "text").Str)
		}
	}
	if size > protocol.MaxPrompt {
		return nil, "", invalid("the prompt has %d bytes, and the limit is %d MiB: put the content in a file and name that",
			size, protocol.MaxPrompt>>20)
	}
	return blocks, strings.Join(texts, "\n"), nil
}

func (c *chat) prompt(r *call, params protocol.PromptParams) (jsonrpc.Encoded, error) {
	options := params.Meta.Acpmux
	if len(options.PromptID) > maxPromptID {
		return nil, invalid("promptId is longer than %d bytes", maxPromptID)
	}
	p := protocol.PromptRecord{
		PromptID: cmp.Or(options.PromptID, uuid.NewString()), TurnID: uuid.NewString(), Client: r.client.label(), Control: "local",
	}
	var err error
	if p.Prompt, p.Text, err = content(params.Prompt, params.Text); err != nil {
		return nil, err
	}
	if err := c.admit(r.ctx(), p.PromptID); err != nil {
		return nil, err
	}

	c.mu.Lock()
	accepted, promised, err := c.acceptLocked(r.client, p, options)
	accepted.SessionID, accepted.PromptID = c.id, p.PromptID
	// Under the lock, this precedes the turn's first update.
	told := err == nil && r.Conn.TryNotify(notification(protocol.NotifyPromptAccepted, accepted))
	c.mu.Unlock()
	r.Yield()
	r.Params = nil // the wait may be long, and the prompt large
	if err == nil && !told {
		err = r.Conn.Notify(r.ctx(), protocol.NotifyPromptAccepted, accepted)
	}
	if err != nil {
		return nil, err
	}

	select {
	case <-promised.done:
	case <-r.ctx().Done():
		return nil, protocol.Errorf(protocol.CodeRefused,
			"the connection ended before the turn did: the prompt was accepted, and still runs")
	}
	outcome, result := promised.outcome, gjson.ParseBytes(promised.result)
	outcome.Duplicate = accepted.Duplicate
	return appendObject(nil, result, metaOf(result, mustJSON(outcome))), promised.err
}

// acceptLocked puts a prompt on disk: in the running turn, in a new one, or in the queue.
func (c *chat) acceptLocked(
	cl *client, p protocol.PromptRecord, options protocol.PromptOptions,
) (accepted protocol.PromptAccepted, _ *promise, err error) {
	if err := c.mutableLocked(); err != nil {
		return accepted, nil, err
	}
	c.subscribeLocked(cl)
	if accepted, promised, err := c.repeatLocked(p.PromptID); promised != nil || err != nil {
		accepted.Duplicate = true
		return accepted, promised, err
	}
	state := &c.log.State
	_, othersWait := state.Queue.Next()
	accepted.TurnID = p.TurnID
	switch {
	case options.Steer && c.canSteerLocked():
		accepted.TurnID, accepted.Steer = c.turn.id, true
		err = c.steerLocked(p)
	case options.Steer && options.SteerOnly:
		err = invalid("there is no running turn that this agent can be steered in: send the prompt without steerOnly").
			With(protocol.ErrorData{Reason: protocol.ReasonNoSteering})
	case !othersWait && c.mayStartLocked() && c.readyForTurnLocked():
		err = c.startTurnLocked(p)
	default:
		// A prompt that waits only for the agent to start is as good as running.
		accepted.Queued = othersWait || c.turn != nil || c.leaving != nil
		err = c.enqueueLocked(p, options.Steer && options.Interrupt)
		if accepted.Queued {
			accepted.Position = state.Queue.Index(p.PromptID) + 1
		} else {
			c.starting = p.PromptID
		}
	}
	if err != nil {
		return accepted, nil, err
	}
	promised := c.promiseLocked(p.PromptID)
	c.advanceLocked()
	return accepted, promised, nil
}

func (c *chat) enqueueLocked(p protocol.PromptRecord, interrupt bool) error {
	waiting := len(c.log.State.Queue)
	if waiting >= protocol.MaxQueue {
		return protocol.Errorf(protocol.CodeRefused,
			"%d prompts wait already, and the limit is %d: let some run, or use `baton queue %s drop`",
			waiting, protocol.MaxQueue, c.meta.Name)
	}
	p.Position = waiting + 1
	records := append(c.reopeningLocked(), chatlog.Mux(protocol.KindQueued, p))
	if interrupt {
		records = append(records, c.putFirstLocked(p.PromptID))
	}
	if err := c.commitLocked(records...); err != nil {
		return err
	}
	if interrupt {
		c.cancelLocked()
	}
	return nil
}

// repeatLocked returns the promise of a prompt id that the chat has seen, ever.
func (c *chat) repeatLocked(promptID string) (protocol.PromptAccepted, *promise, error) {
	queue := c.log.State.Queue
	if i := queue.Index(promptID); i >= 0 {
		return protocol.PromptAccepted{TurnID: queue[i].TurnID, Queued: true, Position: i + 1}, c.promiseLocked(promptID), nil
	}
	if c.turn != nil && slices.Contains(c.turn.prompts, promptID) {
		return protocol.PromptAccepted{TurnID: c.turn.id}, c.promiseLocked(promptID), nil
	}
	e, found, err := c.log.Spent(promptID)
	if !found {
		return protocol.PromptAccepted{}, nil, err
	}
	result := protocol.TurnResult{Status: protocol.TurnCompleted, StopReason: "end_turn"} // all that a steer leaves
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
