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

// Replay sends the conversation as updates, as fast as the caller reads them.
func (rs *Readers) Replay(r *Call, _ protocol.SessionRef) (protocol.SessionResult, error) {
	rs.chat.Memory.catchUpToShow(r.Context())
	rs.chat.mu.Lock()
	rs.followAfterReplyLocked(r, false, nil)
	view := rs.chat.log.View()
	rs.chat.mu.Unlock()
	for e, err := range view.After(0) {
		var params gjson.Result
		switch {
		case err != nil:
			return protocol.SessionResult{}, err
		case e.Is(protocol.KindUserMessage):
			params = gjson.Parse(fmt.Sprintf(`{"update":{"sessionUpdate":%q,"content":%s}}`,
				chatlog.KindUserChunk, agent.TextBlock(e.Msg("text").Str)))
		case e.Dir == protocol.DirIn && chatlog.Displayable(e.Kind):
			params = e.Msg("params")
		default:
			continue
		}
		if err := r.Request.Conn.Notify(r.Context(), protocol.NotifyUpdate, jsonrpc.Encoded(rs.update(e, params, true))); err != nil {
			return protocol.SessionResult{}, err
		}
	}
	return rs.chat.SessionResult(), nil
}
