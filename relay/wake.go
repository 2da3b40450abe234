package relay

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"baton/client/move"
	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/protocol"
	"baton/daemon/wait"
	"baton/relay/cluster"
	"baton/relay/store"
)

const (
	wakeTimeout = 15 * time.Second
	// A call that was taken is made again after firstBoot, and then up to bootTime apart. The
	// first may have met a machine that was still shutting down.
	firstBoot, bootTime = 15 * time.Second, time.Minute
	// impatience is the longest wait after a failed call, while a person waits.
	impatience = 4 * time.Second
	// pullTime is how long the source of a move that it has not begun is woken: the life of an order.
	pullTime = time.Hour
	// maxWakes bounds the calls that one node's sweep makes at once.
	maxWakes = 32
)

// The outcomes of a call, as metrics label them.
const wakeOK, wakeFailed = "ok", "failed"

// A WakeCall is the body of a POST to the wake URL.
type WakeCall struct {
	Account trust.Hash `json:"account"`
	Machine string     `json:"machine"`
	Key     trust.Key  `json:"key,omitzero"`  // zero for a machine that has yet to enrol
	Move    uuid.UUID  `json:"move,omitzero"` // zero if a command waits, and no move
	Attempt int        `json:"attempt"`
}

// wake starts a cloud machine for a command that waits.
func (m *member) wake(ctx context.Context, p relayproto.WakeParams) (none relayproto.Woken, err error) {
	n := m.node
	roster, err := n.store.Accounts.RosterFor(ctx, m.at.Account, p.Machine)
	if errors.Is(err, store.ErrBarred) {
		return none, protocol.Errorf(protocol.CodeRefused, "the relay's operator has barred that machine")
	} else if err != nil {
		return none, err
	}
	machine, known := roster.Ever(p.Machine)
	switch {
	case m.role != trust.Personal, known && machine.Role != trust.Cloud:
		return none, protocol.Errorf(protocol.CodeRefused, "only a personal machine can wake another, and only a cloud machine")
	case known:
		if m.stays(ctx, p.Machine) {
			n.resetWake(ctx, m.at.Account, machine.Name) // a call may have been claimed as it logged in
			return relayproto.Woken{State: relayproto.WakeOnline}, nil
		}
	case !roster.Reusable():
		return none, protocol.Errorf(protocol.CodeRefused, "no cloud machine can enrol: make a code with `baton invite --cloud --reusable`")
	}
	if n.options.Wake.URL == "" {
		return relayproto.Woken{State: relayproto.WakeOff}, nil
	}
	call := WakeCall{Account: m.at.Account, Machine: cmp.Or(machine.Name, trust.AnyCloud), Key: machine.Key}
	pace, err := n.claimWake(ctx, &call, impatience)
	if err != nil {
		return none, err
	} else if call.Attempt > 0 {
		m.link.spawn(func(ctx context.Context) { n.callWake(ctx, call) })
	}
	if !pace.Failed.IsZero() {
		return relayproto.Woken{State: relayproto.WakeFailing, Calls: pace.Calls}, nil
	}
	return relayproto.Woken{State: relayproto.WakeCalled, Calls: pace.Calls}, nil
}

// stays reports whether a machine is online and not about to exit. One that was
// switched off still looks connected, and is probed.
func (m *member) stays(ctx context.Context, machine trust.Key) bool {
	ctx, cancel := context.WithTimeout(ctx, probeTime/2)
	defer cancel()
	_, err := relayproto.Stay.Call(ctx, m.caller(machine), protocol.Empty{})
	if ctx.Err() != nil {
		m.node.signal(m.peer(machine), signal{Probe: true})
	}
	return err == nil
}

func (m *member) cameOnline() {
	if m.role == trust.Cloud {
		m.link.spawn(func(ctx context.Context) { m.node.resetWake(ctx, m.at.Account, m.name()) })
	}
}

// resetWake lets the next call for a machine that is online be made at once, however soon it stops again.
func (n *node) resetWake(ctx context.Context, account trust.Hash, machine string) {
	if n.options.Wake.URL == "" {
		return
	}
	for _, name := range []string{machine, trust.AnyCloud} { // it may be the one that had yet to enrol
		_ = n.store.Wakes.Reset(ctx, account, name) // or else that call comes up to a minute late
	}
}

// A waker starts the cloud machines that stored moves wait for.
type waker struct {
	node  *node
	calls errgroup.Group
}

func (w *waker) sweep(moves []store.Move) {
	if w.node.options.Wake.URL == "" {
		return
	}
	newest := map[cluster.Address]store.Move{} // a machine gets one call however many moves wait
	for _, m := range moves {
		machine, waits := awaited(m)
		if at := (cluster.Address{Account: m.Account, Machine: machine}); waits && m.Started.After(newest[at].Started) {
			newest[at] = m
		}
	}
	for at, m := range newest {
		w.calls.TryGo(func() error {
			err := w.wake(w.node.ctx, at, m)
			if err != nil && !errors.Is(err, store.ErrNotFound) && !errors.Is(err, store.ErrBarred) && w.node.ctx.Err() == nil {
				w.node.log.Warn("cannot wake a machine", w.node.account(m.Account), "move", m.ID, "error", err)
			}
			return nil
		})
	}
}

// awaited returns the machine without which a move cannot go on: the cloud machine
// that it is parked for, or a source that has yet to hear of another machine's order.
func awaited(m store.Move) (machine trust.Key, waits bool) {
	if m.ParkedBytes() > 0 {
		return m.Target, m.Wake != nil && m.Receipt == nil
	}
	return m.Source, m.Order.Signer != m.Source && m.Progress.Phase == move.PhaseCheck && time.Since(m.Started) < pullTime
}

func (w *waker) wake(ctx context.Context, at cluster.Address, m store.Move) error {
	n := w.node
	if online, err := n.router.Online(ctx, at); online || err != nil {
		return err
	}
	roster, err := n.store.Accounts.RosterFor(ctx, m.Account, at.Machine)
	machine, _ := roster.Machine(at.Machine)
	if machine.Role != trust.Cloud {
		return err
	}
	call := WakeCall{Account: m.Account, Machine: machine.Name, Key: machine.Key, Move: m.ID}
	if _, err = n.claimWake(ctx, &call, bootTime); err == nil && call.Attempt > 0 {
		n.callWake(ctx, call)
	}
	return err
}

// claimWake numbers the call if one is due, and then no other node makes it. One is due
// at most retry after a failure. It returns the machine's record as it found it.
func (n *node) claimWake(ctx context.Context, call *WakeCall, retry time.Duration) (found store.Wake, err error) {
	ctx, cancel := outlast(ctx)
	defer cancel()
	err = n.store.Wakes.Update(ctx, call.Account, call.Machine, func(w *store.Wake) {
		if time.Since(w.Next) > bootTime { // nobody has waited since
			*w = store.Wake{}
		}
		found, call.Attempt = *w, 0
		if time.Now().After(w.Next) || !w.Failed.IsZero() && time.Since(w.Failed) > retry {
			call.Attempt = w.Calls + 1
			boot := wait.Backoff{First: firstBoot, Last: bootTime, Tries: w.Calls}
			*w = store.Wake{Calls: call.Attempt, Next: time.Now().Add(boot.Next())}
		}
	})
	return found, err
}

// callWake makes a call that was claimed, and brings the next one forward if it fails.
func (n *node) callWake(ctx context.Context, call WakeCall) {
	log := n.log.With(n.account(call.Account), "machine", call.Machine, "attempt", call.Attempt)
	failure := n.options.Wake.post(ctx, call)
	if failure == nil {
		n.metrics.wakes.WithLabelValues(wakeOK).Inc()
		log.Info("asked for a machine to be started")
		return
	}
	if ctx.Err() == nil {
		n.metrics.wakes.WithLabelValues(wakeFailed).Inc()
		log.Warn("cannot wake a machine", "error", failure)
	}
	ctx, cancel := outlast(ctx)
	defer cancel()
	backoff := wait.Backoff{First: time.Second, Last: bootTime, Tries: call.Attempt - 1}
	retry := store.Wake{Calls: call.Attempt, Next: time.Now().Add(backoff.Next()), Failed: time.Now()}
	_ = n.store.Wakes.Update(ctx, call.Account, call.Machine, func(w *store.Wake) { // or else it comes as after a success
		if w.Calls == call.Attempt {
			*w = retry
		}
	})
}

// outlast gives a write a moment beyond ctx. A node that stopped in the middle of a call would
// leave it claimed, and no other would make it for a while.
func outlast(ctx context.Context) (context.Context, context.CancelFunc) {
	writing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(lastWrites, cancel) })
	return writing, func() {
		stop()
		cancel()
	}
}

// token is read for each call, so that it can be rotated.
func (w Wake) token() (string, error) {
	if w.TokenFile == "" {
		return "", nil
	}
	return store.ReadSecret(w.TokenFile, "--wake-token-file")
}

func (w Wake) post(ctx context.Context, call WakeCall) error {
	ctx, cancel := context.WithTimeout(ctx, wakeTimeout)
	defer cancel()
	token, err := w.token()
	if err != nil {
		return err
	}
	body, _ := json.Marshal(call) // it has only plain fields
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.URL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	client, _ := relayproto.NewClient("") // only a CA can be wrong
	response, err := client.Do(request)
	if cause, ok := errors.AsType[*url.Error](err); ok {
		return cause.Err // without the URL, whose path may be a secret
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the wake URL answered %q", response.Status)
	}
	return nil
}
