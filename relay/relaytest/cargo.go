package relaytest

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
)

// CargoPage is the size of a cargo's pages, which is the largest that a link makes.
const CargoPage = 240 << 10

var noise = sync.OnceValue(func() []byte {
	data := make([]byte, 2*CargoPage)
	rand.Read(data)
	return data
})

// A Cargo stands for a chat, and is both ends of its move. It lands only if
// every page arrives as it was sent.
type Cargo struct {
	Pages int
	// Claimed is the size that its source describes. It need not be true.
	Claimed int64
	// Ended gets the move's result.
	Ended chan move.Result
	// Hold, if set, keeps the target from taking a page until it is closed.
	Hold chan struct{}
	// Sent counts the pages that the relay has read.
	Sent atomic.Int64

	receipt trust.Signed[trust.Receipt]
	arrived sync.Map // of indexes
	end     sync.Once
	why     atomic.Pointer[move.Refusal]
}

// NewCargo returns a cargo of so many pages.
func NewCargo(pages int) *Cargo {
	return &Cargo{Pages: pages, Claimed: int64(pages) * CargoPage, Ended: make(chan move.Result, 1)}
}

// Refusal is why the cargo was given back, or nil.
func (c *Cargo) Refusal() *move.Refusal { return c.why.Load() }

func (c *Cargo) page(index int) move.Page {
	if index >= c.Pages {
		return move.Page{Past: true}
	}
	return move.Page{Pass: "only", Index: index, Last: index == c.Pages-1, Data: noise()[index%CargoPage:][:CargoPage]}
}

func (c *Cargo) finish(result move.Result) (move.Result, error) {
	c.end.Do(func() { c.Ended <- result })
	return result, nil
}

// ends keeps the methods of [move.Source] and [move.Target] out of a cargo's own.
type ends struct{ *Cargo }

func (c ends) Describe(context.Context) (move.Description, error) {
	return move.Description{Bytes: c.Claimed}, nil
}

func (c ends) Open(ctx context.Context, _ move.Request) (move.Page, error) { return c.Read(ctx, "", 0) }

func (c ends) Read(_ context.Context, _ string, index int) (move.Page, error) {
	if index < c.Pages {
		c.Sent.Add(1)
	}
	return c.page(index), nil
}

func (ends) Release(context.Context) ([]byte, error) { return []byte("released"), nil }

func (c ends) Withdraw(_ context.Context, why *move.Refusal) (move.Result, error) {
	c.why.Store(why)
	return c.finish(move.Result{State: move.GivenBack, Reason: why.Reason})
}

func (c ends) Settle(context.Context, []byte) (move.Result, error) {
	return c.finish(move.Result{State: move.Landed})
}

func (ends) Check(context.Context, move.Description) (move.Inventory, error) {
	return move.Inventory{}, nil
}

func (c ends) Write(ctx context.Context, p move.Page) (move.Inventory, error) {
	if c.Hold != nil {
		select {
		case <-c.Hold:
		case <-ctx.Done():
			return move.Inventory{}, ctx.Err()
		}
	}
	if !bytes.Equal(p.Data, c.page(p.Index).Data) {
		return move.Inventory{}, move.ReasonCorrupt.Refuse("page %d has changed", p.Index)
	}
	c.arrived.Store(p.Index, true)
	return move.Inventory{}, nil
}

func (c ends) Finish(context.Context, []byte) ([]byte, error) {
	for index := range c.Pages {
		if _, ok := c.arrived.Load(index); !ok {
			return nil, move.ReasonCorrupt.Refuse("page %d is missing", index)
		}
	}
	return json.Marshal(c.receipt)
}

func (ends) Forget(context.Context, *move.Refusal) ([]byte, error) { return nil, nil }

// cargoes is an account's puppets as [relayproto.Ends].
type cargoes struct{ sync.Map }

func (c *cargoes) find(ref relayproto.Ref) (ends, error) {
	if cargo, ok := c.Load(ref.Move); ok {
		return ends{cargo.(*Cargo)}, nil
	}
	return ends{}, move.ReasonNoChat.Refuse("there is no such cargo")
}

func (c *cargoes) Source(_ context.Context, ref relayproto.Ref) (move.Source, error) {
	return c.find(ref)
}
func (c *cargoes) Target(_ context.Context, ref relayproto.Ref) (move.Target, error) {
	return c.find(ref)
}
func (*cargoes) Failed(_ uuid.UUID, err error) error { return err }
