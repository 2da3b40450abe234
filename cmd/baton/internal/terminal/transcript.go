package terminal

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"baton/client"
	"baton/client/offer"
	"baton/daemon/protocol"
)

// shownKinds are the records that a person is shown, or that change what they see.
var shownKinds = protocol.Kinds{
	protocol.KindsTranscript, protocol.KindStatus, protocol.KindNotice, protocol.KindRenamed,
	protocol.KindTransferOut, protocol.KindTransferAborted, protocol.KindTransferred, protocol.KindTransferredIn,
}

// A role says what a piece of a transcript is.
type role int

const (
	roleNone role = iota
	rolePrompt
	roleReply
	roleThought
	rolePlan
	roleQueued
	roleToolDone
	roleToolFailed
	roleDetail  // belongs to the piece before it
	roleAdded   // a detail: lines that an edit adds
	roleRemoved // and those that it removes
	roleQuestion
	roleOffer
	roleNotice
	roleError
)

func (r role) isDetail() bool { return r == roleDetail || r == roleAdded || r == roleRemoved }

// A display takes a transcript's text, which is not yet harmless.
type display interface {
	// stream adds to a reply or thought, which any other piece ends.
	stream(r role, text string)
	// note adds a whole piece.
	note(r role, text string)
	// end ends the reply or thought.
	end()
}

// A transcript turns a chat's events into words, and keeps what is still open.
type transcript struct {
	display
	tools     []*toolCall // under way, oldest first
	questions []question  // unanswered, oldest first
	plan      string
	folder    string // the chat's, if known
}

// decode reads a record's message. Records also come from other daemons, so one
// of an odd shape shows as far as it fits.
func decode[T any](raw json.RawMessage) (v T) {
	_ = json.Unmarshal(raw, &v)
	return v
}

func encode(v any) json.RawMessage {
	raw, _ := json.Marshal(v) // only strings, bytes and what was JSON come here
	return raw
}

func (t *transcript) add(e protocol.Event) {
	switch {
	case e.Dir == protocol.DirMux:
		t.addRecord(e)
	case e.Dir == protocol.DirIn && !strings.HasSuffix(e.Kind, ".replay"):
		t.addUpdate(e.Kind, gjson.GetBytes(e.Msg, "params.update"))
	}
}

func (t *transcript) addUpdate(kind string, update gjson.Result) {
	switch kind {
	case "agent_message_chunk":
		t.stream(roleReply, contentText(update.Get("content")))
	case "agent_thought_chunk":
		t.stream(roleThought, contentText(update.Get("content")))
	case "tool_call", "tool_call_update":
		t.updateTool(update)
	case "plan":
		if plan := planText(update.Get("entries")); plan != t.plan {
			t.plan = plan
			t.note(rolePlan, plan)
		}
	}
}

func (t *transcript) addRecord(e protocol.Event) {
	switch e.Kind {
	case protocol.KindUserMessage:
		t.note(rolePrompt, decode[protocol.PromptRecord](e.Msg).Text)
	case protocol.KindQueued:
		t.note(roleQueued, "queued: "+OneLine(decode[protocol.PromptRecord](e.Msg).Text))
	case protocol.KindQueuePaused:
		t.note(roleNotice, "The queue is held until you resume it.")
	case protocol.KindTurnResult:
		t.endTurn(decode[protocol.TurnResult](e.Msg))
	case protocol.KindPermissionRequest:
		t.ask(decode[protocol.PermissionRequest](e.Msg))
	case protocol.KindPermissionDecision:
		t.decide(decode[protocol.PermissionDecision](e.Msg))
	case protocol.KindOffer:
		o := decode[protocol.Offer](e.Msg)
		t.note(roleOffer, fmt.Sprintf("Offer %s: %s", client.ShortID(o.OfferID), OneLine(o.Title)))
		t.note(roleDetail, offer.Describe(o.Proposal))
	case protocol.KindOfferDecision:
		d := decode[protocol.OfferDecision](e.Msg)
		t.note(roleNotice, fmt.Sprintf("Offer %s was %s.", client.ShortID(d.OfferID), d.Outcome))
	case protocol.KindNotice:
		t.note(roleNotice, decode[protocol.Notice](e.Msg).Text)
	case protocol.KindForked:
		t.note(roleNotice, "This chat was forked here.")
	case protocol.KindTransferAborted:
		t.note(roleNotice, "The move was called off, and the chat stays here.")
	case protocol.KindTransferred:
		t.note(roleNotice, "Moved to "+placeName(protocol.PlaceOf(decode[protocol.TransferRecord](e.Msg).To))+".")
	case protocol.KindTransferredIn:
		t.note(roleNotice, "Arrived from "+placeName(protocol.PlaceOf(decode[protocol.TransferRecord](e.Msg).From))+".")
	}
}

func (t *transcript) endTurn(result protocol.TurnResult) {
	t.end()
	for _, call := range t.tools {
		t.note(roleToolFailed, call.title+" (not finished)")
	}
	t.tools, t.questions = nil, nil
	switch {
	case result.Status == protocol.TurnFailed:
		t.note(roleError, "The turn failed: "+result.Error)
	case result.Status == protocol.TurnCancelled:
		t.note(roleNotice, "The turn was stopped.")
	case result.StopReason != "end_turn" && result.StopReason != "":
		t.note(roleNotice, "The agent stopped early: "+strings.ReplaceAll(result.StopReason, "_", " ")+".")
	}
}

func (t *transcript) updateTool(update gjson.Result) {
	id := update.Get("toolCallId").Str
	i := slices.IndexFunc(t.tools, func(call *toolCall) bool { return call.id == id })
	if i < 0 {
		if !update.Get("title").Exists() {
			return // it has ended, or began before the page
		}
		t.end()
		i, t.tools = len(t.tools), append(t.tools, &toolCall{id: id})
	}
	call := t.tools[i]
	call.update(update)
	if outcome, ended := toolOutcomes[update.Get("status").Str]; ended {
		t.tools = slices.Delete(t.tools, i, i+1)
		t.note(outcome, call.title)
		for _, diff := range call.diffs() {
			t.showDiff(diff, call.asked)
		}
		t.note(roleDetail, call.output())
	}
}

// ask adds a question, unless it is open already.
func (t *transcript) ask(request protocol.PermissionRequest) {
	if t.findQuestion(request.PermissionID) >= 0 {
		return
	}
	params := gjson.ParseBytes(request.Request)
	call := toolCall{id: params.Get("toolCall.toolCallId").Str}
	for _, known := range t.tools {
		if known.id == call.id {
			known.asked = len(known.diffs()) > 0 || len(params.Get(`toolCall.content.#(type=="diff")#`).Array()) > 0
			call = *known
		}
	}
	call.update(params.Get("toolCall"))
	q := question{id: request.PermissionID, title: call.title, options: decode[[]option](json.RawMessage(params.Get("options").Raw))}
	if request.Elicitation != nil {
		q.form, q.fields = true, fieldsOf(gjson.GetBytes(request.Elicitation, "requestedSchema"))
	}
	t.questions = append(t.questions, q)
	t.note(roleQuestion, q.heading())
	diffs := call.diffs()
	for _, diff := range diffs {
		t.note(roleDetail, t.short(diff.path))
		t.showRuns(diff.runs(editLines, math.MaxInt))
	}
	if len(diffs) == 0 && !q.form {
		t.note(roleDetail, call.arguments())
	}
}

// showDiff shows an edit that was made: only its size, if the person has seen it already.
func (t *transcript) showDiff(d diff, seen bool) {
	t.note(roleDetail, fmt.Sprintf("%s +%d -%d", t.short(d.path), d.count(roleAdded), d.count(roleRemoved)))
	if !seen {
		t.showRuns(d.runs(doneLines/2, doneLines))
	}
}

func (t *transcript) short(path string) string {
	if rest, ok := strings.CutPrefix(path, t.folder+"/"); ok && t.folder != "" {
		return rest
	}
	return path
}

func (t *transcript) showRuns(runs []run) {
	for _, r := range runs {
		t.note(r.role, strings.Join(r.lines, "\n"))
	}
}

func (t *transcript) decide(decision protocol.PermissionDecision) {
	if i := t.findQuestion(decision.PermissionID); i >= 0 {
		t.note(roleDetail, strings.Join(prefixed("→ ", t.questions[i].outcome(decision)), "\n"))
		t.questions = slices.Delete(t.questions, i, i+1)
	}
}

// settle makes the open questions those of a chat that was just attached to.
func (t *transcript) settle(pending []protocol.PermissionRequest) {
	t.questions = slices.DeleteFunc(t.questions, func(q question) bool {
		return !slices.ContainsFunc(pending, func(p protocol.PermissionRequest) bool { return p.PermissionID == q.id })
	})
	for _, request := range pending {
		t.ask(request)
	}
}

func (t *transcript) findQuestion(id string) int {
	return slices.IndexFunc(t.questions, func(q question) bool { return q.id == id })
}

// answer takes what the person typed for the open question. It returns the reply once that is whole.
func (t *transcript) answer(text string) (*protocol.PermissionAnswer, error) {
	if len(t.questions) == 0 {
		return nil, errors.New("no question is open")
	}
	return t.questions[0].take(text)
}

// question is the one to answer next. With none open, its id is empty.
func (t *transcript) question() question {
	if len(t.questions) == 0 {
		return question{}
	}
	return t.questions[0]
}

// contentText is the text of an ACP content block, or a word for what it holds.
func contentText(block gjson.Result) string {
	if kind := block.Get("type").Str; kind != "text" && kind != "" {
		return "[" + cmp.Or(block.Get("uri").Str, block.Get("resource.uri").Str, kind) + "]"
	}
	return block.Get("text").Str
}

func planText(entries gjson.Result) string {
	boxes := map[string]string{"completed": "[x] ", "in_progress": "[>] "}
	var lines []string
	for _, entry := range entries.Array() {
		lines = append(lines, cmp.Or(boxes[entry.Get("status").Str], "[ ] ")+OneLine(entry.Get("content").Str))
	}
	return strings.Join(lines, "\n")
}
