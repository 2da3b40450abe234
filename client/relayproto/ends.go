package relayproto

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/google/uuid"

	"baton/client/move"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// The methods of a move's two ends, one for each of [move.Source] and [move.Target].
const (
	sourceDescribe protocol.Method[call, reply]       = "source.describe"
	sourceOpen     protocol.Method[call, reply]       = "source.open"
	sourceRead     protocol.Method[call, reply]       = "source.read"
	sourceRelease  protocol.Method[call, reply]       = "source.release"
	sourceWithdraw protocol.Method[call, move.Result] = "source.withdraw"
	sourceSettle   protocol.Method[call, move.Result] = "source.settle"
	targetCheck    protocol.Method[call, reply]       = "target.check"
	targetWrite    protocol.Method[call, reply]       = "target.write"
	targetFinish   protocol.Method[call, reply]       = "target.finish"
	targetForget   protocol.Method[call, reply]       = "target.forget"
)

// A Ref names the move that a call is about. Calls that carry pages leave the
// order out; all others have it, so that a link needs no memory of the move.
type Ref struct {
	Move  uuid.UUID                  `json:"move"`
	Order *trust.Signed[trust.Order] `json:"order,omitempty"`
}

// call is the params of every method above. Each uses the members that it needs.
type call struct {
	Ref
	protocol.Page
	At      *move.Page    `json:"page,omitempty"`
	Pass    string        `json:"pass,omitempty"`
	Index   int           `json:"index,omitempty"`
	Final   bool          `json:"final,omitempty"`
	OnePass bool          `json:"onePass,omitempty"`
	Why     *move.Refusal `json:"why,omitempty"`
}

// reply is the result of most of them, in the same way.
type reply struct {
	protocol.Page
	At    move.Page  `json:"page,omitzero"`
	Bytes int64      `json:"bytes,omitempty"`
	Live  bool       `json:"live,omitempty"`
	Warm  bool       `json:"warm,omitempty"`
	Last  *move.Page `json:"last,omitempty"`
}

func carry(data []byte) protocol.Page { return protocol.Page{Data: data} }

// withData joins a page to its bytes, which travel beside it.
func withData(p move.Page, data []byte) (move.Page, error) {
	if len(data) > MaxPage {
		return p, move.ReasonSize.Refuse("a page has %d bytes, and the limit is %d", len(data), MaxPage)
	}
	p.Data = data
	return p, nil
}

// An End is a link, as the source or the target of one move.
type End struct {
	Link protocol.Caller
	Ref
	// Described, if set, is the answer to Describe.
	Described *move.Description
}

// Describe implements [move.Source].
func (e End) Describe(ctx context.Context) (move.Description, error) {
	if e.Described != nil {
		return *e.Described, nil
	}
	d, err := sourceDescribe.Call(ctx, e.Link, call{Ref: e.Ref})
	return move.Description{Data: d.Data, Bytes: d.Bytes, Live: d.Live}, fromWire(err)
}

// Open implements [move.Source]. Only the relay's store asks to continue after a page.
// It has no inventory, so that page's bytes travel in the inventory's place.
func (e End) Open(ctx context.Context, r move.Request) (move.Page, error) {
	c := call{Ref: e.Ref, Page: carry(r.Data), Final: r.Final, OnePass: r.OnePass}
	if r.OnePass && r.Last != nil {
		c.At, c.Page = r.Last, carry(r.Last.Data)
	}
	return gotPage(sourceOpen.Call(ctx, e.Link, c))
}

// Read implements [move.Source].
func (e End) Read(ctx context.Context, pass string, index int) (move.Page, error) {
	return gotPage(sourceRead.Call(ctx, e.Link, call{Ref: Ref{Move: e.Move}, Pass: pass, Index: index}))
}

func gotPage(p reply, err error) (move.Page, error) {
	if err != nil {
		return move.Page{}, fromWire(err)
	}
	return withData(p.At, p.Data)
}

// Release implements [move.Source].
func (e End) Release(ctx context.Context) ([]byte, error) {
	release, err := sourceRelease.Call(ctx, e.Link, call{Ref: e.Ref})
	return release.Data, fromWire(err)
}

// Withdraw implements [move.Source].
func (e End) Withdraw(ctx context.Context, why *move.Refusal) (move.Result, error) {
	result, err := sourceWithdraw.Call(ctx, e.Link, call{Ref: e.Ref, Why: why})
	return result, fromWire(err)
}

// Settle implements [move.Source].
func (e End) Settle(ctx context.Context, receipt []byte) (move.Result, error) {
	result, err := sourceSettle.Call(ctx, e.Link, call{Ref: e.Ref, Page: carry(receipt)})
	return result, fromWire(err)
}

// Check implements [move.Target].
func (e End) Check(ctx context.Context, d move.Description) (move.Inventory, error) {
	have, err := targetCheck.Call(ctx, e.Link, call{Ref: e.Ref, Page: carry(d.Data)})
	return move.Inventory{Data: have.Data, Warm: have.Warm, Last: have.Last}, fromWire(err)
}

// Write implements [move.Target].
func (e End) Write(ctx context.Context, p move.Page) (move.Inventory, error) {
	have, err := targetWrite.Call(ctx, e.Link, call{Ref: Ref{Move: e.Move}, Page: carry(p.Data), At: &p})
	return move.Inventory{Data: have.Data}, fromWire(err)
}

// Finish implements [move.Target].
func (e End) Finish(ctx context.Context, release []byte) ([]byte, error) {
	receipt, err := targetFinish.Call(ctx, e.Link, call{Ref: e.Ref, Page: carry(release)})
	return receipt.Data, fromWire(err)
}

// Forget implements [move.Target].
func (e End) Forget(ctx context.Context, why *move.Refusal) ([]byte, error) {
	receipt, err := targetForget.Call(ctx, e.Link, call{Ref: e.Ref, Why: why})
	return receipt.Data, fromWire(err)
}

// fromWire restores a refusal that [toWire] encoded.
func fromWire(err error) error {
	var refusal move.Refusal
	if e, ok := errors.AsType[*protocol.Error](err); ok && json.Unmarshal(e.Data, &refusal) == nil && refusal.Reason != "" {
		refusal.Reason = refusal.Reason.Known()
		return &refusal
	}
	return err
}

// toWire is all that a relay learns of an error: its reason and its sealed text,
// or that the call is worth repeating.
func toWire(err error) error {
	refusal, ok := errors.AsType[*move.Refusal](err)
	if !ok {
		return protocol.Errorf(protocol.CodeInternal, "the link cannot do that now")
	}
	blind := &move.Refusal{Reason: refusal.Reason, Sealed: refusal.Sealed}
	data, _ := json.Marshal(blind) // a string and bytes
	return &protocol.Error{Code: protocol.CodeRefused, Message: blind.Error(), Data: data}
}
