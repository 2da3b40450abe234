package jsonrpc

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/sourcegraph/jsonrpc2"
	"github.com/tidwall/gjson"

	"baton/daemon/protocol"
)

// A Message is one JSON-RPC message, taken apart but not decoded. Its slices
// belong to the connection: copy what must outlive the callback.
type Message struct {
	Text   []byte // the whole message, byte for byte
	ID     []byte // raw; nil in a notification
	Method string // empty in a reply
	Body   []byte // params or result
	Error  []byte
}

// parseMessage scans text once. On a fault, the message still has its ID if
// text had one.
func parseMessage(text []byte) (Message, *protocol.Error) {
	m := Message{Text: text}
	if !ValidJSON(text) {
		return m, protocol.Errorf(protocol.CodeParse, "the line is not valid JSON: send one JSON-RPC object per line")
	}
	root := gjson.ParseBytes(text)
	if root.IsArray() {
		return m, protocol.Errorf(protocol.CodeInvalidRequest, "batches are not supported: send one JSON-RPC object per line")
	}
	for key, value := range root.ForEach {
		if !root.IsObject() {
			break
		}
		raw := text[value.Index : value.Index+len(value.Raw)]
		switch {
		case key.Str == "method":
			m.Method = value.Str
		case key.Str == "params", key.Str == "result":
			m.Body = raw
		case value.Type == gjson.Null:
		case key.Str == "id":
			m.ID = raw
		case key.Str == "error":
			m.Error = raw
		}
	}
	if m.Method == "" && m.Error == nil && (m.ID == nil || !root.Get("result").Exists()) {
		return m, protocol.Errorf(protocol.CodeInvalidRequest, "not a JSON-RPC message: a request is an object with a method")
	}
	if _, ok := m.rpcID(); !ok && m.ID != nil {
		return m, protocol.Errorf(protocol.CodeInvalidRequest, "the id must be a string or a whole number from 0 up")
	}
	return m, nil
}

func (m Message) rpcID() (jsonrpc2.ID, bool) {
	id := gjson.ParseBytes(m.ID)
	if id.Type == gjson.String {
		return jsonrpc2.ID{Str: id.Str, IsString: true}, true
	}
	n, err := strconv.ParseUint(id.Raw, 10, 63)
	return jsonrpc2.ID{Num: n}, err == nil
}

// Notification builds the text of a notification around params, which must be
// valid JSON on one line. The text can be sent to many connections.
func Notification(method string, params []byte) []byte {
	return slices.Concat([]byte(`{"jsonrpc":"2.0","method":`), gjson.AppendJSONString(nil, method), []byte(`,"params":`), params, []byte("}"))
}

// Encoded is params or a result that the sender knows to be valid JSON on one
// line. A notification or a reply sends it as it is, without scanning it.
type Encoded []byte

// MarshalJSON implements [json.Marshaler].
func (e Encoded) MarshalJSON() ([]byte, error) { return e, nil }

func encodeBody(v any) ([]byte, error) {
	if e, ok := v.(Encoded); ok {
		return e, nil
	}
	return json.Marshal(v)
}

// decodeBody fills v from a message's body and page. No body leaves v as it is.
func decodeBody(body, page []byte, v any) error {
	if raw, ok := v.(*json.RawMessage); ok {
		*raw = body
		return nil
	}
	if len(body) > 0 {
		if err := json.Unmarshal(body, v); err != nil {
			return err
		}
	}
	if p, ok := v.(interface{ SetPageData([]byte) }); ok && page != nil {
		p.SetPageData(page)
	}
	return nil
}

// maxDepth is encoding/json's limit. Deeper text could not be decoded later,
// and gjson's validator, which recurses, would exhaust the stack on it.
const maxDepth = 10_000

// ValidJSON reports whether text is one JSON value that encoding/json accepts.
func ValidJSON(text []byte) bool {
	if len(text) > maxDepth && bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxDepth {
		return json.Valid(text)
	}
	return gjson.ValidBytes(text)
}
