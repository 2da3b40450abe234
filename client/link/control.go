package link

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"baton/client/link/internal/account"
	"baton/client/move"
	"baton/client/trust"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/unixsock"
	"baton/daemon/wait"
)

// The methods of the link's socket.
const (
	statusMethod   protocol.Method[protocol.Empty, Status]           = "status"
	newsMethod     protocol.Method[protocol.Empty, []string]         = "news"
	machinesMethod protocol.Method[machinesParams, []Machine]        = "machines"
	movesMethod    protocol.Method[protocol.Empty, []move.Report]    = "moves"
	watchMethod    protocol.Method[move.Report, move.Report]         = "watch"
	joinMethod     protocol.Method[JoinParams, Status]               = "join"
	inviteMethod   protocol.Method[inviteParams, Invitation]         = "invite"
	removeMethod   protocol.Method[named, Machine]                   = "remove"
	grantMethod    protocol.Method[inviteParams, Invitation]         = "grant"
	renameMethod   protocol.Method[renameParams, Machine]            = "rename"
	leaveMethod    protocol.Method[protocol.Empty, Departure]        = "leave"
	codesMethod    protocol.Method[protocol.Empty, []Code]           = "codes"
	revokeMethod   protocol.Method[named, Code]                      = "revoke"
	orderMethod    protocol.Method[OrderParams, move.Report]         = "order"
	cancelMethod   protocol.Method[CancelParams, move.Report]        = "cancel"
	clockMethod    protocol.Method[protocol.Empty, time.Duration]    = "clock"
	targetMethod   protocol.Method[named, protocol.Empty]            = "target"
	acceptMethod   protocol.Method[acceptParams, protocol.Summary]   = "accept"
	sweepMethod    protocol.Method[sweepParams, []protocol.Leftover] = "sweep"
	standbyMethod  protocol.Method[StandbyParams, move.Standby]      = "standby"
	standbysMethod protocol.Method[protocol.Empty, []move.Standby]   = "standbys"
	stopMethod     protocol.Method[protocol.Empty, protocol.Empty]   = "stop"
)

type named struct {
	Name string `json:"name"`
}

type machinesParams struct {
	// Unasked leaves Online unknown, and so saves a call to the relay.
	Unasked bool `json:"unasked,omitempty"`
}

type inviteParams struct {
	Role trust.Role `json:"role"`
}

type renameParams struct {
	Old string `json:"old"`
	New string `json:"new"`
}

type sweepParams struct {
	DryRun bool `json:"dryRun,omitempty"`
}

// serveControl serves commands until the link stops or the listener is closed.
func (l *Link) serveControl(listener net.Listener) {
	defer context.AfterFunc(l.ctx, func() { listener.Close() })()
	defer listener.Close()
	for backoff := (wait.Backoff{First: 5 * time.Millisecond, Last: time.Second}); l.ctx.Err() == nil; {
		switch socket, err := listener.Accept(); {
		case err == nil:
			backoff.Tries = 0
			l.background.Go(func() { l.serveCommand(socket) })
		case errors.Is(err, net.ErrClosed):
			return
		default: // such as a lack of file descriptors, which passes
			l.log.Warn("cannot accept a command", "error", err)
			backoff.Wait(l.ctx)
		}
	}
}

// serveCommand serves JSON-RPC, unless the connection opens by asking for a tunnel.
func (l *Link) serveCommand(socket net.Conn) {
	defer context.AfterFunc(l.ctx, func() { socket.Close() })()
	defer l.door.leave()
	if !l.door.enter() {
		socket.Close()
		return
	}
	stream := newBuffered(socket)
	if first, _ := stream.Peek(1); string(first) == connectVerb[:1] {
		l.connectCommand(socket, stream)
		return
	}
	serveLines(stream, l.controlMethods(socket).Handle)
}

func (l *Link) controlMethods(socket net.Conn) jsonrpc.Mux {
	mux := jsonrpc.Mux{}
	jsonrpc.Serve(mux, newsMethod, l.news)
	jsonrpc.Serve(mux, joinMethod, l.join)
	jsonrpc.Serve(mux, inviteMethod, l.invite)
	jsonrpc.Serve(mux, removeMethod, l.removeMachine)
	jsonrpc.Serve(mux, grantMethod, l.grant)
	jsonrpc.Serve(mux, renameMethod, l.renameMachine)
	jsonrpc.Serve(mux, leaveMethod, l.leave)
	jsonrpc.Serve(mux, revokeMethod, l.revoke)
	jsonrpc.Serve(mux, wakeMethod, l.wake)
	jsonrpc.Serve(mux, noticesMethod, l.checkNotices)
	jsonrpc.Serve(mux, orderMethod, l.order)
	jsonrpc.Serve(mux, suggestMethod, l.suggest)
	jsonrpc.Serve(mux, cancelMethod, l.cancel)
	jsonrpc.Serve(mux, acceptMethod, l.acceptOn)
	jsonrpc.Serve(mux, standbyMethod, l.standBy)
	jsonrpc.Serve(mux, reviveMethod, l.revive)
	jsonrpc.Serve(mux, sweepMethod, func(_ context.Context, p sweepParams) ([]protocol.Leftover, error) {
		return l.mover.Sweep(p.DryRun), nil
	})
	for method, handle := range mux {
		mux[method] = func(ctx context.Context, r *jsonrpc.Request) (any, error) {
			if err := l.requirePerson(ctx, socket); err != nil {
				return nil, err
			}
			return handle(ctx, r)
		}
	}

	jsonrpc.Serve(mux, statusMethod, l.status)
	jsonrpc.Serve(mux, machinesMethod, l.machines)
	jsonrpc.Serve(mux, codesMethod, l.codes)
	jsonrpc.Serve(mux, clockMethod, l.clockSkew)
	jsonrpc.Serve(mux, targetMethod, l.checkTarget)
	jsonrpc.Serve(mux, movesMethod, func(context.Context, protocol.Empty) ([]move.Report, error) { return l.mover.Reports(), nil })
	jsonrpc.Serve(mux, standbysMethod, func(context.Context, protocol.Empty) ([]move.Standby, error) { return l.mover.Standbys(), nil })
	jsonrpc.Serve(mux, watchMethod, l.watch)
	jsonrpc.ServeRequest(mux, stopMethod, func(ctx context.Context, r *jsonrpc.Request, _ protocol.Empty) (protocol.Empty, error) {
		r.Defer(func() {
			_ = r.Conn.Flush(ctx) // fails only if the caller has gone
			l.stop()
		})
		return protocol.Empty{}, nil
	})
	return mux
}

var errNotPerson = protocol.Errorf(protocol.CodeRefused,
	"only the person can do that, and this command was started by an agent: run it in a terminal of your own").
	With(protocol.ErrorData{Reason: protocol.ReasonPersonRequired})

// requirePerson keeps a command from the daemon's agents.
func (l *Link) requirePerson(ctx context.Context, socket net.Conn) error {
	unix, ok := socket.(*net.UnixConn)
	if !ok {
		return nil // the caller is in this process
	}
	pid, err := unixsock.PeerPID(unix)
	if err != nil {
		return err
	}
	caller, err := protocol.PersonCheck.Call(ctx, l.daemon, protocol.PersonCheckParams{PID: pid})
	if err == nil && !caller.Person {
		return errNotPerson
	}
	return err
}

func (l *Link) status(context.Context, protocol.Empty) (Status, error) {
	a := l.account.Get()
	self, problem := a.Active()
	conn, offline := l.uplink.State()
	status := Status{
		Version: l.options.Version, PID: os.Getpid(), Connected: conn != nil,
		Relay: a.Relay, Account: a.Roster.Account(), Name: self.Name, Role: self.Role, Moving: len(l.mover.Unsettled()),
	}
	if problem == nil {
		problem = offline
	}
	if problem != nil && !errors.Is(problem, account.ErrNotJoined) {
		status.Problem = problem.Error()
	}
	return status, nil
}

func (l *Link) clockSkew(ctx context.Context, _ protocol.Empty) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, callTime)
	defer cancel()
	theirs, err := l.account.Get().Route().Time(ctx)
	return time.Since(theirs), err
}
