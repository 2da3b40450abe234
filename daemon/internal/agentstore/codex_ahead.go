package agentstore

import (
	"context"
	"slices"
	"time"

	"baton/daemon/internal/proc"
)

// A waitingServer is a [codexServer] that was started ahead of an arriving chat, to give
// it its name. Nothing has been said to it. The zero value has none.
type waitingServer struct {
	server *codexServer
	claim  func() bool // reports whether it has yet to expire, which it then does not
}

// start makes sure that a server waits, until ctx ends.
func (w *waitingServer) start(ctx context.Context, s *codexStore) {
	server := w.take(s)
	if server == nil {
		server = &codexServer{store: s}
		server.ctx, server.stop = context.WithCancel(context.WithoutCancel(ctx))
		server.launch()
	}
	*w = waitingServer{server, context.AfterFunc(ctx, server.dismiss)}
}

// take returns nil unless a server of that store waits.
func (w *waitingServer) take(s *codexStore) *codexServer {
	server, claim := w.server, w.claim
	if *w = (waitingServer{}); server == nil || !claim() {
		return nil
	}
	if s == nil || server.cmd == nil || !proc.Runs(server.cmd.Process.Pid, "") ||
		!slices.Equal(server.store.argv, s.argv) || !slices.Equal(server.store.files.env, s.files.env) {
		go server.dismiss()
		return nil
	}
	return server
}

func (w *waitingServer) end() { w.take(nil) }

// dismiss ends a server that has had no call.
func (c *codexServer) dismiss() {
	defer time.AfterFunc(codexPatience, c.stop).Stop()
	_ = c.close() // nothing was asked of it
}
