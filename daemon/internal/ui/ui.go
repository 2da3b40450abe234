// Package ui follows the agents' own terminal UIs that wrappers run, and lends each the chat that it shows.
//
//	ui      all of them, and the methods of the socket
//	follow  one UI: which chat it shows, and what it is doing
//	hook    what becomes of a prompt that is typed into it
//	end     taking the chat away from it
//
// A UI's mutex is taken before any lock of a chat.
package ui

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/chat"
	"baton/daemon/internal/proc"
	"baton/daemon/internal/registry"
	"baton/daemon/protocol"
)

// A Set is the UIs of one daemon.
type Set struct {
	host  *chat.Host
	chats *registry.Registry

	mu  sync.Mutex
	uis map[chat.Client]*ui // by wrapper
}

// New returns an empty set.
func New(host *chat.Host, chats *registry.Registry) *Set {
	return &Set{host: host, chats: chats, uis: map[chat.Client]*ui{}}
}

// of returns the caller's UI, which is followed until both it and the caller have gone.
func (s *Set) of(r *chat.Call) (*ui, error) {
	if err := r.RequirePerson("open a chat in an agent's own UI"); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.uis[r.Client] == nil {
		u := &ui{set: s, wrapper: r.Client, connected: r.Context()}
		s.uis[r.Client] = u
		s.host.Home.Tasks.Go(func() {
			u.follow(s.host.Home.Ctx)
			s.mu.Lock()
			defer s.mu.Unlock()
			delete(s.uis, u.wrapper)
		})
	}
	return s.uis[r.Client], nil
}

var errUsed = protocol.Invalidf("this connection has had its UI: make another")

// Open lends a chat to a UI that the caller is about to start.
func (s *Set) Open(c *chat.Chat, r *chat.Call, p protocol.UIOpenParams) (opened protocol.UIOpened, err error) {
	u, err := s.of(r)
	if err != nil {
		return opened, err
	}
	when := chat.AfterTurn
	if p.Interrupt {
		when = chat.InterruptAndContinue
	}
	u.mu.Lock()
	used := u.opening || u.loan != nil || u.signs != nil
	u.opening = u.opening || !used
	u.mu.Unlock()
	if used {
		return opened, errUsed
	}
	loan, err := c.Lend(r.Context(), u, when)
	if err == nil {
		opened, err = loan.Opening(r.Context())
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.opening = false
	if err = cmp.Or(err, r.Context().Err()); err != nil {
		if loan != nil {
			loan.Return()
		}
		return opened, err
	}
	if u.loan = loan; opened.Resume != nil {
		about := c.About()
		u.sight.Chat = about.Memory()
	}
	return opened, nil
}

// Started follows the UI that the caller has started.
func (s *Set) Started(r *chat.Call, p protocol.UIStartedParams) (none protocol.Empty, err error) {
	cfg, err := s.host.Harnesses.Config()
	if err != nil {
		return none, err
	}
	h, err := cfg.Harness(p.Harness)
	if err != nil {
		return none, protocol.Invalidf("%v", err)
	}
	signs, err := agentstore.OpenUI(h.Family, s.host.Harnesses.EnvOf(h), p.PID, time.UnixMilli(p.StartedAt))
	if err != nil {
		return none, protocol.Invalidf("harness %q: %v", p.Harness, err)
	}
	u, err := s.of(r)
	if err != nil {
		return none, err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.opening || u.signs != nil {
		return none, errUsed
	}
	u.signs, u.harness, u.pid = signs, p.Harness, p.PID
	signs.Shows(u.sight.Chat)
	u.lookLocked(r.Context())
	return none, nil
}

// Stay gives the person the reason why the chat does not leave.
func (s *Set) Stay(r *chat.Call, verdict protocol.UIVerdict) (none protocol.Empty, err error) {
	u, err := s.of(r)
	if err == nil {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.answerLeaveLocked(verdict.Block)
	}
	return none, err
}

// Hook answers the hook that runs as process pid. Only a UI's own child is heard, so no command of its agent is.
func (s *Set) Hook(ctx context.Context, pid int, p protocol.UIHookParams) (protocol.UIVerdict, error) {
	s.mu.Lock()
	uis := slices.Collect(maps.Values(s.uis))
	s.mu.Unlock()
	hook, _ := proc.Of(pid)
	for _, u := range uis {
		if u.isProgram(hook.Parent) {
			return u.hook(ctx, p)
		}
	}
	return protocol.UIVerdict{}, protocol.Errorf(protocol.CodeNotFound, "the daemon does not follow this UI")
}
