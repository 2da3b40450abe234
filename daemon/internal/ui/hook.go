package ui

import (
	"context"
	"errors"
	"time"

	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/chat"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// typedWithin is how long after its hook has started an agent may note a typed prompt.
const typedWithin = 5 * time.Second

const notTheDriver = "This chat was moving, or had another driver, so this UI may lack some of its turns. Quit, and run `baton open`."

func (u *ui) hook(ctx context.Context, p protocol.UIHookParams) (verdict protocol.UIVerdict, err error) {
	if p.LeaveTo != "" {
		verdict.Block, err = u.leave(ctx, p)
		return verdict, err
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if p.Asking {
		u.signs.Asks()
		u.lookLocked(ctx)
		return verdict, nil
	}
	u.hearLocked(ctx, p)
	switch err = u.refusal; {
	case u.loan == nil:
	case u.ending:
		verdict.Block, err = u.loan.Postpone(p.Prompt)
	default:
		u.busyAt, u.commanded, u.cut, u.turnID = time.Now(), false, false, p.TurnID
		if agentstore.Typed(p.Prompt) != "" {
			u.prompts = append(u.prompts, p.Prompt)
			verdict.Briefing, err = u.loan.Admit(p.Prompt)
		}
	}
	// Any other error only keeps Baton from listing the chat, which is no reason to stop it.
	if kind, _ := protocol.SplitRefusal(err); kind != "" {
		return protocol.UIVerdict{Block: notTheDriver}, nil
	}
	return verdict, err
}

func (u *ui) hearLocked(ctx context.Context, p protocol.UIHookParams) {
	u.signs.Shows(agentstore.Chat{ID: p.AgentSessionID, Cwd: p.Cwd})
	u.lookLocked(ctx)
}

// leave has the wrapper order a move, and returns what to tell the person once that has failed or takes the chat.
func (u *ui) leave(ctx context.Context, p protocol.UIHookParams) (string, error) {
	for began := time.Now(); !u.signs.Typed(p.AgentSessionID, p.Prompt); {
		if time.Since(began) > typedWithin || !wait.For(ctx, hurriedLook) {
			return "", errors.New("the agent's history of prompts does not show that you typed this")
		}
	}
	answer := make(chan string, 1)
	u.mu.Lock()
	u.hearLocked(ctx, p)
	err := u.refusal
	if u.loan != nil && err == nil {
		u.leaving, u.commanded, u.busyAt = answer, true, time.Now()
		u.cut = p.TurnID != "" && p.TurnID == u.turnID // Codex has broken its turn off to take the command
		u.wrapper.Notify(chat.Notification(protocol.NotifyUILeave, protocol.UILeave{SessionID: u.loan.Chat().ID(), To: p.LeaveTo}))
	} else if err == nil {
		err = errors.New("the daemon cannot tell which chat this UI shows")
	}
	u.mu.Unlock()
	if err != nil {
		return "", err
	}
	select {
	case text := <-answer:
		return text, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// answerLeaveLocked reports whether the command to leave was waiting for it.
func (u *ui) answerLeaveLocked(text string) bool {
	waiting := u.leaving
	if u.leaving = nil; waiting != nil {
		waiting <- text
	}
	return waiting != nil
}
