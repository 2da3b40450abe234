package ui

import (
	"context"
	"strings"
	"sync"
	"time"
	"unicode"

	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/chat"
	"baton/daemon/internal/proc"
	"baton/daemon/protocol"
	"baton/daemon/wait"
)

const (
	lookEvery = 200 * time.Millisecond
	// hurriedLook is the pace while someone waits for the UI's end.
	hurriedLook = 20 * time.Millisecond
	// settleTime is how long a UI must have been idle to be between turns, and not between two prompts that it had queued.
	settleTime = 250 * time.Millisecond
	// orphanTime is how long a UI may outlive its wrapper before it counts as any other program that has the chat open.
	orphanTime = 10 * time.Second
)

// A ui is one life of an agent's UI.
type ui struct {
	set       *Set
	wrapper   chat.Client
	connected context.Context // ends with the wrapper's connection

	mu      sync.Mutex
	signs   *agentstore.UI // nil until it has started
	harness string
	pid     int
	opening bool // it waits for a chat, and has not started
	over    bool

	sight   agentstore.Sight
	looked  bool // the sight is the UI's own
	loan    *chat.Loan
	made    bool      // the lent chat was made for this UI
	refusal error     // why it has no loan of the chat that it shows
	busyAt  time.Time // when it was last seen in a turn, or given a prompt
	turnID  string    // of the newest prompt, in Codex
	prompts []string  // since it was last between turns

	leaving   chan string // takes the answer to the command to leave
	commanded bool        // it is busy only with that command
	cut       bool        // that command, or the wrapper's death, has cut a turn
	ending    bool        // the wrapper has been told to end it
}

// follow looks at the UI until its process has ended.
func (u *ui) follow(ctx context.Context) {
	for orphaned := time.Duration(0); orphaned < orphanTime && wait.For(ctx, lookEvery) && u.look(ctx); {
		if u.connected.Err() != nil {
			orphaned += lookEvery
		}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	u.finishLocked(ctx)
}

// look reports whether the UI runs, or is still to start.
func (u *ui) look(ctx context.Context) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.lookLocked(ctx)
	return !u.over
}

func (u *ui) lookLocked(ctx context.Context) {
	// Until it is reaped, a process that shows as dead may have threads that still hold its locks.
	switch _, exists := proc.Of(u.pid); {
	case u.over, u.signs == nil && u.connected.Err() == nil:
		return
	case !exists:
		u.finishLocked(ctx)
		return
	}
	if u.connected.Err() != nil && u.inTurnLocked() { // a UI that is dying may show as idle
		u.cut = true
	}
	before := u.sight
	u.sight = u.signs.Look(ctx)
	if u.sight.ID != before.ID {
		u.switchLocked(ctx, before.ID == "")
	} else if u.loan != nil && u.looked && u.sight.Title != before.Title { // not the title that it was opened with
		u.retitleLocked()
	}
	u.looked = u.sight.Activity != agentstore.Unknown
	if folder := u.sight.WorksIn; u.loan != nil && folder != "" && folder != before.WorksIn {
		u.set.host.Home.Warn("cannot note where a UI works", u.loan.SetFolder(folder))
	}
	status := protocol.StatusRunning
	switch u.sight.Activity {
	case agentstore.Waiting:
		status = protocol.StatusWaiting
	case agentstore.Idle, agentstore.Unknown:
		status = protocol.StatusIdle
	case agentstore.Working:
	}
	if status != protocol.StatusIdle {
		u.busyAt = time.Now()
	} else if u.betweenTurnsLocked() {
		u.prompts, u.commanded = nil, false
	}
	if u.loan != nil {
		u.loan.SetStatus(status)
	}
}

func (u *ui) inTurnLocked() bool {
	return (u.sight.Activity == agentstore.Working || u.sight.Activity == agentstore.Waiting) && !u.commanded
}

func (u *ui) betweenTurnsLocked() bool {
	return u.sight.Activity == agentstore.Idle && time.Since(u.busyAt) > settleTime
}

// switchLocked borrows the chat that the UI has turned to. A refusal stands for as long as
// the UI shows that chat, since it would not see the turns that are taken elsewhere.
func (u *ui) switchLocked(ctx context.Context, first bool) {
	if first && u.loan != nil {
		u.refusal = u.loan.Begin(u.sight.ID)
		return
	}
	u.returnLocked(ctx)
	var c *chat.Chat
	name := u.sight.Cwd
	if u.sight.Named {
		name = asName(u.sight.Title)
	}
	if c, u.made, u.refusal = u.set.chats.ForUI(ctx, u.harness, u.sight.Chat, name); u.refusal == nil {
		u.loan, u.refusal = c.Lend(ctx, u, chat.IfIdle)
	}
	if u.refusal == nil {
		u.loan.SetTitle(u.sight.Title)
	}
}

func (u *ui) retitleLocked() {
	u.loan.SetTitle(u.sight.Title)
	if u.sight.Named {
		u.set.host.Home.Warn("cannot give a chat the name that it has in its UI", u.set.chats.RenameLike(u.loan.Chat(), asName(u.sight.Title)))
	}
}

// asName keeps the words of a title.
func asName(title string) string {
	return strings.Join(strings.FieldsFunc(title, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '.' }), "-")
}

// returnLocked ends the loan. A chat that was only the UI's blank page goes with it.
func (u *ui) returnLocked(ctx context.Context) {
	if u.loan == nil {
		return
	}
	if u.made && !u.ending && u.loan.LetGoIfBlank(ctx) {
		u.set.host.Home.Warn("cannot drop an empty chat", u.set.chats.Drop(u.loan.Chat()))
	}
	u.loan.Return()
	u.loan, u.prompts = nil, nil
}

func (u *ui) finishLocked(ctx context.Context) {
	if u.loan != nil && u.loan.Claimed() && !u.ending && (u.cut || u.inTurnLocked()) && ctx.Err() == nil { // the move expects the turn to be done
		u.set.host.Home.Warn("cannot queue the continuation of a UI's turn", u.loan.Continue(u.prompts))
	}
	u.over = true
	u.answerLeaveLocked("The chat stays here, because the UI has lost its wrapper or its daemon.")
	u.returnLocked(ctx)
}

func (u *ui) isProgram(pid int) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.signs != nil && !u.over && u.signs.IsProgram(pid)
}
