package chat

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/agent"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/rawjson"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// Sizes of a page of records. One record is sent whatever its size.
const (
	defaultEvents    = 5000
	defaultAttach    = 2000
	defaultPageBytes = 8 << 20
	maxPageBytes     = 32 << 20
)

const defaultTurns = 20

// Events returns a page of records.
func (rs *Readers) Events(_ *Call, p protocol.EventsParams) (jsonrpc.Encoded, error) {
	rs.chat.mu.Lock()
	view := rs.chat.log.View()
	rs.chat.mu.Unlock()
	if p.AfterSeq != nil && *p.AfterSeq > view.LastSeq {
		return nil, protocol.Invalidf("cursor_future: afterSeq is %d, and the log ends at %d", *p.AfterSeq, view.LastSeq)
	}
	p.Limit = cmp.Or(p.Limit, new(defaultEvents))
	return rs.appendPage([]byte("{"), view, p)
}

// Attach returns a page of records, and has the caller follow the chat from there.
func (rs *Readers) Attach(r *Call, p protocol.AttachParams) (jsonrpc.Encoded, error) {
	rs.chat.Memory.catchUpToShow(r.Context())
	rs.chat.mu.Lock()
	rs.followAfterReplyLocked(r, p.EventStream, p.Kinds)
	detail, view := rs.chat.detailLocked(), rs.chat.log.View()
	rs.chat.mu.Unlock()
	p.Limit = cmp.Or(p.Limit, new(defaultAttach))
	if p.AfterSeq == nil {
		p.BeforeSeq = cmp.Or(p.BeforeSeq, new(view.LastSeq+1))
	}
	return rs.appendPage(fmt.Appendf(nil, `{"session":%s,`, rawjson.Must(detail)), view, p.EventsParams)
}

// appendPage appends the members of a [protocol.EventsPage], and closes the object.
func (rs *Readers) appendPage(out []byte, view chatlog.View, p protocol.EventsParams) ([]byte, error) {
	after := min(*cmp.Or(p.AfterSeq, new(int64)), view.LastSeq)
	if after < 0 || *p.Limit < 0 || p.MaxBytes < 0 {
		return nil, protocol.Invalidf("afterSeq, limit and maxBytes must not be negative")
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
		event := rs.event(e)
		room -= len(event)
		if len(events) == *p.Limit || room < 0 && len(events) > 0 {
			more = true
			break
		}
		events = append(events, event)
	}
	if p.BeforeSeq != nil {
		slices.Reverse(events)
	}
	return rawjson.Array(append(out, `"events":`...), events, fmt.Appendf(nil, `,"hasMore":%t,"lastSeq":%d}`, more, view.LastSeq)), nil
}

// History sums up the newest turns. It reads the log from its end, and only as far as those.
func (rs *Readers) History(r *Call, p protocol.HistoryParams) (protocol.HistoryResult, error) {
	limit := *cmp.Or(p.Limit, new(defaultTurns))
	result := protocol.HistoryResult{SessionID: rs.chat.id, Turns: []protocol.PastTurn{}}
	if limit < 0 {
		return result, protocol.Invalidf("limit must not be negative")
	}
	rs.chat.Memory.catchUpToShow(r.Context())
	rs.chat.mu.Lock()
	view, turn := rs.chat.log.View(), protocol.PastTurn{Status: protocol.TurnCompleted}
	if rs.chat.log.State.Turn != nil {
		turn.Status = protocol.TurnStatus(protocol.StatusRunning)
	}
	rs.chat.mu.Unlock()
	for e, err := range view.Before(view.LastSeq + 1) {
		if err != nil {
			return result, err
		} else if len(result.Turns) == limit {
			break
		}
		if addToTurn(&turn, e) {
			result.Turns, turn = append(result.Turns, turn), protocol.PastTurn{Status: protocol.TurnCompleted}
		}
	}
	slices.Reverse(result.Turns)
	return result, nil
}

// addToTurn takes a turn's records, newest first, and reports whether this one began it.
func addToTurn(t *protocol.PastTurn, e chatlog.Entry) (began bool) {
	switch {
	case e.Dir == protocol.DirIn && e.Kind == "tool_call":
		t.ToolCalls++
	case e.Dir == protocol.DirIn && e.Kind == "usage_update":
		t.Tokens = cmp.Or(t.Tokens, e.Msg("params.update.used").Int())
	case e.Is(protocol.KindPermissionRequest), e.Is(protocol.KindPermissionAuto):
		t.Permissions++
	case e.Is(protocol.KindTurnResult):
		t.Status, t.StopReason, t.Error, t.EndedAt = protocol.TurnStatus(e.Msg("status").Str), e.Msg("stopReason").Str, e.Msg("error").Str, e.At
	case e.Is(protocol.KindUserMessage) && !e.Msg("steer").Bool():
		t.Seq, t.StartedAt, t.Prompt = e.Seq, e.At, chatlog.Clip(e.Msg("text").Str, chatlog.PreviewLength)
		if t.EndedAt != 0 {
			t.WallMs = new(max(t.EndedAt-t.StartedAt, 0))
		}
		return true
	}
	return false
}

// Resume has the caller follow the chat from now on.
func (rs *Readers) Resume(r *Call, _ protocol.SessionRef) (protocol.SessionResult, error) {
	return rs.join(r, func(*Call, chatlog.View) error { return nil })
}

// Load sends the conversation first.
func (rs *Readers) Load(r *Call, _ protocol.SessionRef) (protocol.SessionResult, error) {
	return rs.join(r, rs.replay)
}

func (rs *Readers) join(r *Call, first func(*Call, chatlog.View) error) (none protocol.SessionResult, _ error) {
	c := rs.chat
	if err := c.servers.take(r); err != nil {
		return none, err
	}
	c.Memory.catchUpToShow(r.Context())
	c.mu.Lock()
	followed := rs.subscribers[r.Client] != nil
	rs.followAfterReplyLocked(r, false, nil)
	view := c.log.View()
	c.mu.Unlock()
	if err := first(r, view); err != nil {
		if !followed {
			rs.Unsubscribe(r.Client)
		}
		return none, err
	}
	defer c.servers.noteIgnored(r)
	return c.SessionResult(), nil
}

// replay sends the conversation as updates, as fast as the caller reads them.
func (rs *Readers) replay(r *Call, view chatlog.View) error {
	for e, err := range view.After(0) {
		var params gjson.Result
		switch {
		case err != nil, r.Request.Cancelled():
			return cmp.Or(err, r.Context().Err())
		case e.Is(protocol.KindUserMessage):
			params = gjson.Parse(fmt.Sprintf(`{"update":{"sessionUpdate":%q,"content":%s}}`,
				chatlog.KindUserChunk, agent.TextBlock(e.Msg("text").Str)))
		case e.Dir == protocol.DirIn && chatlog.Displayable(e.Kind):
			params = e.Msg("params")
		default:
			continue
		}
		if err := r.Request.Conn.Notify(r.Context(), protocol.NotifyUpdate, jsonrpc.Encoded(rs.update(e, params, true))); err != nil {
			return err
		}
	}
	return nil
}
