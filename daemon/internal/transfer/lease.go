package transfer

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/unixsock"
)

// askTimeout is how long a target has to say whether a stalled move landed.
const askTimeout = 30 * time.Second

// A lease follows the reads of a move whose carrier may vanish.
type lease struct {
	lastRead atomic.Int64 // in Unix nanoseconds
	finished sync.Map     // the paths that were read to their end
	unknown  bool         // a restart lost track, so all may have been read
}

func (l *lease) renew(path string, finished bool) {
	l.lastRead.Store(time.Now().UnixNano())
	if finished {
		l.finished.Store(path, true)
	}
}

// mayHaveLanded reports whether a target can have the whole bundle.
func (e *export) mayHaveLanded() bool {
	fixed := e.fixed.Load()
	return e.lease.unknown || fixed != nil && !slices.ContainsFunc(fixed.Manifest.Files, func(f protocol.BundleFile) bool {
		_, finished := e.lease.finished.Load(f.Path)
		return f.Size > 0 && !finished
	})
}

// watch settles the move whenever its client has been silent for a whole lease.
func (e *export) watch() {
	term := e.source.lease
	for wait := term; ; {
		select {
		case <-e.claim.Done():
			return
		case <-e.home.Ctx.Done():
			return
		case <-time.After(wait):
		}
		wait = term - time.Since(time.Unix(0, e.lease.lastRead.Load()))
		if wait <= 0 {
			e.home.Warn("a stalled move is still undecided", e.decide())
			wait = term
		}
	}
}

// decide commits or aborts a stalled move. It asks the target even if some files were
// never read, since a client may have had them already.
func (e *export) decide() error {
	s, c := e.source, e.chat
	var answer protocol.ForgetResult
	err := e.callTarget(askTimeout, string(protocol.TransferForget), protocol.ForgetParams{TransferID: e.claim.ID, SessionID: c.ID()}, &answer)
	defer e.home.LockChat(c.ID())()
	before, tableErr := s.outcomes.get(outbound, e.claim.ID)
	switch {
	case tableErr != nil:
		return tableErr
	case before.State != protocol.OutcomeNone:
		return s.settle(c, e.claim.ID, before)
	case err != nil && e.mayHaveLanded():
		return err
	case answer.Landed:
		return s.end(c, e.claim.ID, committed(c.ID(), protocol.Place{Socket: e.claim.To.Socket, SessionID: c.ID(), By: "watch"}.JSON()))
	}
	return s.end(c, e.claim.ID, aborted(c.ID(), "stalled", false))
}

// callTarget makes one call to the daemon whose socket begin was given.
func (e *export) callTarget(timeout time.Duration, method string, params, result any) error {
	socket := e.claim.To.Socket
	if info, err := os.Stat(socket); err != nil || !filepath.IsAbs(socket) || info.Mode().Type() != fs.ModeSocket ||
		!unixsock.OwnedByUser(info) {
		return fmt.Errorf("the target %q is not a socket of this user's", socket)
	}
	ctx, cancel := context.WithTimeout(e.home.Ctx, timeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return err
	}
	conn := jsonrpc.NewConn(jsonrpc.Lines(raw), jsonrpc.Options{Notified: func(jsonrpc.Message) {}})
	defer conn.Close()
	hello := protocol.InitializeParams{ProtocolVersion: 1, ClientInfo: protocol.Program{Name: "baton"}}
	if _, err := protocol.Initialize.Call(ctx, conn, hello); err != nil {
		return err
	}
	return conn.Call(ctx, method, params, result)
}
