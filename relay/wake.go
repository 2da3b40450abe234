package relay

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"baton/client/relayproto"
	"baton/client/trust"
	"baton/daemon/wait"
	"baton/relay/cluster"
	"baton/relay/store"
)

const (
	wakeTimeout = 15 * time.Second
	// bootTime is how long a machine has to come online before the call is made again.
	bootTime = time.Minute
	// maxWakes bounds one node's calls at once.
	maxWakes = 32
)

// The outcomes of a call, as metrics label them.
const wakeOK, wakeFailed = "ok", "failed"

// A WakeCall is the body of a POST to the wake URL.
type WakeCall struct {
	Account trust.Hash `json:"account"`
	Machine string     `json:"machine"`
	Key     trust.Key  `json:"key"`
	Move    uuid.UUID  `json:"move"`
	Attempt int        `json:"attempt"`
}

// A waker asks the operator to start the cloud machines that parked moves wait
// for. When to call is stored with a move, so that any node can go on with it,
// and only one makes each call.
type waker struct {
	node  *node
	calls errgroup.Group
}

// token is read for each call, so that it can be rotated.
func (w Wake) token() (string, error) {
	if w.TokenFile == "" {
		return "", nil
	}
	return store.ReadSecret(w.TokenFile, "--wake-token-file")
}

func (w *waker) sweep(moves []store.Move) {
	if w.node.options.Wake.URL == "" {
		return
	}
	newest := map[cluster.Address]store.Move{} // by target, which gets one call however many moves wait
	for _, m := range moves {
		target := cluster.Address{Account: m.Account, Machine: m.Target}
		if m.Wake != nil && m.Receipt == nil && m.ParkedBytes() > 0 && m.Started.After(newest[target].Started) {
			newest[target] = m
		}
	}
	for target, m := range newest {
		if time.Now().Before(m.Wake.Next) {
			continue
		}
		w.calls.TryGo(func() error {
			if err := w.wake(w.node.ctx, target, m); err != nil && !errors.Is(err, store.ErrNotFound) && w.node.ctx.Err() == nil {
				w.node.log.Warn("cannot wake a machine", "account", m.Account, "machine", m.To, "error", err)
			}
			return nil
		})
	}
}

func (w *waker) wake(ctx context.Context, target cluster.Address, m store.Move) error {
	if online, err := w.node.router.Online(ctx, target); online || err != nil {
		return err
	}
	roster, err := w.node.store.Accounts.Roster(ctx, m.Account)
	if _, isMember := roster.Machine(m.Target); !isMember {
		return err
	}
	// These writes outlast ctx for a moment. A node that stopped between them would leave
	// the call claimed, and no other would make it for a whole bootTime.
	storing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(lastWrites, cancel) })()

	attempt, claimed := m.Wake.Calls+1, false
	err = w.node.store.Moves.Update(storing, m.Move, func(now *store.Move) {
		claimed = now.Wake != nil && now.Wake.Calls < attempt && now.Parking != nil
		if claimed {
			now.Wake = &store.Wake{Calls: attempt, Next: time.Now().Add(bootTime)}
		}
	})
	if err != nil || !claimed {
		return err
	}
	failure := w.post(ctx, WakeCall{Account: m.Account, Machine: m.To, Key: m.Target, Move: m.ID, Attempt: attempt})
	if failure == nil {
		w.node.metrics.wakes.WithLabelValues(wakeOK).Inc()
		w.node.log.Info("asked for a machine to be started", "account", m.Account, "machine", m.To, "attempt", attempt)
		return nil
	}
	w.node.metrics.wakes.WithLabelValues(wakeFailed).Inc()
	backoff := wait.Backoff{First: time.Second, Last: bootTime, Tries: attempt - 1}
	retry := backoff.Next()
	return errors.Join(failure, w.node.store.Moves.Update(storing, m.Move, func(now *store.Move) {
		now.Wake = &store.Wake{Calls: attempt, Next: time.Now().Add(retry)}
	}))
}

func (w *waker) post(ctx context.Context, call WakeCall) error {
	ctx, cancel := context.WithTimeout(ctx, wakeTimeout)
	defer cancel()
	token, err := w.node.options.Wake.token()
	if err != nil {
		return err
	}
	body, _ := json.Marshal(call) // it has only plain fields
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.node.options.Wake.URL, bytes.NewReader(body))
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
