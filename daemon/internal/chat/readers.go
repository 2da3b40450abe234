package chat

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/rawjson"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// Readers passes a chat's log on to the clients that follow it.
type Readers struct {
	chat        *Chat
	subscribers Subscribers
	unread      bool // a turn ended while there were none
}

// Subscribers are the clients that follow a chat.
type Subscribers map[Client]*subscription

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

func (s *subscription) send(cl Client, text []byte) {
	switch {
	case !s.paused:
		cl.Notify(text)
	case s.backlogBytes < maxBacklog:
		s.backlog, s.backlogBytes = append(s.backlog, text), s.backlogBytes+len(text)
	default:
		s.dropped++
	}
}

// subscribeLocked makes a client follow the chat, unless it does already.
func (rs *Readers) subscribeLocked(cl Client) *subscription {
	if rs.subscribers[cl] == nil {
		rs.subscribers[cl] = new(subscription)
		cl.Follow(rs.chat.id)
	}
	return rs.subscribers[cl]
}

// followAfterReplyLocked subscribes the caller to what follows the log as it is
// now, and holds that back until the reply has been sent.
func (rs *Readers) followAfterReplyLocked(r *Call, stream bool, kinds protocol.Kinds) {
	s := rs.subscribeLocked(r.Client)
	s.stream, s.kinds, s.paused, rs.unread = stream, kinds, true, false
	r.Request.Defer(func() {
		rs.chat.mu.Lock()
		defer rs.chat.mu.Unlock()
		for _, text := range s.backlog {
			r.Client.Notify(text)
		}
		if s.dropped > 0 {
			r.Client.Lag(s.dropped)
		}
		*s = subscription{stream: s.stream, kinds: s.kinds}
	})
}

// Unsubscribe forgets a client.
func (rs *Readers) Unsubscribe(cl Client) {
	rs.chat.mu.Lock()
	defer rs.chat.mu.Unlock()
	delete(rs.subscribers, cl)
	if len(rs.subscribers) == 0 && len(rs.chat.Permissions.pending) > 0 { // the question now waits for nobody
		rs.announceLocked(protocol.KindStatus, rs.chat.log.State.LastSeq)
	}
}

// Detach has the caller follow the chat no longer.
func (rs *Readers) Detach(r *Call, _ protocol.SessionRef) (protocol.Empty, error) {
	rs.Unsubscribe(r.Client)
	return protocol.Empty{}, nil
}

func (rs *Readers) watchersLocked() []Client {
	if !rs.chat.listed {
		return nil
	}
	rs.chat.host.mu.Lock()
	defer rs.chat.host.mu.Unlock()
	return rs.chat.host.watchers
}

// publishLocked passes new records on. It never waits for a reader.
func (rs *Readers) publishLocked(entries []chatlog.Entry) {
	for _, e := range entries {
		var event, update []byte // each built once, if anyone wants it
		for cl, s := range rs.subscribers {
			switch {
			case s.stream && e.Passes(s.kinds), !s.stream && e.Dir == protocol.DirMux:
				if event == nil {
					event = jsonrpc.Notification(protocol.NotifyEvent, rs.event(e))
				}
				s.send(cl, event)
			case !s.stream && e.IsUpdate():
				if update == nil {
					update = jsonrpc.Notification(protocol.NotifyUpdate, rs.update(e, e.Msg("params"), false))
				}
				s.send(cl, update)
			}
		}
		if e.Dir == protocol.DirMux {
			rs.announceLocked(e.Kind, e.Seq)
		}
	}
}

// announceLocked tells watchers that the summary has changed.
func (rs *Readers) announceLocked(recordKind string, seq int64) {
	c := rs.chat
	watchers := rs.watchersLocked()
	if len(watchers) == 0 {
		return
	}
	change := protocol.SessionChanged{SessionID: c.id, Session: c.summaryLocked(), Kind: recordKind, RecordKind: recordKind, Seq: seq}
	if strings.Contains(recordKind, "queue") {
		change.Kind = "queue"
	}
	text := Notification(protocol.NotifySessionChanged, change)
	for _, cl := range watchers {
		cl.Notify(text)
	}
}

// askLocked shows a permission request to each subscriber and watcher, once.
func (rs *Readers) askLocked(request protocol.PermissionRequest) {
	pending := protocol.PermissionPending{PermissionRequest: request, SessionID: rs.chat.id, Seq: rs.chat.log.State.LastSeq, Via: "attach"}
	for cl, s := range rs.subscribers {
		s.send(cl, Notification(protocol.NotifyPermissionPending, pending))
	}
	pending.Via = "watch"
	for _, cl := range rs.watchersLocked() {
		if rs.subscribers[cl] == nil {
			cl.Notify(Notification(protocol.NotifyPermissionPending, pending))
		}
	}
}

// event returns a record as a [protocol.Event].
func (rs *Readers) event(e chatlog.Entry) []byte {
	return slices.Concat([]byte(`{"sessionId":"`), []byte(rs.chat.id), []byte(`",`), e.Line[1:])
}

// update returns the params of an agent's update as a client gets them.
func (rs *Readers) update(e chatlog.Entry, params gjson.Result, replay bool) []byte {
	ours := strconv.AppendInt(append(make([]byte, 0, 128), `{"seq":`...), e.Seq, 10)
	ours = strconv.AppendInt(append(ours, `,"at":`...), e.At, 10)
	ours = gjson.AppendJSONString(append(ours, `,"kind":`...), e.Kind)
	if replay {
		ours = append(ours, `,"replay":true`...)
	}
	id := rawjson.Member{Name: "sessionId", Value: []byte(`"` + rs.chat.id + `"`)}
	return rawjson.AppendObject(make([]byte, 0, len(params.Raw)+192), params, id, rawjson.MetaOf(params, append(ours, '}')))
}

// Introduce announces a chat that has just been listed, and subscribes clients to it.
func (rs *Readers) Introduce(recordKind string, clients ...Client) {
	rs.chat.mu.Lock()
	defer rs.chat.mu.Unlock()
	for _, cl := range clients {
		rs.subscribeLocked(cl)
	}
	rs.announceLocked(recordKind, rs.chat.log.State.LastSeq)
}

// Inherit takes over the subscribers of the copy that this chat replaces.
func (rs *Readers) Inherit(subscribers Subscribers) {
	rs.chat.mu.Lock()
	defer rs.chat.mu.Unlock()
	for cl, s := range subscribers {
		if cl.Follow(rs.chat.id) {
			rs.subscribers[cl] = &subscription{stream: s.stream, kinds: s.kinds}
			cl.Lag(1) // it has missed all that happened elsewhere
		}
	}
}
