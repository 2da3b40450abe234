package link

import (
	"context"
	"errors"
	"net"
	"os"

	"baton/client/move"
	"baton/client/trust"
	"baton/daemon/protocol"
)

// The methods of the link's socket.
const (
	statusMethod   protocol.Method[protocol.Empty, Status]         = "status"
	newsMethod     protocol.Method[protocol.Empty, []string]       = "news"
	machinesMethod protocol.Method[protocol.Empty, []Machine]      = "machines"
	movesMethod    protocol.Method[protocol.Empty, []move.Report]  = "moves"
	watchMethod    protocol.Method[move.Report, move.Report]       = "watch"
	joinMethod     protocol.Method[JoinParams, Status]             = "join"
	inviteMethod   protocol.Method[inviteParams, Invitation]       = "invite"
	removeMethod   protocol.Method[named, Machine]                 = "remove"
	orderMethod    protocol.Method[OrderParams, move.Report]       = "order"
	cancelMethod   protocol.Method[CancelParams, move.Report]      = "cancel"
	stopMethod     protocol.Method[protocol.Empty, protocol.Empty] = "stop"
)

type named struct {
	Name string `json:"name"`
}

type inviteParams struct {
	Role trust.Role `json:"role"`
}

// serveControl serves commands until the link stops.
func (l *Link) serveControl(listener *net.UnixListener) error {
	defer context.AfterFunc(l.ctx, func() { listener.Close() })()
	defer listener.Close()
	for {
		socket, err := listener.AcceptUnix()
		if l.ctx.Err() != nil {
			if err == nil {
				socket.Close()
			}
			return nil
		} else if err != nil {
			return err
		}
		conn := protocol.NewConn(protocol.Lines(socket), protocol.Options{Handle: l.controlMethods(socket).Handle})
		l.background.Go(func() {
			defer context.AfterFunc(l.ctx, func() { conn.Close() })()
			<-conn.Done()
		})
	}
}

func (l *Link) controlMethods(socket *net.UnixConn) protocol.Mux {
	mux := protocol.Mux{}
	newsMethod.Serve(mux, l.news)
	joinMethod.Serve(mux, l.join)
	inviteMethod.Serve(mux, l.invite)
	removeMethod.Serve(mux, l.removeMachine)
	orderMethod.Serve(mux, l.order)
	cancelMethod.Serve(mux, l.cancel)
	for method, handle := range mux {
		mux[method] = l.forPerson(socket, handle)
	}

	statusMethod.Serve(mux, l.status)
	machinesMethod.Serve(mux, l.machines)
	movesMethod.Serve(mux, l.moves)
	watchMethod.Serve(mux, l.watch)
	stopMethod.ServeRequest(mux, func(ctx context.Context, r *protocol.Request, _ protocol.Empty) (protocol.Empty, error) {
		r.Defer(func() {
			_ = r.Conn.Flush(ctx) // fails only if the caller has gone
			l.stop()
		})
		return protocol.Empty{}, nil
	})
	return mux
}

var errNotPerson = protocol.Errorf(protocol.CodeRefused, "only the person can do that, and this command was started by an agent: run it in a terminal of your own").
	With(protocol.ErrorData{Reason: protocol.ReasonPersonRequired})

// forPerson keeps a method from the daemon's agents.
func (l *Link) forPerson(socket *net.UnixConn, handle protocol.Handler) protocol.Handler {
	return func(ctx context.Context, r *protocol.Request) (any, error) {
		pid, err := protocol.PeerPID(socket)
		if err != nil {
			return nil, err
		}
		caller, err := protocol.PersonCheck.Call(ctx, l.daemon, protocol.PersonCheckParams{PID: pid})
		if err != nil {
			return nil, err
		}
		if !caller.Person {
			return nil, errNotPerson
		}
		return handle(ctx, r)
	}
}

func (l *Link) status(context.Context, protocol.Empty) (Status, error) {
	a := l.account.get()
	self, problem := a.active()
	conn, offline := l.uplink.state()
	status := Status{
		Version: l.options.Version, PID: os.Getpid(), Connected: conn != nil,
		Relay: a.Relay, Name: self.Name, Role: self.Role, Moving: len(l.journal.unsettled()),
	}
	if problem == nil {
		problem = offline
	}
	if problem != nil && !errors.Is(problem, errNotJoined) {
		status.Problem = problem.Error()
	}
	return status, nil
}
