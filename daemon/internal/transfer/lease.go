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
	"time"

	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/unixsock"
)

// askTimeout is how long a target has to say whether a stalled move landed.
const askTimeout = 30 * time.Second

// A lease follows the reads of a move whose carrier may vanish.
type lease struct {
	mu       sync.Mutex
	lastRead time.Time
	finished map[string]bool // the files that were read to their end
	unknown  bool            // a restart lost track, so all may have been read
}

func (l *lease) renew(path string, finished bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastRead = time.Now()
	if finished {
		if l.finished == nil {
			l.finished = map[string]bool{}
		}
		l.finished[path] = true
	}
}

func (l *lease) idle() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Since(l.lastRead)
}

// mayHaveLanded reports whether a target can have the whole bundle.
func (e *export) mayHaveLanded() bool {
	l, fixed := &e.lease, e.fixed.Load()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unknown || fixed != nil && !slices.ContainsFunc(fixed.Manifest.Files, func(f protocol.BundleFile) bool {
		return f.Size > 0 && !l.finished[f.Path]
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
		wait = term - e.lease.idle()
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
	landed, err := e.askTarget()
	defer e.home.LockChat(c.ID())()
	before, tableErr := s.outcomes.get(outbound, e.claim.ID)
	switch {
	case tableErr != nil:
		return tableErr
	case before.State != protocol.OutcomeNone:
		return s.settle(c, e.claim.ID, before)
	case err != nil && e.mayHaveLanded():
		return err
	case landed:
		return s.end(c, e.claim.ID, committed(c.ID(), protocol.Place{Socket: e.claim.To.Socket, SessionID: c.ID(), By: "watch"}.JSON()))
	}
	return s.end(c, e.claim.ID, aborted(c.ID(), "stalled", false))
}

func (e *export) askTarget() (landed bool, err error) {
	var answer protocol.ForgetResult
	err = e.callTarget(askTimeout, string(protocol.TransferForget),
		protocol.ForgetParams{TransferID: e.claim.ID, SessionID: e.chat.ID()}, &answer)
	return answer.Landed, err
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
	if err := conn.Call(ctx, string(protocol.Initialize), protocol.InitializeParams{
		ProtocolVersion: 1, ClientInfo: protocol.Program{Name: "baton"},
	}, nil); err != nil {
		return err
	}
	return conn.Call(ctx, method, params, result)
}
