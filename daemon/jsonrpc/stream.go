package jsonrpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"baton/daemon/protocol"
)

// stream is a [Conn] as jsonrpc2 sees it. The library writes the envelopes, and
// wakes each caller when its reply has come. It sees no params, results or
// notifications, since it would scan each a dozen times, and no faulty line,
// which would close the connection. Numbering, parsing and serving are ours.
type stream struct{ *Conn }

// standIn is what jsonrpc2 gets for params or a result, which it would scan four times.
var standIn = json.RawMessage("0")

func (s stream) WriteObject(obj any) error {
	text, err := json.Marshal(obj)
	if err != nil {
		return err
	}
	for _, member := range []string{`"params":`, `"result":`} {
		if before, after, found := bytes.Cut(text, append([]byte(member), standIn...)); found && s.body.JSON != nil {
			text = slices.Concat(before, []byte(member), s.body.JSON, after)
			break
		}
	}
	s.push(Frame{Text: text, Page: s.body.Data})
	s.body = Body{}
	return nil
}

func (s stream) ReadObject(v any) error {
	for {
		f, err := s.transport.Read()
		if fault, ok := errors.AsType[*protocol.Error](err); ok {
			s.reject(Message{}, fault)
			continue
		} else if err != nil {
			s.finish(err)
			return err
		}
		if f.Page == nil {
			f = liftPage(f.Text, s.carriesPage)
		}
		m, fault := parseMessage(f.Text)
		if fault != nil {
			s.reject(m, fault)
			continue
		}
		if s.route(m, f.Page) {
			return json.Unmarshal(fmt.Appendf(nil, `{"id":%s,"result":%s}`, m.ID, standIn), v)
		}
	}
}

// carriesPage reports whether m is a transfer_write request, or the reply to a transfer_read of ours.
func (s stream) carriesPage(m Message) bool {
	id, _ := m.rpcID()
	s.mu.Lock()
	defer s.mu.Unlock()
	return m.Method == string(protocol.TransferWrite) && m.ID != nil || m.Method == "" && s.replies[id] != nil && s.replies[id].wantsPage
}

// route serves m or keeps its body, and reports whether it is a reply that a caller waits for.
func (s stream) route(m Message, page []byte) bool {
	if s.options.Received != nil {
		s.options.Received(m)
	}
	switch {
	case m.Method == "":
		return s.keepReply(m, page)
	case m.ID == nil && m.Method == protocol.NotifyCancelRequest && s.options.Cancellable != nil:
		s.cancel(m.Body)
	case m.ID == nil && s.options.Notified != nil:
		s.options.Notified(m)
	default:
		id, _ := m.rpcID()
		s.dispatch(&Request{Conn: s.Conn, Method: m.Method, ID: bytes.Clone(m.ID), Params: bytes.Clone(m.Body), page: page}, id)
	}
	return false
}

func (s stream) keepReply(m Message, page []byte) bool {
	id, ok := m.rpcID()
	if !ok {
		return false
	}
	r := s.takeReply(id)
	if r == nil {
		return false
	}
	r.body, r.page = bytes.Clone(m.Body), page
	if m.Error != nil && json.Unmarshal(m.Error, &r.err) != nil {
		r.err = protocol.Errorf(protocol.CodeInternal, "%s", m.Error)
	}
	return true
}

// reject answers a message that cannot be served, without waiting for the peer.
func (c *Conn) reject(m Message, fault *protocol.Error) {
	if c.options.Junk != nil && m.Text != nil {
		c.options.Junk(m.Text)
		return
	}
	text, err := json.Marshal(struct {
		Version string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Error   *protocol.Error `json:"error"`
	}{"2.0", m.ID, fault})
	if err != nil || !c.TryNotify(text) {
		c.fail(fault)
	}
}
