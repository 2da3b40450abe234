// Package move owns the state machine of a move.
//
// [Run] drives one [Source] and one [Target] to an end. It runs between two
// daemon sockets ([Transfer]), between two links, and between a link and a
// relay's store. What it carries is opaque to it; only a [Reason] is plain.
//
// Run decides nothing about ownership. The source takes a chat back only if it
// never released it or holds a refusal, and lets go only on a receipt that says
// landed. So Run may be stopped at any point, repeated, or run twice at once.
package move

import (
	"context"
	"errors"
	"sync"
)

// A Source holds the chat. Every method may be repeated. An error that is a
// [*Refusal] ends the move; after any other, the move is run again.
type Source interface {
	// Describe says what the target needs to know to check the move.
	Describe(context.Context) (Description, error)
	// Open starts a pass and returns its first page. A final pass freezes the chat.
	Open(context.Context, Request) (Page, error)
	// Read returns a later page. Calls overlap, and may go past the last page.
	Read(ctx context.Context, pass string, index int) (Page, error)
	// Release gives up the right to withdraw, and vouches for the final pass.
	Release(context.Context) (release []byte, err error)
	// Withdraw ends a move that is not released, and tells how a move stands.
	Withdraw(context.Context, *Refusal) (Result, error)
	// Settle commits the move or gives the chat back, as the target's receipt says.
	Settle(ctx context.Context, receipt []byte) (Result, error)
}

// A Target takes the chat. Repeats and errors are as for a [Source].
type Target interface {
	// Check refuses the move, or says what the target has of the chat already.
	Check(context.Context, Description) (Inventory, error)
	// Write takes a page. Calls overlap. The last page returns the new inventory.
	Write(context.Context, Page) (Inventory, error)
	// Finish lands the chat if it can. Either way its receipt is final.
	Finish(ctx context.Context, release []byte) (receipt []byte, err error)
	// Forget makes sure that a chat that has not landed never will.
	Forget(context.Context, *Refusal) (receipt []byte, err error)
}

// A Description is a chat as its source describes it.
type Description struct {
	Data  []byte
	Bytes int64
	Live  bool // a pass can be read while the chat still runs
}

// An Inventory is what a target has of a chat.
type Inventory struct {
	Data []byte
	// Warm means that the target lacks so little that a live pass would cost more
	// than the freeze that it saves.
	Warm bool
	// OnePass asks for the final pass alone.
	OnePass bool
	// Last is the latest page of a pass that broke off. A source that can make
	// that pass again goes on after it.
	Last *Page
}

// A Request asks for a pass that brings an inventory up to date.
type Request struct {
	Inventory
	Final bool
}

// A Page is a piece of a pass.
type Page struct {
	Pass  string `json:"pass"`
	Index int    `json:"index"`
	Last  bool   `json:"last,omitempty"`
	Past  bool   `json:"past,omitempty"` // the pass ended before this index
	// Done of the pass's Total bytes are in this page or earlier ones.
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
	Data  []byte `json:"-"`
	// FrozeAfterMs, on the first page of a final pass, is how long after the request the chat froze.
	FrozeAfterMs int64 `json:"frozeAfterMs,omitempty"`
}

// State says where a move stands.
type State string

// The states of a move. The last two are final.
const (
	Moving    State = "moving"
	Parked    State = "parked"
	Landed    State = "landed"
	GivenBack State = "given_back"
)

// Ended reports whether the state is final.
func (s State) Ended() bool { return s == Landed || s == GivenBack }

// A Result is a source's word on a move.
type Result struct {
	State  State  `json:"state"`
	Reason Reason `json:"reason,omitempty"`
	Detail []byte `json:"detail,omitempty"`
}

// Phase names the step that a move is at.
type Phase string

// The phases, in order. A move that cannot go on is parked or stalled.
const (
	PhaseCheck   Phase = "check"
	PhaseCopy    Phase = "copy"
	PhaseWait    Phase = "wait" // for the running turn to end
	PhaseFreeze  Phase = "freeze"
	PhaseFinish  Phase = "finish"
	PhaseCommit  Phase = "commit"
	PhaseParked  Phase = "parked"
	PhaseStalled Phase = "stalled"
)

// Phases lists every phase.
var Phases = []Phase{PhaseCheck, PhaseCopy, PhaseWait, PhaseFreeze, PhaseFinish, PhaseCommit, PhaseParked, PhaseStalled}

// Progress is how far one run has come.
type Progress struct {
	Phase Phase `json:"phase"`
	Done  int64 `json:"done,omitempty"` // of the pass under way
	Total int64 `json:"total,omitempty"`
	Wire  int64 `json:"wire,omitempty"` // bytes of all pages delivered
}

// Run drives a move to its end, and calls observe, never concurrently, as it
// goes. If it returns an error the move has not ended, and should be run again.
func Run(ctx context.Context, source Source, target Target, observe func(Progress)) (Result, error) {
	r := &run{source: source, target: target, observe: observe}
	receipt, err := r.deliver(ctx)
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return GiveUp(ctx, source, target, refusal)
	} else if err != nil {
		return Result{}, err
	}
	r.enter(PhaseCommit)
	return source.Settle(ctx, receipt)
}

// Copy brings the target's copy of a live chat up to date, and goes no further.
// A later [Run] of the same move finds it there. After a refusal the caller
// decides whether the target keeps what it has.
func Copy(ctx context.Context, source Source, target Target) error {
	r := &run{source: source, target: target, observe: func(Progress) {}}
	_, inventory, err := r.check(ctx)
	if err == nil {
		_, err = r.pass(ctx, inventory, PhaseCopy, func() {})
	}
	return err
}

// GiveUp ends a move that should not go on. The chat may turn out to have landed.
func GiveUp(ctx context.Context, source Source, target Target, why *Refusal) (Result, error) {
	result, err := source.Withdraw(ctx, why)
	if err != nil {
		return Result{}, err
	}
	receipt, err := target.Forget(ctx, why)
	switch {
	case result.State.Ended():
		return result, nil // Forget only freed the target's disk
	case err != nil:
		return Result{}, err
	}
	return source.Settle(ctx, receipt)
}

func (r *run) check(ctx context.Context) (chat Description, inventory Inventory, err error) {
	r.enter(PhaseCheck)
	if chat, err = r.source.Describe(ctx); err == nil {
		inventory, err = r.target.Check(ctx, chat)
	}
	return chat, inventory, err
}

func (r *run) deliver(ctx context.Context) (receipt []byte, err error) {
	chat, inventory, err := r.check(ctx)
	if err != nil {
		return nil, err
	}
	direct := chat.Live && !inventory.OnePass
	if direct && !inventory.Warm {
		r.enter(PhaseCopy)
		if inventory, err = r.pass(ctx, inventory, PhaseCopy, func() {}); err != nil {
			return nil, err
		}
	}

	// To save a round trip, the release is asked for while the last page is on its way.
	// Not when parking: if the relay's store refused that page, no target would be
	// there to sign the refusal, and the released chat would stay frozen.
	release := sync.OnceValues(func() ([]byte, error) { return r.source.Release(ctx) })
	var early sync.WaitGroup
	r.enter(PhaseWait)
	_, err = r.pass(ctx, inventory, PhaseFreeze, func() {
		if direct {
			early.Go(func() { _, _ = release() })
		}
	})
	early.Wait()
	if err != nil {
		return nil, err
	}
	released, err := release()
	if err != nil {
		return nil, err
	}
	r.enter(PhaseFinish)
	return r.target.Finish(ctx, released)
}
