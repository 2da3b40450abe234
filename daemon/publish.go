package daemon

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/chatlog"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// maxBacklog bounds what waits for a subscriber that is still reading history.
const maxBacklog = 4 << 20

// A subscription is one client following one chat. The chat's mutex guards it.
type subscription struct {
	stream bool // it wants records instead of updates
	kinds  protocol.Kinds

	// Until its history has been sent, news waits here.
	paused       bool
	backlog      [][]byte
	backlogBytes int
	dropped      int
}

func (s *subscription) send(cl *client, text []byte) {
	switch {
	case !s.paused:
		cl.notify(text)
	case s.backlogBytes < maxBacklog:
		s.backlog, s.backlogBytes = append(s.backlog, text), s.backlogBytes+len(text)
	default:
		s.dropped++
	}
}

// subscribeLocked makes a client follow the chat, unless it does already.
func (c *chat) subscribeLocked(cl *client) *subscription {
	if c.subscribers[cl] == nil {
		c.subscribers[cl] = new(subscription)
		cl.mu.Lock()
		defer cl.mu.Unlock()
		cl.follows[c.id] = true
	}
	return c.subscribers[cl]
}

// followAfterReplyLocked subscribes the caller to what follows the log as it is
// now, and holds that back until the reply has been sent.
func (c *chat) followAfterReplyLocked(r *call, stream bool, kinds protocol.Kinds) {
	s := c.subscribeLocked(r.client)
	s.stream, s.kinds, s.paused, c.unread = stream, kinds, true, false
	r.Defer(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, text := range s.backlog {
			r.client.notify(text)
		}
		if s.dropped > 0 {
			r.client.lag(s.dropped)
		}
		*s = subscription{stream: s.stream, kinds: s.kinds}
	})
}

func (c *chat) unsubscribe(cl *client) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.subscribers, cl)
}

func (c *chat) detach(r *call, _ protocol.SessionRef) (protocol.Empty, error) {
	c.unsubscribe(r.client)
	return protocol.Empty{}, nil
}

func (d *Daemon) setWatching(cl *client, on bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.watchers, cl)
	if on {
		d.watchers[cl] = true
	}
}

func (c *chat) watchersLocked() []*client {
	if !c.listed {
		return nil
	}
	c.daemon.mu.Lock()
	defer c.daemon.mu.Unlock()
	return slices.Collect(maps.Keys(c.daemon.watchers))
}

// publishLocked passes new records on. It never waits for a reader.
func (c *chat) publishLocked(entries []chatlog.Entry) {
	for _, e := range entries {
		var event, update []byte // each built once, if anyone wants it
		for cl, s := range c.subscribers {
			switch {
			case s.stream && e.Passes(s.kinds), !s.stream && e.Dir == protocol.DirMux:
				if event == nil {
					event = jsonrpc.Notification(protocol.NotifyEvent, c.event(e))
				}
				s.send(cl, event)
			case !s.stream && e.IsUpdate():
				if update == nil {
					update = jsonrpc.Notification(protocol.NotifyUpdate, c.update(e, e.Msg("params"), false))
				}
				s.send(cl, update)
			}
		}
		if e.Dir == protocol.DirMux {
			c.announceLocked(e.Kind, e.Seq)
		}
	}
}

// announceLocked tells watchers that the summary has changed.
func (c *chat) announceLocked(recordKind string, seq int64) {
	watchers := c.watchersLocked()
	if len(watchers) == 0 {
		return
	}
	change := protocol.SessionChanged{SessionID: c.id, Session: c.summaryLocked(), Kind: recordKind, RecordKind: recordKind, Seq: seq}
	if strings.Contains(recordKind, "queue") {
		change.Kind = "queue"
	}
	text := notification(protocol.NotifySessionChanged, change)
	for _, cl := range watchers {
		cl.notify(text)
	}
}

// event returns a record as a [protocol.Event].
func (c *chat) event(e chatlog.Entry) []byte {
	return slices.Concat([]byte(`{"sessionId":"`), []byte(c.id), []byte(`",`), e.Line[1:])
}

// update returns the params of an agent's update as a client gets them.
func (c *chat) update(e chatlog.Entry, params gjson.Result, replay bool) []byte {
	ours := strconv.AppendInt(append(make([]byte, 0, 128), `{"seq":`...), e.Seq, 10)
	ours = strconv.AppendInt(append(ours, `,"at":`...), e.At, 10)
	ours = gjson.AppendJSONString(append(ours, `,"kind":`...), e.Kind)
	if replay {
		ours = append(ours, `,"replay":true`...)
	}
	id := member{"sessionId", []byte(`"` + c.id + `"`)}
	return appendObject(make([]byte, 0, len(params.Raw)+192), params, id, metaOf(params, append(ours, '}')))
}
