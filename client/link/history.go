package link

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"baton/client/link/internal/mover"
	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// historyService takes the git history that a first move has left out.
const historyService = "baton.history.v1"

const (
	// The link looks for a machine that waits for history at least every owedCheck.
	// It looks for others, to which the chat may have gone on, every onwardCheck.
	owedCheck, onwardCheck = 20 * time.Second, 5 * time.Minute
	// rightOfWay is how long a new move has the line to itself.
	rightOfWay = time.Minute
)

// sendHistory runs for as long as the link does. It calls only machines that are online, so it
// wakes none, and its tunnel keeps one from exiting only until that history has arrived.
func (l *Link) sendHistory() {
	var sending sync.Map // has the machines that a goroutine is calling
	for backoff := (wait.Backoff{First: time.Second, Last: owedCheck}); ; {
		a := l.account.Get()
		owed, others := l.courier.Owed(func(key string) bool {
			_, unusable := a.Self()
			return unusable == nil && !slices.ContainsFunc(a.Roster.Machines(), func(m trust.Machine) bool { return m.Key.String() == key })
		})
		var again <-chan time.Time
		moving := l.moving()
		if len(owed) > 0 || others && moving {
			again = time.After(backoff.Next())
		} else if others {
			again = time.After(onwardCheck)
		}
		if relay, _ := l.uplink.State(); others && relay != nil && !moving {
			ctx, cancel := context.WithTimeout(l.ctx, callTime)
			online, _ := relayproto.Online.Call(ctx, relay, protocol.Empty{}) // the next look asks again
			cancel()
			for _, key := range online {
				if machine, member := a.Roster.Machine(key); member && key != a.Key {
					l.background.Go(func() {
						if _, busy := sending.LoadOrStore(key, true); !busy {
							defer sending.Delete(key)
							l.sendHistoryTo(machine)
						}
					})
				}
			}
		}
		select {
		case <-again:
		case <-l.historyDue:
			backoff.Tries = 0
		case <-l.ctx.Done():
			return
		}
	}
}

func (l *Link) sendHistoryTo(machine trust.Machine) {
	reached := false
	err := l.courier.Send(l.ctx, machine.Key.String(), func() (io.ReadWriteCloser, error) {
		ctx, cancel := context.WithTimeout(l.ctx, callTime)
		defer cancel()
		conn, err := l.dialMachine(ctx, machine, historyService)
		reached = err == nil
		return &yielding{Conn: conn, to: l.moving}, err
	})
	if reached && err != nil && !errors.Is(err, errYielded) && l.ctx.Err() == nil {
		l.log.Warn("cannot send a repository's history now", "to", machine.Name, "error", err)
	}
}

func (l *Link) serveHistory(conn net.Conn) {
	if err := l.courier.Receive(l.ctx, conn); err != nil && l.ctx.Err() == nil {
		l.log.Warn("cannot take a repository's history now", "error", err)
	}
}

// moving reports whether a move needs the line.
func (l *Link) moving() bool {
	return slices.ContainsFunc(l.mover.Unsettled(), func(e mover.Entry) bool {
		return e.Report.State != move.Parked && time.Since(time.UnixMilli(e.Report.StartedAt)) < rightOfWay
	})
}

var errYielded = errors.New("a move needs the line")

// A yielding connection fails once something else needs the line.
type yielding struct {
	net.Conn
	to func() bool
}

func (y *yielding) Write(p []byte) (int, error) {
	if y.to() {
		return 0, errYielded
	}
	return y.Conn.Write(p)
}
