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

// A storeSource delivers a parked move: it is the store in place of a source that may be offline.
type storeSource struct {
	node *node
	move store.Move
	pass store.Pass
	last store.Page
	lost sync.Once
}

func newStoreSource(n *node, m store.Move) *storeSource {
	return &storeSource{node: n, move: m, pass: n.store.Passes.Of(m.Move)}
}

func (s *storeSource) Describe(ctx context.Context) (d move.Description, err error) {
	if s.move.Cancel != nil {
		return d, s.move.Cancel
	}
	if d.Data, err = s.pass.Description(ctx); err == nil {
		s.last, err = s.pass.LastPage(ctx)
	}
	if err == nil && !s.last.Last {
		err = store.ErrNotFound
	}
	return d, s.checkLoss(err)
}

// Open ignores what the target has of the chat, since a parked pass holds all of it.
// But a target that has the first pages of this very pass is not sent them again.
func (s *storeSource) Open(ctx context.Context, r move.Request) (move.Page, error) {
	if r.Last != nil && r.Last.Pass == s.last.Pass {
		return s.Read(ctx, s.last.Pass, r.Last.Index+1)
	}
	return s.Read(ctx, s.last.Pass, 0)
}

func (s *storeSource) Read(ctx context.Context, _ string, index int) (move.Page, error) {
	if index > s.last.Index {
		return move.Page{Past: true}, nil
	}
	page, err := s.pass.Page(ctx, index)
	if err == nil && page.Pass != s.last.Pass { // a late write of an earlier upload
		err = store.ErrNotFound
	}
	return page.Page, s.checkLoss(err)
}

// checkLoss has the source send again if a page has expired or is lost.
func (s *storeSource) checkLoss(err error) error {
	if !errors.Is(err, store.ErrNotFound) {
		return err
	}
	// Of the reads that overlap, only one acts: a later one could drop what the source is sending again.
	s.lost.Do(func() {
		if err = s.unpark(s.node.ctx); err == nil {
			s.node.requestDrive(s.move.Source, driveRequest{s.move.Move, driveRetry})
		}
	})
	return errors.Join(errPagesLost, err)
}

// unpark drops the pages before the record says so, since the source may then send new ones.
func (s *storeSource) unpark(ctx context.Context) error {
	if err := s.pass.Drop(ctx); err != nil {
		return err
	}
	return s.node.store.Moves.Update(ctx, s.move.Move, func(m *store.Move) { m.Parking = nil })
}

func (s *storeSource) Release(context.Context) ([]byte, error) { return s.move.Parking.Release, nil }

// Withdraw changes nothing, since the source has released the move.
func (s *storeSource) Withdraw(context.Context, *move.Refusal) (move.Result, error) {
	return move.Result{State: move.Parked}, nil
}

// Settle keeps the receipt for the source.
func (s *storeSource) Settle(_ context.Context, data []byte) (move.Result, error) {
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
	err = s.node.store.Moves.Update(s.node.ctx, s.move.Move, func(m *store.Move) { m.Receipt, m.Progress.Phase = data, move.PhaseCommit })
	if err != nil {
		return result, err
	}
	if err := s.unpark(s.node.ctx); !errors.Is(err, store.ErrNotFound) {
		return result, err
	}
	return result, nil // the source has settled already
}
