package relay

import (
	"context"
	"errors"
	"time"

	"baton/client/move"
	"baton/relay/store"
)

// reserveStep is the most quota that an upload takes ahead, once it has outgrown its estimate.
const reserveStep = 16 << 20

// A storeTarget parks a move: it is the store in place of a target that is offline.
// It never signs anything, so the move stays open until the real target has answered.
type storeTarget struct {
	node    *node
	account *localAccount
	tracker *tracker
	move    store.Move
	pass    store.Pass
	last    *store.Page // that an earlier upload stored

	inOrder *move.Sequencer // guards the rest
	record  store.Parking
	base    int64 // what the description costs
	stored  int64
}

func newStoreTarget(t *tracker, m store.Move) *storeTarget {
	return &storeTarget{node: t.node, account: t.member.account, tracker: t, move: m, pass: t.node.store.Passes.Of(m.Move)}
}

func (t *storeTarget) Check(ctx context.Context, chat move.Description) (none move.Inventory, err error) {
	parkTime := t.node.options.Limits.ParkTime
	t.record = store.Parking{Since: time.Now(), Until: time.Now().Add(parkTime)}
	t.base = store.PageCost(move.Page{Data: chat.Data})
	t.inOrder = move.NewSequencer(0)

	// An upload that broke off is continued only while its first pages are far from expiring.
	have := move.Inventory{OnePass: true}
	if before := t.move.Parking; before != nil && time.Since(before.Since) < parkTime/2 && time.Until(before.Until) > parkTime/2 {
		last, err := t.pass.LastPage(ctx)
		if err == nil {
			t.last, t.stored, have.Last = &last, last.Stored, &last.Page
			t.record = store.Parking{Since: before.Since, Until: before.Until, Bytes: before.Bytes}
		} else if !errors.Is(err, store.ErrNotFound) {
			return none, err
		}
	}
	// The chat's own size is the estimate, so that one that cannot fit is never frozen.
	if err := t.reserve(ctx, max(chat.Bytes, t.base+t.stored), 0); err != nil {
		return none, err
	}
	return have, t.refuseIfFull(t.pass.PutDescription(ctx, chat.Data))
}

// reserve takes need bytes of the account's quota, and as many of the spare ones as fit.
func (t *storeTarget) reserve(ctx context.Context, need, spare int64) error {
	t.account.quotaMu.Lock()
	defer t.account.quotaMu.Unlock()
	limit := t.node.options.Limits.ParkedBytes
	room := limit
	for _, other := range t.node.store.Moves.Of(t.move.Account) {
		if other.Move != t.move.Move {
			room -= other.ParkedBytes()
		}
	}
	if need > room {
		return t.refuse(store.AccountRoom,
			"the relay cannot keep %d bytes for it: the account has %d left of its limit of %d", need, max(room, 0), limit)
	}
	if more := need - t.record.Bytes; more > 0 {
		if err := t.node.store.Passes.CheckRoom(more); err != nil {
			return t.refuseIfFull(err)
		}
	}
	t.record.Bytes = min(need+spare, room)
	return t.save(ctx)
}

func (t *storeTarget) save(ctx context.Context) error {
	return t.node.store.Moves.Update(ctx, t.move.Move, func(m *store.Move) {
		// The source has just said that the move goes on, so no cancellation stands.
		m.Parking, m.Asleep, m.Cancel = new(t.record), true, nil
		if t.record.Release != nil {
			m.Enter(move.PhaseParked, time.Now())
		}
	})
}

func (t *storeTarget) refuse(full store.Room, format string, args ...any) error {
	t.tracker.foundFull(full)
	t.node.metrics.refused(refusedQuota)
	return move.ReasonSpace.Refuse("%s is offline, and "+format, append([]any{t.move.To}, args...)...)
}

func (t *storeTarget) refuseIfFull(err error) error {
	if errors.Is(err, store.ErrFull) {
		t.node.log.Warn("cannot park a move", t.node.account(t.move.Account), "move", t.move.ID, "error", err)
		return t.refuse(store.StoreRoom, "%v", err)
	}
	return err
}

func (t *storeTarget) Write(ctx context.Context, page move.Page) (move.Inventory, error) {
	place := page.Index
	if t.last != nil && page.Pass == t.last.Pass {
		place -= t.last.Index + 1
	}
	return move.Inventory{}, t.inOrder.Do(ctx, place, func() error {
		if page.Index == 0 && t.move.Parking != nil {
			if err := t.pass.DropPages(ctx); err != nil {
				return err
			}
			t.stored = 0
		}
		t.stored += store.PageCost(page)
		if t.base+t.stored > t.record.Bytes {
			if err := t.reserve(ctx, t.base+t.stored, min(t.stored, reserveStep)); err != nil {
				return err
			}
		}
		return t.refuseIfFull(t.pass.PutPage(ctx, store.Page{Page: page, Stored: t.stored}))
	})
}

func (t *storeTarget) Finish(ctx context.Context, release []byte) ([]byte, error) {
	t.record.Bytes, t.record.Release = t.base+t.stored, release
	if err := t.save(ctx); err != nil {
		return nil, err
	}
	t.node.log.Info("move parked", t.node.account(t.move.Account), "move", t.move.ID, "to", t.move.To, "bytes", t.record.Bytes)
	t.node.requestDrive(t.move.Target, driveRequest{t.move.Move, driveRetry})
	return nil, errParked
}

// Forget stores the cancellation for the target, which alone can promise that the chat will not land.
func (t *storeTarget) Forget(ctx context.Context, why *move.Refusal) ([]byte, error) {
	if t.move.Cancel == nil {
		if err := t.node.store.Moves.Update(ctx, t.move.Move, func(m *store.Move) { m.Cancel = why }); err != nil {
			return nil, err
		}
		t.node.requestDrive(t.move.Target, driveRequest{t.move.Move, driveRestart})
	}
	return nil, errParked
}
