package daemon

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/agent"
	"baton/daemon/internal/chatlog"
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

func (c *chat) view() chatlog.View {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.log.View()
}

func (c *chat) events(r *call, p protocol.EventsParams) (jsonrpc.Encoded, error) {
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

func (c *chat) attach(r *call, p protocol.AttachParams) (jsonrpc.Encoded, error) {
	if err := r.awaitRoom(); err != nil {
		return nil, err
	}
	c.catchUpToShow(r.ctx())
	c.mu.Lock()
	c.followAfterReplyLocked(r, p.EventStream, p.Kinds)
	detail, view := c.detailLocked(), c.log.View()
	c.mu.Unlock()
	p.Limit = cmp.Or(p.Limit, new(defaultAttach))
	if p.AfterSeq == nil {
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
		if len(events) == *p.Limit || room < 0 && len(events) > 0 {
			more = true
			break
		}
		events = append(events, event)
	}
	if p.BeforeSeq != nil {
		slices.Reverse(events)
	}
	out = appendArray(append(out, `"events":`...), events)
	return fmt.Appendf(out, `,"hasMore":%t,"lastSeq":%d}`, more, view.LastSeq), nil
}

// replay sends the conversation as updates, as fast as the caller reads them.
func (c *chat) replay(r *call, _ protocol.SessionRef) (protocol.SessionResult, error) {
	c.catchUpToShow(r.ctx())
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
			params = gjson.Parse(fmt.Sprintf(`{"update":{"sessionUpdate":%q,"content":%s}}`,
				chatlog.KindUserChunk, agent.TextBlock(e.Msg("text").Str)))
		case e.Dir == protocol.DirIn && chatlog.Displayable(e.Kind):
			params = e.Msg("params")
		default:
			continue
		}
		if err := r.Conn.Notify(r.ctx(), protocol.NotifyUpdate, jsonrpc.Encoded(c.update(e, params, true))); err != nil {
			return protocol.SessionResult{}, err
		}
	}
	return c.sessionResult(), nil
}
