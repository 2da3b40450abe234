package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"baton/daemon/wait"
)

const (
	// firstTry is short, because a request that reaches no leader is never answered.
	firstTry = 2 * time.Second
	// patience outlasts two elections, each of which takes 4 to 9 s.
	patience   = 20 * time.Second
	retryPause = 100 * time.Millisecond

	checkInterval = time.Second

	// minPayload is the max_payload that NATS has by default, and that a frame needs.
	minPayload = 1 << 20
)

// JetStream's codes that nats.go has no name for.
const (
	codeNoPeers       jetstream.ErrorCode = 10005
	codeNoLeader      jetstream.ErrorCode = 10008
	codeNotLeader     jetstream.ErrorCode = 10009
	codeNoResources   jetstream.ErrorCode = 10023
	codeAccountFull   jetstream.ErrorCode = 10002
	codeStoreFailed   jetstream.ErrorCode = 10077
	codeStreamOffline jetstream.ErrorCode = 10118
)

func hasCode(err error, codes ...jetstream.ErrorCode) bool {
	e, ok := errors.AsType[*jetstream.APIError](err)
	return ok && slices.Contains(codes, e.ErrorCode)
}

// isTransient reports whether err is one that a reconnection or an election cures.
func isTransient(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	return network || hasCode(err, codeNoPeers, codeNoLeader, codeNotLeader, codeStreamOffline) ||
		slices.ContainsFunc([]error{
			context.DeadlineExceeded, io.EOF, nats.ErrTimeout, nats.ErrNoServers, nats.ErrNoResponders, nats.ErrReconnectBufExceeded,
			nats.ErrConnectionReconnecting, nats.ErrDisconnected, jetstream.ErrNoStreamResponse,
		}, func(cause error) bool { return errors.Is(err, cause) })
}

// A backend is the connection to JetStream.
type backend struct {
	log      *slog.Logger
	embedded *embedded // nil if the server is remote
	conn     *nats.Conn
	js       jetstream.JetStream
	// reset rings when the server or a stream may have been replaced.
	reset wait.Bell
}

func (b *backend) connect(to NATS) error {
	options, err := to.options()
	if err != nil {
		return err
	}
	if b.embedded != nil {
		options = append(options, nats.InProcessServer(b.embedded))
	}
	b.conn, err = nats.Connect(to.URL, append(options,
		nats.Name("baton relay"),
		nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond), nats.IgnoreAuthErrorAbort(),
		// What is sent while disconnected fails. Kept for later, it would arrive after its retry.
		nats.ReconnectBufSize(-1),
		nats.PingInterval(5*time.Second),
		nats.NoCallbacksAfterClientClose(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { b.log.Warn("NATS error", "error", err) }),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { b.log.Warn("lost the connection to NATS", "error", err) }),
		nats.ReconnectHandler(func(*nats.Conn) {
			b.log.Info("connected to NATS again")
			b.reset.Ring()
		}),
	)...)
	if err != nil {
		return err
	} else if b.conn.MaxPayload() < minPayload {
		return fmt.Errorf("NATS has a max_payload of %d bytes: set it to at least %d", b.conn.MaxPayload(), minPayload)
	}
	b.js, err = jetstream.New(b.conn)
	return err
}

func (b *backend) close() {
	if b.conn != nil {
		b.conn.Close()
	}
	if b.embedded != nil {
		b.embedded.stop()
	}
}

// broken reports whether the embedded server cannot write.
func (b *backend) broken() bool { return b.embedded != nil && b.embedded.broken.Load() }

// retry repeats a request that fails for a transient reason, for as long as goOn says.
// The time that a try is given grows to longest.
func retry(ctx context.Context, longest time.Duration, request func(context.Context) error, goOn func(error) bool) error {
	for timeout := (wait.Backoff{First: firstTry, Last: longest}); ; {
		bounded, cancel := context.WithTimeout(ctx, timeout.Next())
		err := request(bounded)
		cancel()
		if !isTransient(err) {
			return err
		}
		if !goOn(err) || !wait.For(ctx, retryPause) {
			return fmt.Errorf("the relay's store does not answer: %w", cmp.Or(ctx.Err(), err))
		}
	}
}

// read runs a request, and again for as long as an election may take.
func (b *backend) read(ctx context.Context, request func(context.Context) error) error {
	longest, began := firstTry, time.Now()
	if b.embedded != nil {
		longest = patience // there is no election, only a disk that may be slow
	}
	return retry(ctx, longest, request, func(error) bool { return time.Since(began) < patience })
}

// fetch reads the one thing that has a name.
func fetch[T any](ctx context.Context, b *backend, get func(context.Context, string) (T, error), name string) (v T, err error) {
	err = b.read(ctx, func(ctx context.Context) error {
		v, err = get(ctx, name)
		return err
	})
	if errors.Is(err, jetstream.ErrKeyNotFound) || errors.Is(err, jetstream.ErrMsgNotFound) {
		err = ErrNotFound
	}
	return v, err
}

// write is read for a request that changes something. The request must be safe
// to repeat, since a try that got no answer may have taken effect.
func (b *backend) write(ctx context.Context, request func(context.Context) error) error {
	return b.read(ctx, func(ctx context.Context) error {
		// JetStream does not answer a write that its disk refused.
		if b.broken() {
			return errBroken
		}
		return request(ctx)
	})
}

// await runs a step of start-up until it has worked, or has failed for good.
func (b *backend) await(ctx context.Context, step func(context.Context) error) error {
	if b.embedded != nil {
		return step(ctx)
	}
	logged := ""
	return retry(ctx, patience, step, func(err error) bool {
		if err.Error() != logged {
			logged = err.Error()
			b.log.Warn("waiting for NATS to be up, with JetStream and a leader", "error", err)
		}
		return true
	})
}
