package jsonrpc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/sourcegraph/jsonrpc2"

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
		if !s.route(m, f.Page) {
			continue
		}
		envelope, err := m.envelope()
		if err != nil {
			return err
		}
		return json.Unmarshal(envelope, v)
	}
}

// carriesPage reports whether m is a transfer_write request, or the reply to a transfer_read of ours.
func (s stream) carriesPage(m Message) bool {
	id, _ := m.rpcID()
	s.mu.Lock()
	defer s.mu.Unlock()
	return m.Method == string(protocol.TransferWrite) && m.ID != nil || m.Method == "" && s.replies[id] != nil && s.replies[id].wantsPage
}

// route deals with m's body, and reports whether jsonrpc2 needs its envelope.
func (s stream) route(m Message, page []byte) bool {
	if s.options.Received != nil {
		s.options.Received(m)
	}
	switch {
	case m.Method == "":
		return s.keepReply(m, page)
	case m.ID == nil && s.options.Notified != nil:
		s.options.Notified(m)
		return false
	}
	s.incoming = &Request{Conn: s.Conn, Method: m.Method, ID: bytes.Clone(m.ID), Params: bytes.Clone(m.Body), page: page}
	return true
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

// Handle implements [jsonrpc2.Handler]. It runs in the read loop, right after
// ReadObject returned the envelope of s.incoming.
func (s stream) Handle(_ context.Context, _ *jsonrpc2.Conn, envelope *jsonrpc2.Request) {
	s.dispatch(s.incoming, envelope.ID)
	s.incoming = nil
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
