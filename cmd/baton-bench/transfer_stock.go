package main

import (
	"context"
	"encoding/json"
	"errors"
	"net"

	"github.com/sourcegraph/jsonrpc2"

	"baton/client/move"
	"baton/cmd/internal/rig"
	"baton/daemon/protocol"
)

func (t *trip) transferOnStockStream(ctx context.Context) error {
	var ends [2]protocol.Caller
	for i, m := range []*rig.Machine{t.from, t.to} {
		daemon, err := m.Dial(ctx)
		if err != nil {
			return err
		}
		defer daemon.Close()
		stock := newStockStream(ctx, daemon)
		defer stock.Close()
		ends[i] = stock
	}
	report, err := move.Transfer{Chat: t.chat.ID, From: ends[0], To: ends[1], Cwd: project(t.to)}.Run(ctx, func(move.Progress) {})
	if err == nil && report.State != move.Landed {
		err = errors.New(report.Error)
	}
	return err
}

// A stockStream puts both ends of a plain jsonrpc2 connection in front of a
// daemon, so that a call costs what it would if client and daemon used one.
type stockStream struct{ *jsonrpc2.Conn }

func newStockStream(ctx context.Context, daemon protocol.Caller) stockStream {
	near, far := net.Pipe()
	jsonrpc2.NewConn(ctx, jsonrpc2.NewPlainObjectStream(far), jsonrpc2.AsyncHandler(jsonrpc2.HandlerWithError(
		func(ctx context.Context, _ *jsonrpc2.Conn, r *jsonrpc2.Request) (any, error) {
			result, err := passOn(ctx, daemon, r.Method, *r.Params)
			if refusal, ok := errors.AsType[*protocol.Error](err); ok {
				err = &jsonrpc2.Error{Code: int64(refusal.Code), Message: refusal.Message}
			}
			return result, err
		})))
	return stockStream{jsonrpc2.NewConn(ctx, jsonrpc2.NewPlainObjectStream(near), nil)}
}

// In these two, a member that encoding/json does write hides the page's own.
type (
	stockWrite struct {
		protocol.WriteParams
		Data []byte `json:"data"`
	}
	stockRead struct {
		protocol.ReadResult
		Data []byte `json:"data"`
	}
)

func passOn(ctx context.Context, daemon protocol.Caller, method string, params json.RawMessage) (any, error) {
	switch method {
	case string(protocol.TransferRead):
		var page protocol.ReadResult
		err := daemon.Call(ctx, method, params, &page)
		return stockRead{page, page.Data}, err
	case string(protocol.TransferWrite):
		var page protocol.WriteParams
		if err := json.Unmarshal(params, &page); err != nil {
			return nil, err
		}
		return protocol.TransferWrite.Call(ctx, daemon, page)
	}
	var result json.RawMessage
	return &result, daemon.Call(ctx, method, params, &result)
}

func (s stockStream) Call(ctx context.Context, method string, params, result any) error {
	if page, ok := params.(protocol.WriteParams); ok {
		params = stockWrite{page, page.Data}
	}
	err := s.Conn.Call(ctx, method, params, result)
	if refusal, ok := errors.AsType[*jsonrpc2.Error](err); ok {
		return &protocol.Error{Code: int(refusal.Code), Message: refusal.Message}
	}
	return err
}
