package chat

import (
	"context"
	"errors"
	"fmt"
	"time"

	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// checkAlone refuses while the chat has a rival: a process other than this daemon's
// agents that has it open, such as the agent's own CLI.
func (mem *Memory) checkAlone() error { return busy(mem.findRival(mem.rivalWatch())) }

// findRival returns an error that names a rival, if there is one.
func (mem *Memory) findRival(w *agentstore.Watch) error {
	if w == nil {
		return nil
	}
	mem.chat.mu.Lock()
	mark := mem.markLocked()
	mem.chat.mu.Unlock()
	if err := mem.inUse(w.CheckAlone(mem.chat.home.Ctx, mem.chat.harnesses.AgentMark())); err != nil {
		return err
	}
	return mem.inUse(w.CheckNoWriter(mem.chat.home.Ctx, mem.chat.harnesses.AgentMark(), *mark))
}

// rivalWatch returns nil if no other process can have the chat open, or none matters any more.
func (mem *Memory) rivalWatch() *agentstore.Watch {
	mem.chat.mu.Lock()
	defer mem.chat.mu.Unlock()
	w := mem.watchLocked()
	if w == nil || mem.chat.mutableLocked() != nil || mem.chat.Runner.run != nil && w.Locks() {
		return nil
	}
	return w
}

// busy makes a refusal of what findRival found.
func busy(err error) error {
	if !errors.Is(err, agentstore.ErrInUse) {
		return err
	}
	return protocol.RefusedBusy.Errorf("%v, then try again", err)
}

// Codex's shared server lets go of a chat after 60 s.
const (
	serverPatience = 75 * time.Second
	serverPoll     = 500 * time.Millisecond
)

const waitingNotice = "Waiting, because %v."

// Delay says what a freeze would have to wait for, other than a turn.
func (cm *Claim) Delay() string {
	if w := cm.chat.Memory.rivalWatch(); w != nil && w.Locks() {
		if err := cm.chat.Memory.findRival(w); errors.Is(err, agentstore.ErrSharedServer) {
			return fmt.Sprintf(waitingNotice, err)
		}
	}
	return ""
}

// awaitAlone is findRival, but waits for Codex's shared server and says so.
func (mem *Memory) awaitAlone(ctx context.Context, w *agentstore.Watch) error {
	ctx, cancel := context.WithTimeout(ctx, serverPatience)
	defer cancel()
	err := mem.findRival(w)
	if errors.Is(err, agentstore.ErrSharedServer) {
		mem.chat.note(chatlog.Notice(waitingNotice, err))
	}
	for errors.Is(err, agentstore.ErrSharedServer) && wait.For(ctx, serverPoll) {
		err = mem.findRival(w)
	}
	return err
}

// admit refuses a prompt that would start a turn while the chat is open
// elsewhere. Nothing is stored, so the person can simply send it again.
func (mem *Memory) admit(ctx context.Context, promptID string) error {
	mem.chat.mu.Lock()
	_, repeated, _ := mem.chat.log.Spent(promptID)
	skip := repeated || mem.chat.log.State.Queue.Index(promptID) >= 0 || mem.chat.turns.current != nil || mem.chat.loan != nil
	running := mem.chat.Runner.run.usable()
	mem.chat.mu.Unlock()
	if skip {
		return nil
	}
	if err := mem.findRival(mem.rivalWatch()); err != nil && !errors.Is(err, agentstore.ErrSharedServer) {
		return busy(err)
	}
	if running {
		mem.stopIfStale(ctx) // so that the prompt need not queue for the slow check
	}
	return nil
}

// readyForTurnLocked reports whether the agent runs, is alone with the chat, and
// knows all its turns. If that is in doubt it finds out, and the queue goes on then.
func (mem *Memory) readyForTurnLocked() bool {
	c := mem.chat
	if !c.Runner.run.usable() || mem.checking {
		return false
	} else if c.servers.changed { // an agent takes them only as it opens the chat
		c.Runner.run.stop(nil)
		return false
	}
	w := mem.watchLocked()
	if w == nil || w.Locks() {
		return true
	}
	if err := mem.inUse(w.CheckAlone(c.home.Ctx, c.harnesses.AgentMark())); err != nil {
		c.Queue.failLocked(err)
		return false
	}
	if _, others, _ := w.Since(*mem.markLocked(), 0); !others {
		return true
	}
	mem.checking = true
	c.home.Tasks.Go(func() {
		mem.stopIfStale(c.home.Ctx)
		c.mu.Lock()
		defer c.mu.Unlock()
		mem.checking = false
		c.Queue.advanceLocked()
	})
	return false
}

// inUse returns err if it names a rival. Any other error is for the agent to meet and report.
func (mem *Memory) inUse(err error) error {
	if errors.Is(err, agentstore.ErrInUse) {
		return err
	}
	mem.chat.home.Warn("cannot tell who has a chat open", err)
	return nil
}
