package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"baton/daemon/wait"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// firstTry is short, because a request that reaches no leader is never answered.
	firstTry = 2 * time.Second
	// patience outlasts two elections, each of which takes 4 to 9 s.
	patience   = 20 * time.Second
	retryPause = 100 * time.Millisecond

	checkInterval = time.Second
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

// passing reports whether err is one that a reconnection or an election cures.
func passing(err error) bool {
	_, network := errors.AsType[*net.OpError](err)
	return network || hasCode(err, codeNoPeers, codeNoLeader, codeNotLeader, codeStreamOffline) ||
		slices.ContainsFunc([]error{
			context.DeadlineExceeded, io.EOF, nats.ErrTimeout, nats.ErrNoServers, nats.ErrNoResponders, nats.ErrReconnectBufExceeded,
			nats.ErrConnectionReconnecting, nats.ErrDisconnected, jetstream.ErrNoStreamResponse,
		}, func(cause error) bool { return errors.Is(err, cause) })
}

// read runs a request, and again for as long as an election may take.
func (s *Store) read(ctx context.Context, request func(context.Context) error) error {
	for try, giveUp := firstTry, time.Now().Add(patience); ; {
		bounded, cancel := context.WithTimeout(ctx, try)
		err := request(bounded)
		cancel()
		if !passing(err) {
			return err
		}
		if time.Now().After(giveUp) || !wait.For(ctx, retryPause) {
			return fmt.Errorf("the relay's store does not answer: %w", err)
		}
		if s.embedded != nil {
			try *= 2 // it has no election, only a disk that may be slow
		}
	}
}

// write is read for a request that changes something. The request must be safe
// to repeat, since a try that got no answer may have taken effect.
func (s *Store) write(ctx context.Context, request func(context.Context) error) error {
	return s.read(ctx, func(ctx context.Context) error {
		// JetStream does not answer a write that its disk refused.
		if s.embedded != nil && s.embedded.broken.Load() {
			return errBroken
		}
		return request(ctx)
	})
}

// await runs a step of start-up until it has worked, or has failed for good.
func (s *Store) await(ctx context.Context, step func(context.Context) error) error {
	if s.options.URL == "" {
		return step(ctx)
	}
	for said, try := "", firstTry; ; try = min(try*3/2, patience) {
		bounded, cancel := context.WithTimeout(ctx, try)
		err := step(bounded)
		cancel()
		if !passing(err) {
			return err
		}
		if err.Error() != said {
			said = err.Error()
			s.log.Warn("waiting for NATS to be up, with JetStream and a leader", "error", err)
		}
		if !wait.For(ctx, 2*retryPause) {
			return errors.Join(err, ctx.Err())
		}
	}
}

// supervise keeps the store whole, and notes when it last answered.
func (s *Store) supervise() {
	for interval := checkInterval; wait.For(s.running, interval); {
		s.rosters.expire()
		if s.embedded != nil && !s.embedded.heal() {
			continue
		}
		interval = checkInterval
		if s.read(s.running, s.restore) == nil {
			s.answered.Store(new(time.Now()))
			if s.embedded == nil {
				interval = 5 * checkInterval // every node asks the same servers
			}
		}
	}
}

// Ready reports whether the node can use the store. One election does not make it unready.
func (s *Store) Ready() bool {
	return s.conn.IsConnected() && time.Since(*s.answered.Load()) < patience && (s.embedded == nil || !s.embedded.broken.Load())
}
