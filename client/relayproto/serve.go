package relayproto

import (
	"context"

	"github.com/google/uuid"

	"baton/client/move"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// Ends is a link, as the source and the target of moves.
type Ends interface {
	Source(context.Context, Ref) (move.Source, error)
	Target(context.Context, Ref) (move.Target, error)
	// Failed hears every error before it is sent, and returns the one to send.
	// Of that, only a refusal's reason and sealed text leave the machine.
	Failed(id uuid.UUID, err error) error
}

// ServeEnds serves in mux what an [End] calls.
func ServeEnds(mux jsonrpc.Mux, ends Ends) {
	serve(mux, ends, ends.Source, sourceDescribe, func(ctx context.Context, s move.Source, _ call) (reply, error) {
		d, err := s.Describe(ctx)
		return reply{Page: carry(d.Data), Bytes: d.Bytes, Live: d.Live}, err
	})
	serve(mux, ends, ends.Source, sourceOpen, func(ctx context.Context, s move.Source, c call) (reply, error) {
		r := move.Request{Final: c.Final, Inventory: move.Inventory{Data: c.Data, OnePass: c.OnePass}}
		if c.At != nil {
			r.Data, r.Last, c.At.Data = nil, c.At, c.Data
		}
		p, err := s.Open(ctx, r)
		return reply{Page: carry(p.Data), At: p}, err
	})
	serve(mux, ends, ends.Source, sourceRead, func(ctx context.Context, s move.Source, c call) (reply, error) {
		p, err := s.Read(ctx, c.Pass, c.Index)
		return reply{Page: carry(p.Data), At: p}, err
	})
	serve(mux, ends, ends.Source, sourceRelease, func(ctx context.Context, s move.Source, _ call) (reply, error) {
		return statement(s.Release(ctx))
	})
	serve(mux, ends, ends.Source, sourceWithdraw, func(ctx context.Context, s move.Source, c call) (move.Result, error) {
		return s.Withdraw(ctx, c.why())
	})
	serve(mux, ends, ends.Source, sourceSettle, func(ctx context.Context, s move.Source, c call) (move.Result, error) {
		return s.Settle(ctx, c.Data)
	})
	serve(mux, ends, ends.Target, targetCheck, func(ctx context.Context, t move.Target, c call) (reply, error) {
		have, err := t.Check(ctx, move.Description{Data: c.Data})
		return reply{Page: carry(have.Data), Warm: have.Warm, Last: have.Last}, err
	})
	serve(mux, ends, ends.Target, targetWrite, func(ctx context.Context, t move.Target, c call) (reply, error) {
		if c.At == nil {
			return reply{}, move.ErrStale
		}
		p, err := withData(*c.At, c.Data)
		if err != nil {
			return reply{}, err
		}
		have, err := t.Write(ctx, p)
		return reply{Page: carry(have.Data)}, err
	})
	serve(mux, ends, ends.Target, targetFinish, func(ctx context.Context, t move.Target, c call) (reply, error) {
		return statement(t.Finish(ctx, c.Data))
	})
	serve(mux, ends, ends.Target, targetForget, func(ctx context.Context, t move.Target, c call) (reply, error) {
		return statement(t.Forget(ctx, c.why()))
	})
}

func statement(signed []byte, err error) (reply, error) { return reply{Page: carry(signed)}, err }

func serve[E, R any](
	mux jsonrpc.Mux, ends Ends, find func(context.Context, Ref) (E, error),
	m protocol.Method[call, R], f func(context.Context, E, call) (R, error),
) {
	jsonrpc.Serve(mux, m, func(ctx context.Context, c call) (result R, err error) {
		end, err := find(ctx, c.Ref)
		if err == nil {
			result, err = f(ctx, end, c)
		}
		if err != nil {
			err = toWire(ends.Failed(c.Move, err))
		}
		return result, err
	})
}

func (c call) why() *move.Refusal {
	if c.Why == nil {
		return &move.Refusal{Reason: move.ReasonFailed}
	}
	c.Why.Reason = c.Why.Reason.Known()
	return c.Why
}
