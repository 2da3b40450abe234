package move_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"baton/client/move"
	"baton/daemon/daemontest"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// A plainDaemon is a real daemon with some of its answers changed.
type plainDaemon func(ctx context.Context, method string, params, result any) error

func (d plainDaemon) Call(ctx context.Context, method string, params, result any) error {
	return d(ctx, method, params, result)
}

func newTransfer(t *testing.T) (transfer move.Transfer, from, to *jsonrpc.Conn) {
	t.Helper()
	a, b := daemontest.Start(t), daemontest.Start(t)
	from, to = a.Dial(), b.Dial()
	chat, err := protocol.SessionNew.Call(t.Context(), from, protocol.NewParams{Cwd: a.Project})
	if err != nil {
		t.Fatal(err)
	}
	return move.Transfer{Chat: chat.SessionID, From: from, To: to, FromSocket: a.Socket, ToSocket: b.Socket}, from, to
}

func wantGivenBack(ctx context.Context, t *testing.T, transfer move.Transfer, why string) {
	t.Helper()
	report, err := transfer.Run(ctx, func(move.Progress) {})
	if err != nil || report.State != move.GivenBack || !strings.Contains(report.Error, why) {
		t.Fatalf("got %+v and the error %v, want it given back with %q", report, err, why)
	}
	if chat, err := protocol.Info.Call(t.Context(), transfer.From, protocol.SessionRef{SessionID: transfer.Chat}); err != nil ||
		chat.Moving {
		t.Errorf("the chat is still frozen, or cannot be read: %v", err)
	}
}

func TestRefusalByATargetWithoutForgetGivesTheChatBack(t *testing.T) {
	transfer, _, to := newTransfer(t)
	transfer.Name = "-bad"
	transfer.To = plainDaemon(func(ctx context.Context, method string, params, result any) error {
		if method == string(protocol.TransferForget) {
			return protocol.Errorf(protocol.CodeUnknownMethod, "method not found")
		}
		return to.Call(ctx, method, params, result)
	})
	wantGivenBack(t.Context(), t, transfer, "cannot be a chat's name")
}

func TestCancelDuringBeginThawsASourceThatRequiresTheEpoch(t *testing.T) {
	transfer, from, _ := newTransfer(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	aborted := make(chan struct{})
	noteAbort := sync.OnceFunc(func() { close(aborted) })
	transfer.From = plainDaemon(func(ctx context.Context, method string, params, result any) error {
		if end, ok := params.(protocol.EndParams); ok && end.Epoch == 0 {
			noteAbort()
			return protocol.Refusal("stale_epoch").Errorf("the epoch is 1")
		}
		err := from.Call(ctx, method, params, result)
		if method == string(protocol.TransferBegin) {
			cancel()
			<-aborted
		}
		return err
	})
	wantGivenBack(ctx, t, transfer, "cancelled")
}
