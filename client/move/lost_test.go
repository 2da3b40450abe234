package move_test

import (
	"context"
	"sync/atomic"
	"testing"

	"baton/client/move"
	"baton/daemon/daemontest"
	"baton/daemon/protocol"
)

func TestATransferEndsWithOneOwnerWhicheverReplyIsLost(t *testing.T) {
	from, to := daemontest.Start(t), daemontest.Start(t)
	source, target := from.Dial(), to.Dial()
	for method, want := range map[string]move.State{
		"none":                           move.Landed,
		string(protocol.TransferBegin):   move.GivenBack,
		string(protocol.TransferRead):    move.GivenBack,
		string(protocol.TransferReceive): move.GivenBack,
		string(protocol.TransferWrite):   move.GivenBack,
		string(protocol.TransferFinish):  move.Landed,
		string(protocol.TransferCommit):  move.Landed,
	} {
		ctx := t.Context()
		chat, err := protocol.SessionNew.Call(ctx, source, protocol.NewParams{Cwd: from.Project})
		if err == nil {
			_, err = protocol.SessionPrompt.Call(ctx, source, protocol.PromptParams{SessionID: chat.SessionID, Text: "/big 600000"})
		}
		if err != nil {
			t.Fatal(err)
		}
		var lost atomic.Bool
		lossy := func(daemon protocol.Caller) plainDaemon {
			return func(ctx context.Context, called string, params, result any) error {
				err := daemon.Call(ctx, called, params, result)
				if called == method && !lost.Swap(true) {
					return protocol.ErrClosed
				}
				return err
			}
		}
		transfer := move.Transfer{Chat: chat.SessionID, From: lossy(source), To: lossy(target), Cwd: to.Project}
		if report, err := transfer.Run(ctx, func(move.Progress) {}); err != nil || report.State != want {
			t.Fatalf("losing %s gave %+v: %v", method, report, err)
		}
		owns := func(daemon protocol.Caller) bool {
			info, err := protocol.Info.Call(ctx, daemon, protocol.SessionRef{SessionID: chat.SessionID})
			return err == nil && info.TurnCount == 1 && !info.Moving && info.MovedTo == nil
		}
		if here, there := owns(source), owns(target); here == there || there != (want == move.Landed) {
			t.Errorf("after losing %s, the source has the chat: %t, and the target: %t", method, here, there)
		}
	}
}
