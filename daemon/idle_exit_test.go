package daemon_test

import (
	"testing"
	"time"

	"baton/client"
	"baton/daemon/daemontest"
	"baton/daemon/protocol"
)

func TestADaemonStopsAsIdleOnlyWhenNothingNeedsIt(t *testing.T) {
	t.Parallel()
	d, ctx := daemontest.Start(t), t.Context()
	check := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dial := func(name string) *client.Client {
		c, err := client.Dial(ctx, d.Socket, client.Options{Name: name})
		check(nil, err)
		t.Cleanup(func() { c.Close() })
		return c
	}
	link := dial("link")
	stops := func(idle time.Duration) bool {
		result, err := protocol.StopIfIdle.Call(ctx, link, protocol.IdleParams{IdleMs: idle.Milliseconds()})
		check(nil, err)
		return result.Stopping
	}
	stays := func(why string, idle time.Duration) {
		t.Helper()
		if stops(idle) {
			t.Fatalf("it stopped in spite of %s", why)
		}
	}
	ref := protocol.SessionRef{SessionID: "fix"}

	command := dial("command")
	stays("a command that has yet to send its prompt", 0)
	command.Close()

	// The link's own connection does not count, so from here on only the chat does.
	check(link.NewChat(ctx, d.Project, protocol.NewOptions{Name: "fix"}))
	stays("a reader", 0)
	prompt, err := link.Send(ctx, "fix", "/ask")
	check(nil, err)
	check(protocol.Detach.Call(ctx, link, ref))
	for asked := false; !asked; {
		chat, err := link.Chat(ctx, "fix")
		check(nil, err)
		asked = chat.PendingPermissions > 0
		stays("a prompt or its question", 0)
	}
	check(nil, link.Cancel(ctx, "fix"))
	check(prompt.Wait(ctx))
	stays("a turn that has just ended", time.Hour)

	for deadline := time.Now().Add(time.Minute); !stops(0); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never stopped")
		}
	}
	if _, err := client.Dial(ctx, d.Socket, client.Options{}); err == nil {
		t.Error("it took a connection after it had decided to stop")
	}
}
