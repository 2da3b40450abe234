package daemon

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"baton/daemon/agent"
	"baton/daemon/chatlog"
	"baton/daemon/protocol"
)

// Sizes of a page of records. One record is sent whatever its size.
const (
	defaultEvents    = 5000
	defaultAttach    = 2000
	defaultPageBytes = 8 << 20
	maxPageBytes     = 32 << 20
)

func (c *chat) view() chatlog.View {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.log.View()
}

func (c *chat) events(r *call, p protocol.EventsParams) (protocol.Encoded, error) {
	if err := r.awaitRoom(); err != nil {
		return nil, err
	}
	view := c.view()
	if p.AfterSeq != nil && *p.AfterSeq > view.LastSeq {
		return nil, invalid("cursor_future: afterSeq is %d, and the log ends at %d", *p.AfterSeq, view.LastSeq)
	}
	p.Limit = cmp.Or(p.Limit, new(defaultEvents))
	return c.appendPage([]byte("{"), view, p)
}

func (c *chat) attach(r *call, p protocol.AttachParams) (protocol.Encoded, error) {
	if err := r.awaitRoom(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.followAfterReplyLocked(r, p.EventStream, p.Kinds)
	detail, view := c.detailLocked(), c.log.View()
	c.mu.Unlock()
	if p.Limit = cmp.Or(p.Limit, new(defaultAttach)); p.AfterSeq == nil {
		p.BeforeSeq = cmp.Or(p.BeforeSeq, new(view.LastSeq+1))
	}
	return c.appendPage(fmt.Appendf(nil, `{"session":%s,`, mustJSON(detail)), view, p.EventsParams)
}

// appendPage appends the members of a [protocol.EventsPage], and closes the object.
func (c *chat) appendPage(out []byte, view chatlog.View, p protocol.EventsParams) ([]byte, error) {
	after := min(*cmp.Or(p.AfterSeq, new(int64)), view.LastSeq)
	if after < 0 || *p.Limit < 0 || p.MaxBytes < 0 {
		return nil, invalid("afterSeq, limit and maxBytes must not be negative")
	}
	records := view.After(after)
	if p.BeforeSeq != nil {
		records = view.Before(*p.BeforeSeq)
	}
	var events [][]byte
	room, more := min(cmp.Or(p.MaxBytes, defaultPageBytes), maxPageBytes), false
	for e, err := range records {
		if err != nil {
			return nil, err
		}
		if e.Seq <= after {
			break
		}
		if !e.Passes(p.Kinds) {
			continue
		}
		event := c.event(e)
		room -= len(event)
		if more = len(events) == *p.Limit || room < 0 && len(events) > 0; more {
			break
		}
		events = append(events, event)
	}
	if p.BeforeSeq != nil {
		slices.Reverse(events)
	}
	return fmt.Appendf(appendArray(append(out, `"events":`...), events), `,"hasMore":%t,"lastSeq":%d}`, more, view.LastSeq), nil
}

// replay sends the conversation as updates, as fast as the caller reads them.
func (c *chat) replay(r *call, _ protocol.SessionRef) (protocol.SessionResult, error) {
	c.mu.Lock()
	c.followAfterReplyLocked(r, false, nil)
	view := c.log.View()
	c.mu.Unlock()
	for e, err := range view.After(0) {
		var params gjson.Result
		switch {
		case err != nil:
			return protocol.SessionResult{}, err
		case e.Is(protocol.KindUserMessage):
			params = gjson.Parse(fmt.Sprintf(`{"update":{"sessionUpdate":%q,"content":%s}}`, chatlog.KindUserChunk, agent.TextBlock(e.Msg("text").Str)))
		case e.Dir == protocol.DirIn && chatlog.Displayable(e.Kind):
			params = e.Msg("params")
		default:
			continue
		}
		if err := r.Conn.Notify(r.ctx(), protocol.NotifyUpdate, protocol.Encoded(c.update(e, params, true))); err != nil {
			return protocol.SessionResult{}, err
		}
	}
	return c.sessionResult(), nil
}

// preambleLength is how much of the conversation stands in for a lost memory, in characters.
const preambleLength = 24_000

// preamble returns the end of the conversation in view, for an agent that has not heard it.
func preamble(view chatlog.View) (string, error) {
	var parts []string // newest first
	size, inReply := 0, false
	for e, err := range view.Before(math.MaxInt64) {
		if err != nil {
			return "", err
		}
		var part string
		switch {
		case e.Dir == protocol.DirIn && e.Kind == chatlog.KindAgentChunk:
			part, inReply = e.Msg("params.update.content.text").Str, true
		case e.Is(protocol.KindUserMessage):
			if part = "\nuser: " + e.Msg("text").Str; inReply {
				part += "\nassistant: "
			}
			inReply = false
		default:
			continue
		}
		if parts, size = append(parts, part), size+len(part); size > 4*preambleLength { // enough bytes for any characters
			break
		}
	}
	slices.Reverse(parts)
	text := []rune(strings.Join(parts, ""))
	return "<restored_transcript>\nYour own memory of this conversation is not available. This is how it went, most recently:\n" +
		strings.TrimSpace(string(text[max(len(text)-preambleLength, 0):])) + "\n</restored_transcript>", nil
}
