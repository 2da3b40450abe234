package relay

import (
	"context"
	"errors"
	"time"

	"baton/client/move"
	"baton/relay/store"
)

// parking is the store as the target of a move whose own target is offline.
// It never signs anything: the move stays open until that target has spoken.
type parking struct {
	*driver
	move   store.Move
	pass   store.Pass
	room   int64 // that the quota leaves
	turn   *move.Turnstile
	last   *move.Page
	stored int64
}

func (d *driver) parking(m store.Move) *parking {
	return &parking{driver: d, move: m, pass: d.relay.store.Pass(m.Move)}
}

func (p *parking) Check(ctx context.Context, chat move.Description) (none move.Inventory, err error) {
	p.room = p.relay.options.Limits.ParkedBytes
	for _, other := range p.relay.store.AccountMoves(p.Account) {
		if other.Move != p.id {
			p.room -= other.ParkedBytes()
		}
	}
	if chat.Bytes > p.room {
		return none, p.overQuota(chat.Bytes)
	}

	// An upload goes on only while its first pages have most of their time left.
	since := time.Now()
	if before := p.move.Parking; before != nil && time.Since(before.Since) < store.ParkTime/2 {
		last, err := p.pass.LastPage(ctx)
		if err == nil {
			p.last, since, p.stored = &last, before.Since, before.Stored
		} else if !errors.Is(err, store.ErrNotFound) {
			return none, err
		}
	}
	err = p.relay.store.UpdateMove(ctx, p.id, func(m *store.Move) {
		m.Parking = &store.Parking{Since: since, Reserved: chat.Bytes, Stored: p.stored}
	})
	if err != nil {
		return none, err
	}
	p.turn = move.NewTurnstile(0)
	return move.Inventory{OnePass: true, Last: p.last}, p.pass.PutDescription(ctx, chat.Data)
}

func (p *parking) overQuota(size int64) error {
	p.relay.metrics.refused(refusedQuota)
	return move.ReasonSpace.Refuse("%s is offline, and the relay cannot keep %d bytes for it: the account has %d left of its limit of %d",
		p.move.To, size, max(p.room, 0), p.relay.options.Limits.ParkedBytes)
}

// checkpointBytes is how far the stored count of an upload may fall behind.
const checkpointBytes = 16 << 20

func (p *parking) Write(ctx context.Context, page move.Page) (move.Inventory, error) {
	place := page.Index
	if p.last != nil && page.Pass == p.last.Pass {
		place -= p.last.Index + 1
	}
	return move.Inventory{}, p.turn.Do(ctx, place, func() error {
		if page.Index == 0 {
			p.stored = 0
			if err := p.pass.DropPages(ctx); err != nil {
				return err
			}
		}
		before := p.stored
		if p.stored += int64(len(page.Data)); p.stored > p.room {
			return p.overQuota(p.stored)
		}
		if before/checkpointBytes != p.stored/checkpointBytes {
			if err := p.change(ctx, func(parked *store.Parking) { parked.Stored = p.stored }); err != nil {
				return err
			}
		}
		return p.pass.PutPage(ctx, page)
	})
}

func (p *parking) Finish(ctx context.Context, release []byte) ([]byte, error) {
	err := p.change(ctx, func(parked *store.Parking) { parked.Reserved, parked.Stored, parked.Release = 0, p.stored, release })
	if err != nil {
		return nil, err
	}
	p.relay.signal(p.peer(p.id.Target), signal{Drive: &cue{Move: p.id}})
	return nil, errParked
}

func (p *parking) change(ctx context.Context, change func(*store.Parking)) error {
	return p.relay.store.UpdateMove(ctx, p.id, func(m *store.Move) {
		if m.Parking != nil {
			change(m.Parking)
		}
	})
}

// Forget leaves word for the target, which alone can promise that the chat will not land.
func (p *parking) Forget(ctx context.Context, why *move.Refusal) ([]byte, error) {
	if p.move.Cancel == nil {
		if err := p.relay.store.UpdateMove(ctx, p.id, func(m *store.Move) { m.Cancel = why }); err != nil {
			return nil, err
		}
	}
	p.relay.signal(p.peer(p.id.Target), signal{Drive: &cue{Move: p.id}})
	return nil, errParked
}
