package jsonrpc

import (
	"encoding/json"

	"baton/daemon/protocol"
)

// A Body is params or a result left undecoded, so that a call can be passed on
// without knowing its types.
type Body struct {
	protocol.Page
	JSON json.RawMessage
}

// EncodeBody encodes v, and keeps its page beside the JSON.
func EncodeBody(v any) (Body, error) {
	text, err := encodeBody(v)
	if p, ok := v.(interface{ PageData() []byte }); ok {
		return Body{protocol.Page{Data: p.PageData()}, text}, err
	}
	return Body{JSON: text}, err
}

// Decode fills v from the JSON and the page.
func (b Body) Decode(v any) error { return decodeBody(b.JSON, b.Data, v) }

// MarshalJSON implements [json.Marshaler].
func (b Body) MarshalJSON() ([]byte, error) { return b.JSON.MarshalJSON() }

// UnmarshalJSON implements [json.Unmarshaler].
func (b *Body) UnmarshalJSON(text []byte) error { return b.JSON.UnmarshalJSON(text) }
