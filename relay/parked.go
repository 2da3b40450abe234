package relay

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"baton/client/move"
	"baton/client/trust"
	"baton/relay/store"
)

var errPagesLost = errors.New("the parked pages are gone")

// parked is the store as the source of a move whose own source may be asleep.
type parked struct {
	*driver
	move store.Move
	pass store.Pass
	last store.Page
	lost sync.Once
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
	if err == nil && !p.last.Last {
		err = store.ErrNotFound
	}
	return d, p.checkLoss(err)
}

// Open takes no notice of the inventory, since the pass has no prefix. But a
// target that has the start of this pass is not sent it again.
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
	if err == nil && page.Pass != p.last.Pass { // a late write of an earlier upload
		err = store.ErrNotFound
	}
	page.Parked = true
	return page.Page, p.checkLoss(err)
}

// checkLoss has the source send again if a page has expired or is lost.
func (p *parked) checkLoss(err error) error {
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	// Of the reads that overlap, only one acts: a later one could drop what the source is sending again.
	p.lost.Do(func() {
		if err = p.unpark(p.relay.ctx); err == nil {
			p.relay.cue(p.id.Source, cue{p.id, nudge})
		}
	})
	return errors.Join(errPagesLost, err)
}

// unpark drops the pages before the record says so, since the source may then send new ones.
func (p *parked) unpark(ctx context.Context) error {
	if err := p.pass.Drop(ctx); err != nil {
		return err
	}
	return p.relay.store.UpdateMove(ctx, p.id, func(m *store.Move) { m.Parking = nil })
}

func (p *parked) Release(context.Context) ([]byte, error) { return p.move.Parking.Release, nil }

// Withdraw cannot: the source has released the move.
func (p *parked) Withdraw(context.Context, *move.Refusal) (move.Result, error) {
	return move.Result{State: move.Parked}, nil
}

// Settle keeps the receipt for the source.
func (p *parked) Settle(_ context.Context, data []byte) (move.Result, error) {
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
	// The receipt is stored before the pages go, or a crash would have them sent again.
	err = p.relay.store.UpdateMove(p.relay.ctx, p.id, func(m *store.Move) { m.Receipt, m.Progress.Phase = data, move.PhaseCommit })
	if err != nil {
		return result, err
	}
	if err := p.unpark(p.relay.ctx); !errors.Is(err, store.ErrNotFound) {
		return result, err
	}
	return result, nil // the source has settled already
}
