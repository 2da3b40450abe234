package ui

import (
	"context"
	"slices"
	"strings"
	"syscall"
	"time"

	"baton/daemon/internal/agent"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/chat"
	"baton/daemon/internal/proc"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

// End implements [chat.UI].
func (u *ui) End(ctx context.Context, why protocol.UIEnd, when chat.Urgency) error {
	var asked time.Time
	for {
		u.mu.Lock()
		u.lookLocked(ctx)
		var err error
		lent := u.loan != nil && u.loan.Chat().ID() == why.SessionID
		if lent && asked.IsZero() {
			if err = u.askToEndLocked(why, when); u.ending {
				asked = time.Now()
			}
		} else if lent && time.Since(asked) > u.set.host.InterruptTimeout {
			u.ending = false
			err = protocol.RefusedBusy.Errorf("the UI that has chat %s open does not end: quit it, then try again", why.Name)
		}
		over := !lent && !u.opening
		u.mu.Unlock()
		if over || err != nil {
			return err
		} else if !wait.For(ctx, hurriedLook) {
			return context.Cause(ctx)
		}
	}
}

// askToEndLocked tells the wrapper to end the UI, if the moment has come.
func (u *ui) askToEndLocked(why protocol.UIEnd, when chat.Urgency) error {
	starting := u.signs == nil || u.signs.Starting()
	leaving := u.answerLeaveLocked("The chat is moving. This terminal follows it.")
	if leaving && u.cut {
		if err := u.loan.Continue(u.prompts); err != nil {
			return err
		}
		u.cut = false
	}
	inTurn := u.inTurnLocked()
	process, _ := proc.Of(u.pid)
	switch {
	case u.ending, starting, leaving:
		return nil
	case u.betweenTurnsLocked(), when == chat.Interrupt:
	case when == chat.InterruptAndContinue:
		if inTurn {
			if err := u.loan.Continue(u.prompts); err != nil {
				return err
			}
		} else if u.sight.Activity == agentstore.Idle {
			return nil // a moment will tell whether another turn begins
		}
	case u.sight.Activity == agentstore.Unknown:
		return protocol.RefusedBusy.Errorf("chat %s is open in a UI that does not show whether it is in a turn: quit that, or pass --interrupt",
			why.Name)
	case inTurn && when == chat.IfIdle:
		return chat.InTurnError(why.Name)
	case inTurn && process.Stopped:
		return protocol.RefusedBusy.Errorf("chat %s is open in a UI that is suspended in a turn: bring that back with `fg`, or pass --interrupt",
			why.Name)
	default:
		return nil
	}
	u.ending, why.Commands, why.Suspended = true, u.commandsLocked(), process.Stopped
	u.loan.NoteCut(why.Commands)
	u.wrapper.Notify(chat.Notification(protocol.NotifyUIEnd, why))
	if why.Suspended { // it cannot end its commands itself, and its wrapper is suspended with it
		for _, pid := range proc.Descendants(u.pid) {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just ended
		}
		_ = syscall.Kill(process.Parent, syscall.SIGCONT) // likewise
	}
	return nil
}

// Commands implements [chat.UI].
func (u *ui) Commands() []string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.commandsLocked()
}

func (u *ui) commandsLocked() []string {
	if u.signs == nil {
		return nil
	}
	return slices.DeleteFunc(agent.CommandsOf(u.pid), func(name string) bool { return strings.HasSuffix(name, " "+protocol.UIHookCommand) })
}
