package chat

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	"baton/daemon/internal/agent"
	"baton/daemon/internal/agentstore"
	"baton/daemon/internal/chatlog"
	"baton/daemon/internal/home"
	"baton/daemon/internal/rawjson"
	"baton/daemon/protocol"
)

// A UI is an agent's own terminal UI, as the chat that it drives sees it. No method is called under the chat's mutex.
type UI interface {
	// End has the UI ended between turns, or at once, and returns when its loan is over.
	End(ctx context.Context, why protocol.UIEnd, when Urgency) error
	// Commands names the commands that would end with it.
	Commands() []string
}

// A Loan makes a UI the chat's driver. Until [Loan.Return] the daemon starts no agent
// for the chat, and prompts wait in the queue. It does not outlast the daemon.
type Loan struct {
	chat *Chat
	ui   UI

	// Guarded by the chat's mutex.
	status protocol.SessionStatus
	blank  bool
}

const (
	lentNotice = "The chat is open in the agent's own UI. The prompt waits in the queue until that has quit, or the chat moves."
	// lateNotice is for a prompt that was typed as the UI was being ended.
	lateNotice = "The chat is leaving this terminal. The prompt is in its queue, and runs next."
)

func lentError(name string) error {
	return protocol.RefusedBusy.Errorf("chat %s is open in the agent's own UI: quit that, then try again", name)
}

func (c *Chat) currentLoan() *Loan {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.loan
}

// Lend makes ui the chat's driver, once the present one has let go.
func (c *Chat) Lend(ctx context.Context, ui UI, when Urgency) (*Loan, error) {
	l := &Loan{chat: c, ui: ui, status: protocol.StatusIdle}
	for {
		c.mu.Lock()
		other, err := c.loan, c.mutableLocked()
		if c.claim != nil && when != IfIdle && err == nil { // one that is open already is for the move to end
			err = movingError(c.meta.Name, c.claim.ID, c.claim.To, true)
		} else if other != nil && when == IfIdle && err == nil {
			err = lentError(c.meta.Name)
		}
		if other == nil && err == nil {
			c.loan = l
		}
		c.mu.Unlock()
		if err == nil && other != nil {
			err = other.end(ctx, nil, when)
		}
		if err != nil {
			return nil, err
		} else if other == nil {
			break
		}
	}
	if err := c.turns.await(ctx, when, "", true); err != nil {
		l.Return()
		return nil, err
	}
	c.Runner.stop()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.home.Warn("cannot reopen a chat", c.appendLocked(c.reopeningLocked()...))
	c.noteStatusLocked()
	c.Readers.announceLocked("ui", c.log.State.LastSeq)
	return l, nil
}

func (l *Loan) end(ctx context.Context, move *protocol.Leaving, when Urgency) error {
	return l.ui.End(ctx, protocol.UIEnd{SessionID: l.chat.id, Name: l.chat.About().Name, Move: move}, when)
}

// Chat returns the chat that is lent.
func (l *Loan) Chat() *Chat { return l.chat }

// Claimed reports whether a move wants the chat.
func (l *Loan) Claimed() bool { return l.chat.Standing().Claim != nil }

// Return gives the chat back to the daemon. It may be repeated.
func (l *Loan) Return() {
	c := l.chat
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.loan == l {
		c.loan = nil
		c.Queue.advanceLocked()
		c.Readers.announceLocked("ui", c.log.State.LastSeq)
	}
}

// Opening says how a UI that has not started yet takes the chat up. It refuses while the chat has a rival.
func (l *Loan) Opening(ctx context.Context) (opened protocol.UIOpened, err error) {
	c := l.chat
	w := c.Memory.rivalWatch()
	if err := c.Memory.awaitAlone(ctx, w); err != nil {
		return opened, busy(err)
	}
	c.home.Warn("cannot tell where an agent works", c.Memory.followAgent())
	m := c.About()
	if store, _ := c.harnesses.StoreFor(m.Harness, m.Family); store == nil {
		return opened, protocol.Invalidf("Baton knows no UI of the agent %q: use `baton attach %s`", m.Harness, m.Name)
	} else if hasTurns(ctx, w) {
		opened.Resume = agentstore.ResumeCommand(m.Family, m.AgentSessionID)
		c.home.Warn("cannot refresh an agent's memory", agentstore.Refresh(store, m.Memory()))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if next, ok := c.log.State.Queue.Next(); ok && isContinuation(next) {
		opened.Prompt = continuation
	}
	opened.Summary = c.summaryLocked()
	return opened, nil
}

// hasTurns errs towards yes.
func hasTurns(ctx context.Context, w *agentstore.Watch) bool {
	if w == nil {
		return false
	}
	_, turns, err := w.Since(agentstore.Mark{}, 0)
	if turns {
		turns, err = w.Confirm(ctx, agentstore.Mark{})
	}
	return turns || err != nil
}

// LetGoIfBlank reports whether nobody has said anything in the chat. If so it may be
// deleted in spite of the loan, for as long as no prompt is sent to it.
func (l *Loan) LetGoIfBlank(ctx context.Context) bool {
	c := l.chat
	c.mu.Lock()
	w, used := c.Memory.watchLocked(), c.claim != nil || c.log.State.LastPrompt != ""
	c.mu.Unlock()
	blank := !used && w != nil && (!hasTurns(ctx, w) || w.OnlyCommands())
	c.mu.Lock()
	defer c.mu.Unlock()
	l.blank = blank
	return l.dispensableLocked()
}

func (l *Loan) dispensableLocked() bool { return l.blank && len(l.chat.log.State.Queue) == 0 }

// Begin gives the chat the session that its UI has begun, for lack of one to resume.
func (l *Loan) Begin(agentSessionID string) error {
	c := l.chat
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changeLocked(func(m *meta) { m.AgentSessionID, m.Preamble = agentSessionID, c.log.State.Answered })
}

// SetFolder says where the UI's agent works.
func (l *Loan) SetFolder(folder string) error {
	l.chat.mu.Lock()
	defer l.chat.mu.Unlock()
	if err := l.chat.mutableLocked(); err != nil || !home.IsFolder(folder) {
		return err
	}
	return l.chat.changeLocked(func(m *meta) { m.Cwd = folder })
}

// SetStatus says what the UI is doing.
func (l *Loan) SetStatus(status protocol.SessionStatus) {
	l.chat.mu.Lock()
	defer l.chat.mu.Unlock()
	l.status = status
	l.chat.noteStatusLocked()
}

// SetTitle logs a title as the agent would have announced it.
func (l *Loan) SetTitle(title string) {
	l.chat.mu.Lock()
	defer l.chat.mu.Unlock()
	l.setTitleLocked(title)
}

func (l *Loan) setTitleLocked(title string) {
	const kind = "session_info_update"
	if c := l.chat; title != "" && title != c.log.State.Title && c.mutableLocked() == nil {
		msg := fmt.Appendf(nil, `{"jsonrpc":"2.0","method":%q,"params":{"sessionId":%s,"update":{"sessionUpdate":%q,"title":%s}}}`,
			protocol.NotifyUpdate, rawjson.Must(c.meta.AgentSessionID), kind, rawjson.Must(title))
		c.home.Warn("cannot log a title", c.appendLocked(protocol.Record{Dir: protocol.DirIn, Kind: kind, Msg: msg}))
	}
}

// Admit notes that the UI takes a prompt, and returns what the model must hear with it.
// The prompt stands in for the continuation of a cut turn, which is not to run later.
func (l *Loan) Admit(prompt string) (string, error) {
	c := l.chat
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.mutableLocked(); err != nil || strings.HasPrefix(prompt, "/") {
		return "", err
	}
	if c.log.State.Title == "" {
		l.setTitleLocked(firstLine(prompt))
	}
	blocks, err := briefing(c.meta, c.log.View())
	if err != nil {
		return "", err
	}
	var texts []string
	for _, block := range blocks {
		texts = append(texts, gjson.GetBytes(block, "text").Str)
	}
	for _, p := range slices.Clone(c.log.State.Queue) {
		if !isContinuation(p) {
			continue
		} else if prompt == continuation {
			texts = append(texts, p.Text)
		}
		err = cmp.Or(err, c.Queue.withdrawLocked(p))
	}
	return strings.Join(texts, "\n"), cmp.Or(err, c.changeLocked((*meta).briefed))
}

// Postpone queues a prompt that came too late for the UI, and returns what to tell the person.
func (l *Loan) Postpone(prompt string) (string, error) {
	return lateNotice, l.enqueue(uuid.NewString(), prompt, false)
}

// Continue queues the continuation of the UI's turn, which is about to be cut and has these prompts.
func (l *Loan) Continue(prompts []string) error {
	text, _ := cutTurn{prompts: prompts}.prompt()
	return l.enqueue(continuationPrefix+uuid.NewString(), text, true)
}

func (l *Loan) enqueue(id, text string, first bool) error {
	c := l.chat
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.mutableLocked(); err != nil {
		return err
	}
	return c.Queue.enqueueLocked(protocol.PromptRecord{
		PromptID: id, TurnID: uuid.NewString(), Client: c.meta.Family, Control: "local",
		Text: text, Prompt: []json.RawMessage{agent.TextBlock(text)},
	}, first)
}

// NoteCut has the model told later which commands end with the UI.
func (l *Loan) NoteCut(commands []string) {
	l.chat.mu.Lock()
	defer l.chat.mu.Unlock()
	if c := l.chat; c.mutableLocked() == nil {
		c.home.Warn("cannot note the commands that were cut",
			c.changeLocked(func(m *meta) { m.CutCommands = slices.Concat(m.CutCommands, commands) }))
	}
}

func isContinuation(p chatlog.Prompt) bool { return strings.HasPrefix(p.PromptID, continuationPrefix) }
