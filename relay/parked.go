package relay

import (
	"context"
	"encoding/json"
	"errors"

	"baton/client/move"
	"baton/client/trust"
	"baton/relay/store"
)

// parked is the store as the source of a move whose own source may be asleep.
type parked struct {
	*driver
	move store.Move
	pass store.Pass
	last move.Page
}

func (d *driver) parked(m store.Move) *parked {
	return &parked{driver: d, move: m, pass: d.relay.store.Pass(m.Move)}
}

func (p *parked) Describe(ctx context.Context) (d move.Description, err error) {
	if p.move.Cancel != nil {
		return d, p.move.Cancel
	}
	if d.Data, err = p.pass.Description(ctx); err == nil {
		p.last, err = p.pass.LastPage(ctx)
	}
	return d, p.checkLoss(ctx, err)
}

// Open takes no notice of the inventory, since the pass has no prefix. But a
// target that is still in the middle of this pass is not sent its start again.
func (p *parked) Open(ctx context.Context, r move.Request) (move.Page, error) {
	if r.Last != nil && r.Last.Pass == p.last.Pass {
		return p.Read(ctx, p.last.Pass, r.Last.Index+1)
	}
	return p.Read(ctx, p.last.Pass, 0)
}

func (p *parked) Read(ctx context.Context, _ string, index int) (move.Page, error) {
	if index > p.last.Index {
		return move.Page{Past: true}, nil
	}
	page, err := p.pass.Page(ctx, index)
	return page, p.checkLoss(ctx, err)
}

// checkLoss has the source send again if a page has expired or is lost.
func (p *parked) checkLoss(ctx context.Context, err error) error {
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if err := p.unpark(ctx, nil); err != nil {
		return err
	}
	p.relay.signal(p.peer(p.id.Source), signal{Drive: &cue{Move: p.id}})
	return errors.New("the parked pages are gone")
}

func (p *parked) unpark(ctx context.Context, receipt []byte) error {
	err := p.relay.store.UpdateMove(ctx, p.id, func(m *store.Move) {
		if m.Parking, m.Receipt = nil, receipt; receipt != nil {
			m.Progress.Phase = move.PhaseCommit
		}
	})
	return errors.Join(err, p.pass.Drop(ctx))
}

func (p *parked) Release(context.Context) ([]byte, error) { return p.move.Parking.Release, nil }

// Withdraw cannot: the source has released the move.
func (p *parked) Withdraw(context.Context, *move.Refusal) (move.Result, error) {
	return move.Result{State: move.Parked}, nil
}

// Settle keeps the receipt for the source.
func (p *parked) Settle(ctx context.Context, data []byte) (move.Result, error) {
	var signed trust.Signed[trust.Receipt]
	if err := json.Unmarshal(data, &signed); err != nil {
		return move.Result{}, err
	}
	receipt, err := signed.Open()
	if err != nil {
		return move.Result{}, err
	}
	result := move.Result{State: move.GivenBack, Reason: move.Reason(receipt.Reason)}
	if receipt.Landed {
		result = move.Result{State: move.Landed}
	}
	return result, p.unpark(ctx, data)
}
