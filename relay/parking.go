package relay

import (
	"context"
	"errors"
	"time"

	"baton/client/move"
	"baton/relay/store"
)

// reserveStep is how far ahead of an upload that has outgrown its estimate the quota is taken.
const reserveStep = 16 << 20

// parking is the store as the target of a move whose own target is offline.
// It never signs anything: the move stays open until that target has spoken.
type parking struct {
	*driver
	move store.Move
	pass store.Pass
	last *store.Page // that an earlier upload stored

	turn   *move.Turnstile // guards the rest
	record store.Parking
	base   int64 // what the description costs
	stored int64
}

func (d *driver) parking(m store.Move) *parking {
	return &parking{driver: d, move: m, pass: d.relay.store.Pass(m.Move)}
}

func (p *parking) Check(ctx context.Context, chat move.Description) (none move.Inventory, err error) {
	parkTime := p.relay.options.Limits.ParkTime
	p.record = store.Parking{Since: time.Now(), Until: time.Now().Add(parkTime)}
	p.base = store.PageCost(move.Page{Data: chat.Data})
	p.turn = move.NewTurnstile(0)

	// An upload goes on only while its first pages have most of their time left.
	have := move.Inventory{OnePass: true}
	if before := p.move.Parking; before != nil && time.Since(before.Since) < parkTime/2 && time.Until(before.Until) > parkTime/2 {
		last, err := p.pass.LastPage(ctx)
		if err == nil {
			p.last, p.stored, have.Last = &last, last.Stored, &last.Page
			p.record = store.Parking{Since: before.Since, Until: before.Until, Bytes: before.Bytes}
		} else if !errors.Is(err, store.ErrNotFound) {
			return none, err
		}
	}
	// The chat's own size is the estimate, so that one that cannot fit is never frozen.
	if err := p.reserve(ctx, max(chat.Bytes, p.base+p.stored), 0); err != nil {
		return none, err
	}
	return have, p.refuseIfFull(p.pass.PutDescription(ctx, chat.Data))
}

// reserve takes need bytes of the account's quota, and as many of the spare ones as fit.
func (p *parking) reserve(ctx context.Context, need, spare int64) error {
	p.account.counting.Lock()
	defer p.account.counting.Unlock()
	limit := p.relay.options.Limits.ParkedBytes
	room := limit
	for _, other := range p.relay.store.AccountMoves(p.Account) {
		if other.Move != p.id {
			room -= other.ParkedBytes()
		}
	}
	if need > room {
		return p.refuse("the relay cannot keep %d bytes for it: the account has %d left of its limit of %d", need, max(room, 0), limit)
	}
	if more := need - p.record.Bytes; more > 0 {
		if err := p.relay.store.CheckRoom(more); err != nil {
			return p.refuseIfFull(err)
		}
	}
	p.record.Bytes = min(need+spare, room)
	return p.save(ctx)
}

func (p *parking) save(ctx context.Context) error {
	return p.relay.store.UpdateMove(ctx, p.id, func(m *store.Move) {
		// The source has just said that the move goes on, so no cancellation stands.
		m.Parking, m.Asleep, m.Cancel = new(p.record), true, nil
		if p.record.Release != nil {
			m.Enter(move.PhaseParked, time.Now())
		}
	})
}

func (p *parking) refuse(format string, args ...any) error {
	p.relay.metrics.refused(refusedQuota)
	return move.ReasonSpace.Refuse("%s is offline, and "+format, append([]any{p.move.To}, args...)...)
}

func (p *parking) refuseIfFull(err error) error {
	if errors.Is(err, store.ErrFull) {
		p.relay.log.Warn("cannot park a move", "move", p.id.ID, "error", err)
		return p.refuse("%v", err)
	}
	return err
}

func (p *parking) Write(ctx context.Context, page move.Page) (move.Inventory, error) {
	place := page.Index
	if p.last != nil && page.Pass == p.last.Pass {
		place -= p.last.Index + 1
	}
	return move.Inventory{}, p.turn.Do(ctx, place, func() error {
		if page.Index == 0 && p.move.Parking != nil {
			if err := p.pass.DropPages(ctx); err != nil {
				return err
			}
			p.stored = 0
		}
		p.stored += store.PageCost(page)
		if p.base+p.stored > p.record.Bytes {
			if err := p.reserve(ctx, p.base+p.stored, min(p.stored, reserveStep)); err != nil {
				return err
			}
		}
		return p.refuseIfFull(p.pass.PutPage(ctx, store.Page{Page: page, Stored: p.stored}))
	})
}

func (p *parking) Finish(ctx context.Context, release []byte) ([]byte, error) {
	p.record.Bytes, p.record.Release = p.base+p.stored, release
	if err := p.save(ctx); err != nil {
		return nil, err
	}
	p.relay.log.Info("move parked", "move", p.id.ID, "to", p.move.To, "bytes", p.record.Bytes)
	p.relay.cue(p.id.Target, cue{p.id, nudge})
	return nil, errParked
}

// Forget leaves word for the target, which alone can promise that the chat will not land.
func (p *parking) Forget(ctx context.Context, why *move.Refusal) ([]byte, error) {
	if p.move.Cancel == nil {
		if err := p.relay.store.UpdateMove(ctx, p.id, func(m *store.Move) { m.Cancel = why }); err != nil {
			return nil, err
		}
		p.relay.cue(p.id.Target, cue{p.id, restart})
	}
	return nil, errParked
}
