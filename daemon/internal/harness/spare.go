package harness

import (
	"context"
	"reflect"
	"sync"

	"baton/daemon/config"
	"baton/daemon/internal/agent"
	"baton/daemon/internal/agentstore"
)

// maxSpares bounds the memory that chats take before they are here.
const maxSpares = 2

// A spare is the process of an agent that was started for a chat which is expected. Nothing
// is said to it, so it has no chat open. It serves only if a new one would start the same.
type spare struct {
	start   start
	life    context.Context // as it was given
	dismiss context.CancelFunc
	offer   chan *agent.Launched // yields the process at most once, and is then closed
}

// A start is all that decides how an agent comes up.
type start struct {
	harness    config.Harness
	cwd, stamp string
}

type spares struct {
	mu     sync.Mutex
	byChat map[string]*spare
}

func (s *Set) startOf(h config.Harness, cwd string) start {
	return start{h, cwd, agentstore.StartStamp(h.Family, s.EnvOf(h), cwd)}
}

// StartSpare starts the agent of a chat that is expected in cwd, unless it runs. The agent
// ends with ctx, if [Set.StartFor] has not taken it. It reports whether there was room for one.
func (s *Set) StartSpare(ctx context.Context, chatID string, h config.Harness, cwd string) (room bool) {
	now := s.startOf(h, cwd)
	s.spares.mu.Lock()
	defer s.spares.mu.Unlock()
	switch old := s.spares.byChat[chatID]; {
	case old == nil && len(s.spares.byChat) >= maxSpares:
		return false
	case old != nil && old.life == ctx && reflect.DeepEqual(old.start, now):
		return true
	case old != nil:
		old.dismiss()
	case s.spares.byChat == nil:
		s.spares.byChat = map[string]*spare{}
	}
	sp := &spare{start: now, life: ctx, offer: make(chan *agent.Launched)}
	ctx, sp.dismiss = context.WithCancel(ctx)
	s.spares.byChat[chatID] = sp
	s.Home.Tasks.Go(func() {
		defer s.spares.remove(chatID, sp)
		defer sp.dismiss()
		s.keep(ctx, sp)
	})
	return true
}

// keep runs a spare until it is taken or ctx ends.
func (s *Set) keep(ctx context.Context, sp *spare) {
	var process *agent.Launched
	if sp.start.stamp != "" {
		process, _ = s.launchGoverned(ctx, sp.start.harness, sp.start.cwd) // the chat meets any fault again, and reports it
	}
	if process == nil {
		close(sp.offer)
		<-ctx.Done() // it keeps its room, which the caller may use for more than the agent
		return
	}
	defer close(sp.offer)
	select {
	case sp.offer <- process:
	case <-ctx.Done():
		process.Discard()
	}
}

func (ss *spares) remove(chatID string, sp *spare) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.byChat[chatID] == sp {
		delete(ss.byChat, chatID)
	}
}

// takeSpare returns nil unless the chat has a spare that is as good as a new agent.
func (s *Set) takeSpare(ctx context.Context, chatID string, h config.Harness, cwd string) *agent.Launched {
	s.spares.mu.Lock()
	sp := s.spares.byChat[chatID]
	s.spares.mu.Unlock()
	if sp == nil {
		return nil
	}
	defer sp.dismiss()
	if !reflect.DeepEqual(sp.start, s.startOf(h, cwd)) {
		return nil
	}
	select {
	case process := <-sp.offer:
		if process == nil || process.Runs() {
			return process
		}
		process.Discard()
	case <-ctx.Done():
	}
	return nil
}
