package link

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"baton/client/link/internal/mover"
	"baton/client/link/internal/tunnel"
	"baton/client/move"
	"baton/client/offer"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
)

// What one machine can ask for in a tunnel to another.
const (
	daemonService = "baton.daemon.v1" // the daemon's socket, restricted
	linkService   = "baton.link.v1"   // cancel or hurry a move, accept an offer, take up a standby
)

// connectVerb, a machine's name and a newline turn a connection to the link's
// socket into one to that machine's daemon. The answer is a line of [connected].
const connectVerb = "CONNECT "

type connected struct {
	Machine string          `json:"machine,omitempty"`
	Here    bool            `json:"here,omitempty"`
	Error   *protocol.Error `json:"error,omitempty"`
}

// buffered is a stream that can be read by line first and spliced afterwards.
type buffered struct {
	*bufio.Reader
	io.WriteCloser
}

func newBuffered(stream io.ReadWriteCloser) buffered {
	return buffered{bufio.NewReader(stream), stream}
}

// SplitChat takes "MACHINE:CHAT" apart. A plain CHAT has no machine.
// Nor has a title such as "fix: the login".
func SplitChat(key string) (machine, chat string) {
	if machine, chat, ok := strings.Cut(key, ":"); ok && (machine == "" || trust.IsName(machine)) && !strings.HasPrefix(chat, " ") {
		return machine, chat
	}
	return "", key
}

// JoinChat undoes SplitChat.
func JoinChat(machine, chat string) string {
	if machine == "" {
		return chat
	}
	return machine + ":" + chat
}

// ErrHere is what [Connect] returns for this machine's own name.
var ErrHere = errors.New("that is this machine")

// Connect turns a new connection to a link's socket into one to the daemon of
// another machine, encrypted from link to link. It closes socket if it fails.
// A hang-up before the daemon's first byte may only mean that a kept tunnel was stale: connect again.
func Connect(ctx context.Context, socket io.ReadWriteCloser, machine string) (daemon io.ReadWriteCloser, name string, err error) {
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	stream := newBuffered(socket)
	answer, err := exchange(stream, connectVerb+strings.ReplaceAll(machine, "\n", " "))
	if err == nil && answer.Here {
		err = ErrHere
	}
	if err != nil {
		socket.Close()
		return nil, answer.Machine, cmp.Or(ctx.Err(), err)
	}
	return stream, answer.Machine, nil
}

// exchange sends a line, and decodes the one that answers it, which may hold an error.
func exchange(stream buffered, line string) (answer connected, _ error) {
	_, _ = io.WriteString(stream, line+"\n") // if this fails, so does the read
	if reply, err := stream.ReadBytes('\n'); err != nil || json.Unmarshal(reply, &answer) != nil {
		return answer, protocol.ErrClosed
	}
	if answer.Error != nil {
		return answer, answer.Error
	}
	return answer, nil
}

func (l *Link) connectCommand(socket net.Conn, command buffered) {
	defer socket.Close()
	line, _ := command.ReadSlice('\n') // what is cut short names no machine
	a := l.account.Get()
	var machine trust.Machine
	var remote net.Conn
	_, err := a.Self()
	if err == nil {
		machine, err = findMachine(a, strings.TrimSpace(strings.TrimPrefix(string(line), connectVerb)))
	}
	if err == nil && machine.Key != a.Key {
		if err = l.requirePerson(l.ctx, socket); err == nil {
			remote, err = l.dialBy(l.ctx, l.tunnels.Redial, machine, daemonService)
		}
	}
	answer := connected{Machine: machine.Name, Here: machine.Key == a.Key}
	if err != nil {
		answer.Error = protocol.Errorf(protocol.CodeRefused, "%v", err).With(protocol.Data(err))
	}
	_ = json.NewEncoder(command).Encode(answer) // a command that has gone ends the splice too
	if remote != nil {
		tunnel.Splice(command, remote)
	}
}

func (l *Link) dialMachine(ctx context.Context, machine trust.Machine, service string) (net.Conn, error) {
	return l.dialBy(ctx, l.tunnels.Dial, machine, service)
}

type dialer func(context.Context, tunnel.Relay, trust.Key, string) (net.Conn, error)

func (l *Link) dialBy(ctx context.Context, dial dialer, machine trust.Machine, service string) (net.Conn, error) {
	if _, err := l.account.Get().Personal("reach other machines"); err != nil {
		return nil, err
	}
	relay, err := l.uplink.Connection(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := dial(ctx, relay, machine.Key, service)
	switch {
	case protocol.Data(err).Reason == relayproto.ReasonOffline && machine.Role == trust.Cloud:
		return nil, stopped(machine.Name, "%s is offline: wake it, and check `baton status` there", machine.Name)
	case protocol.Data(err).Reason == relayproto.ReasonOffline:
		return nil, protocol.Errorf(protocol.CodeRefused, "%s is offline: wake it, and check `baton status` there", machine.Name).
			With(protocol.Data(err))
	case errors.Is(err, context.DeadlineExceeded):
		l.uplink.reconnect() // after a sleep, it may be our own connection that is dead
		fallthrough
	case err != nil:
		return nil, fmt.Errorf("cannot reach %s: %s", machine.Name, err.Error())
	}
	return conn, nil
}

// callMachine makes one call to a service of another machine.
func callMachine[P, R any](
	ctx context.Context, l *Link, machine trust.Machine, service string, m protocol.Method[P, R], params P,
) (result R, err error) {
	stream, err := l.dialMachine(ctx, machine, service)
	if err != nil {
		return result, err
	}
	conn := jsonrpc.NewConn(jsonrpc.Lines(stream), jsonrpc.Options{})
	defer conn.Close()
	return m.Call(ctx, conn, params)
}

// deliver serves segments while their sender is in the account, so a removal
// ends its tunnels whatever the relay does. Only a personal machine can open one.
func (l *Link) deliver(ctx context.Context, r *jsonrpc.Request, segment relayproto.Segment) (none protocol.Empty, _ error) {
	a := l.account.Get()
	peer, member := a.Roster.Machine(segment.Peer)
	if _, err := a.Active(); err != nil || !member || segment.Open && peer.Role != trust.Personal {
		return none, protocol.Errorf(protocol.CodeRefused, "it takes no connection from this machine")
	}
	return none, l.tunnels.Deliver(ctx, r.Conn, segment)
}

// serveLines answers the calls on a stream until it ends.
func serveLines(stream io.ReadWriteCloser, handle jsonrpc.Handler) {
	<-jsonrpc.NewConn(jsonrpc.Lines(stream), jsonrpc.Options{Handle: handle}).Done()
}

func (l *Link) serveLink(conn net.Conn) {
	mux := jsonrpc.Mux{}
	jsonrpc.Serve(mux, cancelMethod, l.cancel)
	jsonrpc.Serve(mux, acceptMethod, l.accept)
	jsonrpc.Serve(mux, hurryMethod, func(_ context.Context, p hurryParams) (move.Report, error) { return l.mover.Hurry(p.Move) })
	jsonrpc.Serve(mux, onlineMethod, func(context.Context, protocol.Empty) (protocol.Empty, error) {
		l.mover.WakeStandbys()
		return protocol.Empty{}, nil
	})
	jsonrpc.Serve(mux, takeUpMethod, func(_ context.Context, p takeUpParams) (mover.TakeUp, error) {
		return l.mover.TakeUp(p.Terms, p.Target), nil
	})
	serveLines(conn, mux.Handle)
}

// serveDaemon gives another machine a restricted connection to the daemon, or says why it cannot.
func (l *Link) serveDaemon(conn net.Conn) {
	defer l.door.leave()
	if !l.door.enter() { // a spare has not kept the link from deciding to exit
		return
	}
	socket, err := l.options.DaemonSocket(l.ctx)
	if err == nil {
		defer socket.Close()
		daemon := newBuffered(socket)
		if _, err = exchange(daemon, fmt.Sprintf(`{"jsonrpc":"2.0","id":0,"method":%q}`, protocol.Restrict)); err == nil {
			tunnel.Splice(conn, daemon)
			return
		}
	}
	a := l.account.Get()
	serveLines(conn, func(context.Context, *jsonrpc.Request) (any, error) {
		return nil, fmt.Errorf("on %s: %w", a.Name(a.Key), err)
	})
}

type acceptParams struct {
	Machine string     `json:"machine"`
	Offer   offer.Open `json:"offer"`
	AsDraft bool       `json:"asDraft,omitempty"`
}

// acceptOn has an offer accepted on the machine that holds it, where its worktree must be made.
func (l *Link) acceptOn(ctx context.Context, p acceptParams) (protocol.Summary, error) {
	machine, err := findMachine(l.account.Get(), p.Machine)
	if err != nil {
		return protocol.Summary{}, err
	}
	return callMachine(ctx, l, machine, linkService, acceptMethod, p)
}

func (l *Link) accept(ctx context.Context, p acceptParams) (protocol.Summary, error) {
	c, err := l.dialDaemon(ctx)
	if err != nil {
		return protocol.Summary{}, err
	}
	defer c.Close()
	if p.AsDraft {
		return offer.Prepare(ctx, c, p.Offer, l.options.Home.Worktrees())
	}
	return offer.Accept(ctx, c, p.Offer, l.options.Home.Worktrees())
}
