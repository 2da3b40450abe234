package link

import (
	"context"
	cryptorand "crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"baton/client/link/internal/account"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/jsonrpc"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const (
	firstBackoff = 200 * time.Millisecond
	maxBackoff   = 20 * time.Second
	// movingBackoff replaces maxBackoff while a move waits for the connection.
	movingBackoff = 2 * time.Second
	// stableTime is how long a connection must last for the backoff to start over.
	stableTime = 10 * time.Second
	// The clock is read every sleepCheck, and a gap of minSleep means that the machine has slept.
	sleepCheck, minSleep = 2 * time.Second, 12 * time.Second
)

// stayConnected dials the relay, and again whenever the connection ends.
func (l *Link) stayConnected() {
	var seed [32]byte
	cryptorand.Read(seed[:]) // unlike math/rand, a simulation can seed this
	jitter := rand.New(rand.NewChaCha8(seed))
	for backoff := (wait.Backoff{First: firstBackoff}); l.ctx.Err() == nil; {
		l.uplink.begin()
		began := time.Now()
		err := l.connect()
		conn, before := l.uplink.State()
		if l.ctx.Err() == nil && !errors.Is(err, account.ErrNotJoined) && (before == nil || before.Error() != err.Error()) {
			l.log.Warn("not connected to the relay", "error", err)
		}
		l.uplink.set(nil, err)
		l.mover.ConnectionChanged()

		if errors.Is(err, errSlept) || conn != nil && time.Since(began) > stableTime {
			backoff.Tries = 0
		}
		backoff.Last = maxBackoff
		if len(l.mover.Unsettled()) > 0 {
			backoff.Last = movingBackoff
		}
		delay := relayproto.Backoff(err, backoff.Next())
		retry, woke := time.After(delay/2+time.Duration(jitter.Int64N(int64(delay/2)))), l.options.Woke
		if _, halted := errors.AsType[haltError](err); halted {
			retry, woke = nil, nil
		}
		select {
		case <-retry:
		case <-l.uplink.redial:
		case <-woke:
			backoff.Tries = 0
		case <-l.ctx.Done():
		}
	}
}

var errSlept = errors.New("the machine has slept")

// watchSleep rings when the wall clock has jumped. Timers stop while a machine
// sleeps, so they would take most of a minute to find its connection dead.
func watchSleep(ctx context.Context, wallClock func() time.Time, woke wait.Bell) {
	for before := wallClock(); wait.For(ctx, sleepCheck); before = wallClock() {
		if wallClock().Sub(before) > minSleep {
			woke.Ring()
		}
	}
}

// A haltError is a reason not to dial again until a command asks.
type haltError struct{ error }

func (e haltError) Unwrap() error { return e.error }

// connect makes one connection, and returns why it ended.
func (l *Link) connect() error {
	a := l.account.Get()
	if _, err := a.Self(); err != nil {
		return haltError{err}
	}
	ctx, cancel := context.WithTimeout(l.ctx, callTime)
	defer cancel()
	transport, challenge, err := l.relay(a.Route()).Dial(ctx)
	if err != nil {
		return err
	}
	var dismissal atomic.Pointer[haltError]
	conn := jsonrpc.NewConn(transport, jsonrpc.Options{Handle: l.door.guard(l.relayMethods(&dismissal).Handle), Notified: l.heard})
	defer func() {
		conn.Close()
		<-conn.Done()
	}()

	login := trust.Sign(a.Signing, trust.Login{Account: a.Roster.Account(), Challenge: challenge, Address: a.Relay})
	theirs, err := relayproto.Login.Call(ctx, conn, relayproto.LoginParams{
		Login: login, Version: l.options.Version, Roster: relayproto.Roster{Chain: a.Roster.Chain()},
	})
	if err != nil {
		return fmt.Errorf("cannot log in to the relay: %s", err.Error())
	}
	_ = l.adopt(theirs.Chain) // it is logged, and ours still holds
	if _, err := l.account.Get().Self(); err != nil {
		return haltError{err}
	}
	l.uplink.redial.Clear() // it asked for this very connection
	l.uplink.set(conn, nil)
	l.mover.ConnectionChanged()
	l.log.Info("connected to the relay", "url", a.Relay)
	l.reportMoves(conn)
	l.background.Go(l.callForCopies)
	l.historyDue.Ring()

	select {
	case <-conn.Context().Done():
	case <-l.options.Woke:
		return errSlept
	case <-l.ctx.Done():
	}
	if halt := dismissal.Load(); halt != nil {
		return *halt
	}
	return errors.New("the connection to the relay was lost")
}

// reportMoves tells the relay of every unsettled move, so that any node can carry on (R8).
func (l *Link) reportMoves(conn *jsonrpc.Conn) {
	for _, e := range l.mover.Unsettled() {
		ctx, cancel := context.WithTimeout(l.ctx, callTime)
		_, err := relayproto.Drive.Call(ctx, conn, relayproto.DriveParams{Order: e.Order})
		cancel()
		if err != nil && protocol.Code(err) != protocol.CodeRefused {
			conn.Close() // the next connection reports it again
			return
		} else if err != nil {
			l.log.Warn("the relay will not drive a move", "move", e.Move.ID, "error", err)
		}
	}
}

// relayMethods is all that a relay can ask of a link.
func (l *Link) relayMethods(dismissal *atomic.Pointer[haltError]) jsonrpc.Mux {
	mux := jsonrpc.Mux{}
	relayproto.ServeEnds(mux, l.mover)
	jsonrpc.ServeRequest(mux, relayproto.Deliver, l.deliver)
	jsonrpc.Serve(mux, relayproto.Admit, l.admit)
	jsonrpc.Serve(mux, relayproto.Stay, l.door.stay)
	jsonrpc.Serve(mux, relayproto.Ping, func(context.Context, protocol.Empty) (protocol.Empty, error) { return protocol.Empty{}, nil })
	jsonrpc.Serve(mux, relayproto.RosterChanged, func(_ context.Context, r relayproto.Roster) (protocol.Empty, error) {
		_ = l.adopt(r.Chain) // it is logged, and its words are not for the relay
		return protocol.Empty{}, nil
	})
	jsonrpc.Serve(mux, relayproto.Dismiss, func(_ context.Context, d relayproto.Dismissal) (protocol.Empty, error) {
		dismissal.Store(&haltError{errors.New(d.Why)})
		return protocol.Empty{}, nil
	})
	return mux
}

func (l *Link) heard(m jsonrpc.Message) {
	var u relayproto.Update
	if m.Method == relayproto.NotifyUpdate && json.Unmarshal(m.Body, &u) == nil {
		if l.mover.Update(u); u.Result != nil {
			l.historyDue.Ring() // the chat may have gone on without it
		}
	}
}
