package daemon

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

// A turn that a stop or a crash cut goes on by itself only within these limits.
const (
	// staleAfter is the age at which the person may no longer expect it to.
	staleAfter = time.Hour
	// minContinued is how long a continuation must last for it not to be the suspected cause.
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
			return cut, nil // of an attempt to end it, which a crash cut short
		case e.Is(protocol.KindUserMessage):
			cut.prompts = append(cut.prompts, e.Msg("text").Str)
		case e.Dir == protocol.DirOut && e.Kind == string(agent.Prompt):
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

// doubt says why the turn should wait for the person, if it should.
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
func (c *chat) continueLocked() ([]protocol.Record, error) {
	open, queue := c.log.State.Turn, c.log.State.Queue
	if open.TurnSeq <= c.meta.ArrivedAt && !open.Cut {
		return []protocol.Record{notice("This turn did not finish, because the chat was copied while it ran. It is not continued here.")}, nil
	}
	cut, err := readCutTurn(c.log.View(), open)
	if err != nil || !open.Cut && (cut.cancelled || c.log.State.Closed()) {
		return nil, err
	}
	var records []protocol.Record
	p := protocol.PromptRecord{
		PromptID: "continue-" + open.TurnID, TurnID: uuid.NewString(), Client: "baton", Position: 1, Control: "local",
	}
	if !slices.Contains(queue.IDs(), p.PromptID) {
		p.Text, p.Prompt = cut.prompt()
		records = append(records, chatlog.Mux(protocol.KindQueued, p))
	}
	records = append(records, c.putFirstLocked(p.PromptID))
	if c.turn != nil {
		return records, nil
	}
	doubt := cut.doubt(time.UnixMilli(open.StartedAt))
	if c.continuing = doubt == ""; c.continuing {
		return append(records, notice("This turn did not finish, and is continued ahead of the queue.")), nil
	}
	return append(records, holdRecord(open.TurnID, append(queue.IDs(), p.PromptID)),
		notice("This turn did not finish, and %s. Its continuation is first in the queue. "+heldQueue,
			doubt, c.meta.Name)), nil
}

// holdOvertakenLocked returns the records that keep a cut turn, and what was queued
// behind it, from going on after turns in the CLI, which may have finished or undone it.
func (c *chat) holdOvertakenLocked() []protocol.Record {
	held := c.inheritedLocked()
	if len(held) == 0 {
		return nil
	}
	return []protocol.Record{holdRecord("", held), notice(
		"The cut turn waits after all, because the chat has gone on in the agent's own CLI. "+heldQueue, c.meta.Name)}
}
