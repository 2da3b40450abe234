package chat

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"baton/daemon/internal/agent"
	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

// continuation opens the prompt that resumes a cut turn. It names no cause,
// because a chat whose move cut the turn may be given back.
const continuation = "Your previous turn was interrupted before it finished. Check what was already done, then continue from there."

// continuationPrefix begins the id of such a prompt.
const continuationPrefix = "continue-"

// A turn that a stop or a crash cut goes on by itself only within these limits.
const (
	// staleAfter is the age at which the person may no longer expect the turn to go on.
	staleAfter = time.Hour
	// minContinued is how long a continuation must have run. One that was cut sooner may have caused the crash.
	minContinued = time.Minute
)

// A cutTurn is what the log says of a turn that did not finish.
type cutTurn struct {
	prompts     []string          // its own, then the steers
	attachments []json.RawMessage // their blocks other than text
	cancelled   bool
	lastAt      time.Time // the cut was no earlier
}

func readCutTurn(log chatlog.View, open *chatlog.Turn) (cut cutTurn, err error) {
	for e, err := range log.After(open.TurnSeq - 2) { // its message precedes its start
		switch {
		case err != nil:
			return cut, err
		case e.Is(protocol.KindTurnEnd) && e.Seq > open.TurnSeq:
			return cut, nil // an earlier attempt to end the turn got this far
		case e.Is(protocol.KindUserMessage):
			cut.prompts = append(cut.prompts, e.Msg("text").Str)
		case e.Dir == protocol.DirOut && (e.Kind == string(agent.Prompt) || e.Kind == string(agent.Steer)):
			for _, block := range e.Msg(`params.prompt.#(type!="text")#`).Array() {
				cut.attachments = append(cut.attachments, json.RawMessage(block.Raw))
			}
		case e.Dir == protocol.DirOut && e.Kind == string(protocol.SessionCancel):
			cut.cancelled = true
		}
		cut.lastAt = time.UnixMilli(e.At)
	}
	return cut, nil
}

func (t cutTurn) wasContinuation() bool {
	return len(t.prompts) > 0 && strings.HasPrefix(t.prompts[0], continuation)
}

// prompt quotes the turn's prompts, which the agent may never have heard.
func (t cutTurn) prompt() (text string, blocks []json.RawMessage) {
	text, prompts := continuation+" This is what you were asked:", t.prompts
	if t.wasContinuation() {
		text, prompts = prompts[0], prompts[1:]
	} else if len(prompts) == 0 { // a UI's turn may have begun without a prompt
		text = continuation
	}
	for _, p := range prompts {
		text += "\n\n> " + strings.ReplaceAll(p, "\n", "\n> ")
	}
	text = strings.ToValidUTF8(text[:min(len(text), protocol.MaxPrompt)], "")
	size := len(text)
	for _, block := range t.attachments {
		if size += len(block); size <= protocol.MaxPrompt {
			blocks = append(blocks, block)
		}
	}
	return text, append(blocks, agent.TextBlock(text))
}

// doubt returns the reason why the continuation should wait for the person, or "".
func (t cutTurn) doubt(started time.Time) string {
	switch age := time.Since(t.lastAt); {
	case age > staleAfter:
		return fmt.Sprintf("it was last at work over an hour ago (%v)", age.Round(time.Minute))
	case t.wasContinuation() && t.lastAt.Sub(started) < minContinued:
		return "it was cut again as soon as it was continued"
	}
	return ""
}

// continueLocked returns the records that put the continuation of the log's open
// turn at the head of the queue. A move is cutting that turn, or else a stop or a crash has.
func (ts *turns) continueLocked() ([]protocol.Record, error) {
	c := ts.chat
	open, queue := c.log.State.Turn, c.log.State.Queue
	copied := open.TurnSeq <= c.meta.ArrivedAt
	revived := copied && c.meta.Revived != nil && c.meta.Epoch == 0 // and has not moved since
	if copied && !open.Cut && !revived {
		return []protocol.Record{chatlog.Notice("This turn did not finish, because the chat was copied while it ran. It is not continued here.")}, nil
	}
	cut, err := readCutTurn(c.log.View(), open)
	if err != nil || !open.Cut && (cut.cancelled || c.log.State.Closed()) {
		return nil, err
	}
	var records []protocol.Record
	p := protocol.PromptRecord{
		PromptID: continuationPrefix + open.TurnID, TurnID: uuid.NewString(), Client: "baton", Position: 1, Control: "local",
	}
	if !slices.Contains(queue.IDs(), p.PromptID) {
		p.Text, p.Prompt = cut.prompt()
		records = append(records, chatlog.Mux(protocol.KindQueued, p))
	}
	records = append(records, c.Queue.putFirstLocked(p.PromptID))
	if ts.current != nil {
		return records, nil
	}
	doubt := cut.doubt(time.UnixMilli(open.StartedAt))
	if revived {
		doubt = "it may have gone further on the machine that was lost"
	}
	if c.Queue.continuing = doubt == ""; c.Queue.continuing {
		return append(records, chatlog.Notice("This turn did not finish, and is continued ahead of the queue.")), nil
	}
	return append(records, holdRecord(open.TurnID, append(queue.IDs(), p.PromptID)),
		chatlog.Notice("This turn did not finish, and %s. Its continuation is first in the queue. "+HeldQueue,
			doubt, c.meta.Name)), nil
}
