package chat

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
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

// Permissions answers an agent's requests for permission, and its forms: by the chat's policy, or by asking.
type Permissions struct {
	chat    *Chat
	pending []*question
}

// A question is a permission request that waits for an answer.
type question struct {
	asked  protocol.PermissionRequest
	answer chan agent.PermissionResult
	turn   *turn // nil if the agent asked outside one
}

func dismissed() agent.PermissionResult {
	return agent.PermissionResult{Outcome: protocol.PermissionOutcome{Outcome: "cancelled"}}
}

func selected(optionID string) agent.PermissionResult {
	if optionID == "" {
		return dismissed()
	}
	return agent.PermissionResult{Outcome: protocol.PermissionOutcome{Outcome: "selected", OptionID: optionID}}
}

// askingModes has, for each family, the mode in which its agent asks before it
// acts, so that the chat's policy decides. OpenCode has none; package harness gives it rules.
var askingModes = map[string]string{"claude": "default", "codex": "read-only", "gemini": "default"}

// asks is false for a mode that is known to let an agent act unasked.
func asks(family, mode string) bool {
	asking, known := askingModes[family]
	return !known || slices.Contains([]string{asking, "default", "plan", ""}, mode)
}

// decide returns the option that a policy picks. It goes by kind, since agents
// change their option ids. An approval is for once only, so that a narrower
// policy takes effect at once.
func decide(policy protocol.Policy, request json.RawMessage) (optionID string, decided bool) {
	option := func(kind string) string { return gjson.GetBytes(request, `options.#(kind=="`+kind+`").optionId`).Str }
	needs := protocol.PolicyApproveAll
	switch gjson.GetBytes(request, "toolCall.kind").Str {
	case "read", "search":
		needs = protocol.PolicyApproveReads
	case "edit":
		needs = protocol.PolicyApproveEdits
	}
	switch {
	case policy == protocol.PolicyDenyAll:
		return cmp.Or(option("reject_once"), option("reject_always")), true
	case policy == protocol.PolicyApproveAll:
		optionID = cmp.Or(option("allow_once"), option("allow_always"))
	case !needs.WiderThan(policy):
		optionID = option("allow_once")
	}
	return optionID, optionID != ""
}

// ask serves the agent's permission request.
func (ps *Permissions) ask(ctx context.Context, r *jsonrpc.Request, request json.RawMessage) (agent.PermissionResult, error) {
	return ps.await(ctx, protocol.PermissionRequest{AgentRequestID: r.ID, Request: request})
}

// elicit serves the agent's form. It waits as a permission request does, so a client
// that knows only those sees it too, and can skip it.
func (ps *Permissions) elicit(ctx context.Context, r *jsonrpc.Request, params json.RawMessage) (agent.ElicitResult, error) {
	form := gjson.ParseBytes(params)
	if form.Get("mode").Str != "form" {
		return agent.ElicitResult{}, protocol.Invalidf("only a form can be shown")
	}
	const request = `{"sessionId":%s,"toolCall":{"toolCallId":%s,"title":%s,"kind":"other"},` +
		`"options":[{"optionId":%q,"name":"Skip","kind":"reject_once"}]}`
	text := func(member string) []byte { return rawjson.Must(form.Get(member).Str) }
	answer, err := ps.await(ctx, protocol.PermissionRequest{
		AgentRequestID: r.ID, Elicitation: params,
		Request: fmt.Appendf(nil, request, text("sessionId"), text("toolCallId"), text("message"), protocol.OptionSkip),
	})
	switch {
	case answer.Answers != nil:
		return agent.ElicitResult{Action: "accept", Content: answer.Answers}, err
	case answer.Outcome.OptionID == protocol.OptionSkip:
		return agent.ElicitResult{Action: "decline"}, err
	}
	return agent.ElicitResult{Action: "cancel"}, err
}

// await returns the answer to a request. It waits with no timeout.
func (ps *Permissions) await(ctx context.Context, request protocol.PermissionRequest) (agent.PermissionResult, error) {
	request.PermissionID = uuid.NewString()
	q := &question{asked: request, answer: make(chan agent.PermissionResult, 1)}
	if err := ps.pose(q); err != nil {
		return dismissed(), err
	}
	select {
	case answer := <-q.answer:
		q.turn.awaitTold(ctx)
		return answer, nil
	case <-ctx.Done():
		ps.chat.mu.Lock()
		defer ps.chat.mu.Unlock()
		ps.dismissAllLocked()
		return dismissed(), nil
	}
}

func (ps *Permissions) pose(q *question) error {
	c := ps.chat
	c.mu.Lock()
	defer c.mu.Unlock()
	q.turn = c.turns.current
	if c.turns.current != nil && c.turns.current.cancelled.Err() != nil {
		q.answer <- dismissed()
		return nil
	}
	policy := cmp.Or(c.meta.Policy, c.harnesses.DefaultPolicy(c.meta.Harness))
	// An offer is itself a question to the person, and starts nothing.
	if r := c.Runner.run; r != nil && r.offers && policy != protocol.PolicyDenyAll && asksToOffer(c.meta.Family, q.asked.Request) {
		policy = protocol.PolicyApproveAll
	}
	if optionID, decided := decide(policy, q.asked.Request); decided { // a form has no option that allows
		q.answer <- selected(optionID)
		return c.appendLocked(chatlog.Mux(protocol.KindPermissionAuto, protocol.PermissionAuto{
			PermissionID: q.asked.PermissionID, OptionID: optionID, Request: q.asked.Request,
		}))
	}
	ps.pending = append(ps.pending, q)
	if err := c.appendLocked(chatlog.Mux(protocol.KindPermissionRequest, q.asked)); err != nil {
		ps.pending = ps.pending[:len(ps.pending)-1]
		return err
	}
	c.Readers.askLocked(q.asked)
	c.noteStatusLocked()
	return nil
}

// withdrawLocked dismisses the question that a notification from the agent takes back.
func (ps *Permissions) withdrawLocked(notification json.RawMessage) {
	id := gjson.GetBytes(notification, "params.requestId").Raw
	if i := slices.IndexFunc(ps.pending, func(q *question) bool { return string(q.asked.AgentRequestID) == id }); i >= 0 {
		ps.chat.home.Warn("cannot log a dismissal", ps.answerOneLocked(i, dismissed()))
	}
}

// answerOneLocked gives the agent an answer, or a dismissal if that cannot be logged.
func (ps *Permissions) answerOneLocked(i int, answer agent.PermissionResult) error {
	q := ps.pending[i]
	ps.pending = slices.Delete(ps.pending, i, i+1)
	err := ps.chat.commitLocked(chatlog.Mux(protocol.KindPermissionDecision, protocol.PermissionDecision{
		PermissionID: q.asked.PermissionID, Outcome: answer.Outcome, Answers: answer.Answers,
	}))
	if err != nil {
		answer = dismissed()
	}
	q.answer <- answer
	ps.chat.noteStatusLocked()
	return err
}

func (ps *Permissions) dismissAllLocked() {
	for len(ps.pending) > 0 {
		ps.chat.home.Warn("cannot log a dismissal", ps.answerOneLocked(0, dismissed()))
	}
}

// Answer answers one of the agent's questions.
func (ps *Permissions) Answer(r *Call, p protocol.PermissionAnswer) (none protocol.Empty, err error) {
	ps.chat.mu.Lock()
	defer ps.chat.mu.Unlock()
	i := slices.IndexFunc(ps.pending, func(q *question) bool { return q.asked.PermissionID == p.PermissionID })
	if i < 0 {
		return none, protocol.Errorf(protocol.CodeNotFound,
			"no permission request %.80q is waiting: it was answered, or its turn has ended", p.PermissionID)
	}
	answer := selected(p.OptionID)
	if ps.pending[i].asked.Elicitation != nil && p.Answers != nil {
		if !gjson.ParseBytes(p.Answers).IsObject() {
			return none, protocol.Invalidf("answers must be an object, with a member for each field that is filled in")
		} else if err := r.RequirePerson("answer an agent's question"); err != nil {
			return none, err
		}
		answer = agent.PermissionResult{Outcome: protocol.PermissionOutcome{Outcome: "selected"}, Answers: p.Answers}
	} else if p.OptionID != "" {
		options := gjson.GetBytes(ps.pending[i].asked.Request, "options").Array()
		chosen := slices.IndexFunc(options, func(o gjson.Result) bool { return o.Get("optionId").Str == p.OptionID })
		if chosen < 0 {
			return none, protocol.Invalidf("the request has no option %.80q", p.OptionID)
		}
		if !strings.HasPrefix(options[chosen].Get("kind").Str, "reject") {
			if err := r.RequirePerson("allow a tool"); err != nil {
				return none, err
			}
		}
		answer.Answers = p.Answers
	}
	return none, ps.answerOneLocked(i, answer)
}

// SetPolicy changes which questions are answered without the person.
func (ps *Permissions) SetPolicy(r *Call, p protocol.PolicyParams) (protocol.Summary, error) {
	c := ps.chat
	policy, err := p.Policy.Canonical()
	if err == nil && policy == "" {
		err = protocol.Invalidf("policy is missing")
	} else if policy.WiderThan(protocol.PolicyAsk) {
		err = r.RequirePerson("widen a policy")
	}
	c.mu.Lock()
	// A narrow policy decides nothing while the agent is in a mode that does not ask, so that mode goes.
	family, running := c.meta.Family, c.Runner.run != nil
	loose := !policy.WiderThan(protocol.PolicyAsk) && !asks(family, setting(c.meta.Settings, agent.CategoryMode))
	mode := rawjson.Must(askingModes[family])
	if err = cmp.Or(err, c.mutableLocked()); err == nil {
		err = c.changeLocked(func(m *meta) {
			m.Policy = policy
			if loose {
				m.Set(agent.CategoryMode, mode)
			}
		})
	}
	if err == nil {
		err = c.appendLocked(chatlog.Mux(protocol.KindPolicy, policyChanged{policy}))
	}
	c.mu.Unlock()
	if err == nil && loose && running {
		_, err = c.Runner.change(r.Context(), agent.CategoryMode, mode)
	}
	return c.Summary(), err
}
