package protocol

import "context"

// A Caller makes JSON-RPC calls.
type Caller interface {
	Call(ctx context.Context, method string, params, result any) error
}

// A Method is the name of a call that takes P and answers R.
type Method[P, R any] string

// Empty is the params or result of a method that has none.
type Empty struct{}

// Call calls the method on c.
func (m Method[P, R]) Call(ctx context.Context, c Caller, params P) (result R, err error) {
	err = c.Call(ctx, string(m), params, &result)
	return result, err
}

// Page is embedded in params or a result that carry bulk bytes. The bytes ride
// beside the message and never pass through encoding/json.
type Page struct {
	Data Bytes `json:"data,omitzero"`
}

// Bytes is the content of a [Page]. The sender must not change it after the
// call or reply that carries it has begun.
type Bytes []byte

// IsZero is always true, so that encoding/json leaves the bytes out.
func (Bytes) IsZero() bool { return true }

// PageData returns the bytes of the params or result that embed p.
func (p Page) PageData() []byte {
	if p.Data == nil {
		return []byte{} // an empty page is still a page
	}
	return p.Data
}

// SetPageData gives them the bytes that came beside their message.
func (p *Page) SetPageData(data []byte) { p.Data = data }
