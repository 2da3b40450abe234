package daemon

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

// A lease follows the reads of a move that has no link to see it through.
type lease struct {
	mu       sync.Mutex
	lastRead time.Time
	finished map[string]bool // the files that were read to their end
	unknown  bool            // a restart lost track, so all may have been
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
func (dep *departure) mayHaveLanded() bool {
	l, fixed := &dep.lease, dep.fixed.Load()
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unknown || fixed != nil && !slices.ContainsFunc(fixed.Manifest.Files, func(f protocol.BundleFile) bool {
		return f.Size > 0 && !l.finished[f.Path]
	})
}

// watch settles the move whenever its client has been silent for a whole lease.
func (dep *departure) watch() {
	d := dep.chat.daemon
	term := d.options.Timeouts.Lease
	for wait := term; ; {
		select {
		case <-dep.ended:
			return
		case <-d.ctx.Done():
			return
		case <-time.After(wait):
		}
		wait = term - dep.lease.idle()
		if wait <= 0 {
			d.warn("a stalled move is still undecided", dep.decide())
			wait = term
		}
	}
}

// decide asks the target first, so that it also catches a client that had no
// need to read every file.
func (dep *departure) decide() error {
	c := dep.chat
	landed, err := dep.askTarget()
	defer c.daemon.lockChat(c.id)()
	before, tableErr := c.daemon.outcomes.get(outbound, dep.id)
	switch {
	case tableErr != nil:
		return tableErr
	case before.State != protocol.OutcomeNone:
		return c.settle(dep.id, before)
	case err != nil && dep.mayHaveLanded():
		return err
	case landed:
		return c.end(dep.id, committed(c.id, protocol.Place{Socket: dep.to.Socket, SessionID: c.id, By: "watch"}.JSON()))
	}
	return c.end(dep.id, aborted(c.id, "stalled", false))
}

func (dep *departure) askTarget() (landed bool, err error) {
	var answer protocol.ForgetResult
	err = dep.callTarget(askTimeout, string(protocol.TransferForget),
		protocol.ForgetParams{TransferID: dep.id, SessionID: dep.chat.id}, &answer)
	return answer.Landed, err
}

// callTarget makes one call to the daemon whose socket begin was given.
func (dep *departure) callTarget(timeout time.Duration, method string, params, result any) error {
	socket := dep.to.Socket
	if info, err := os.Stat(socket); err != nil || !filepath.IsAbs(socket) || info.Mode().Type() != fs.ModeSocket ||
		!unixsock.OwnedByUser(info) {
		return fmt.Errorf("the target %q is not a socket of this user's", socket)
	}
	ctx, cancel := context.WithTimeout(dep.chat.daemon.ctx, timeout)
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
