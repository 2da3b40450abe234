package terminal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"baton/daemon/protocol"
)

const (
	// draftDelay is how soon a key reaches the daemon's draft, and so a move.
	draftDelay = 100 * time.Millisecond
	// leaveTime bounds the wait for a daemon that does not answer the last calls.
	leaveTime = 5 * time.Second
	clockTick = time.Second
)

// A screen is the Bubble Tea model of an attachment. Finished rows go to the
// terminal's own scrollback, and only the frame under them is redrawn.
type screen struct {
	*attachment
	ctx      context.Context // ends after the program
	page     *typesetter
	composer *composer
	keys     answerKeys
	height   int // 0 until the terminal's size is known
	first    *change

	reading, printing, ticking bool // a command of this sort is under way

	lastJob chan struct{} // closed when the newest job has ended
	jobs    int

	saved   string  // the draft, as far as the daemon is known to have it
	refused *string // a draft that it would not take as the chat is now
	saving  bool
	// unsure is a prompt that the daemon may have taken. Sent again under the same id, it runs once.
	unsure struct{ text, id string }

	leaving, left bool
	err           error
}

// An action is a message that changes the screen.
type action func()

func after(d time.Duration, do action) tea.Cmd {
	return tea.Tick(d, func(time.Time) tea.Msg { return do })
}

func (a *attachment) runScreen(ctx context.Context, first change) error {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	s := &screen{attachment: a, ctx: running, page: &typesetter{color: a.options.Color}, composer: newComposer(), first: &first}
	a.transcript.display = s.page

	program := tea.NewProgram(s, tea.WithInput(a.options.In), tea.WithOutput(a.options.Out), tea.WithoutSignalHandler())
	defer context.AfterFunc(ctx, func() { program.Send(leaveMsg{}) })()
	_, err := program.Run()

	s.page.end()
	if draft := s.composer.draft(); strings.TrimSpace(draft) != "" && draft != s.saved {
		s.page.note(roleError, "This text could not be kept as the draft:")
		s.page.rows = append(s.page.rows, Harmless(draft))
	}
	if s.err == nil && s.client != nil && !movedAway(s.chat.Summary) {
		s.page.note(roleNotice, fmt.Sprintf("Come back with `baton attach %s`.", s.key(s.chat.Name)))
	}
	for _, row := range s.page.rows {
		fmt.Fprintln(a.options.Out, row)
	}
	return errors.Join(err, s.err, ctx.Err())
}

type leaveMsg struct{}

func (s *screen) Init() tea.Cmd { return nil }

func (s *screen) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		s.resize(msg.Width, msg.Height)
	case tea.KeyPressMsg:
		cmd = s.press(msg)
	case tea.PasteMsg:
		s.keys.disarm()
		s.composer.insert(msg.Content)
	case change:
		s.reading = false
		cmd = s.hear(msg)
	case armedDigit:
		if msg == s.keys.armed {
			cmd = s.answer()
		}
	case draftDue:
		cmd = s.saveDraft()
	case leaveMsg:
		cmd = s.leave()
	case action:
		msg()
	}
	if s.height == 0 {
		return s, cmd
	}
	return s, tea.Batch(cmd, s.flow(), s.tick(), s.watchDraft(), s.quitWhenDone())
}

func (s *screen) resize(width, height int) {
	if width == 0 || height == 0 { // as a terminal says that does not know its size
		width, height = 80, 24
	}
	s.page.width, s.height = width, height
	s.composer.resize(width, max(s.frameHeight()/2, 1))
	if s.first != nil {
		s.hear(*s.first)
		s.first = nil
	}
}

// flow prints finished rows, and reads on once they are all out. So a fast
// agent waits in the daemon's log, and not in this process.
func (s *screen) flow() tea.Cmd {
	switch {
	case s.printing || s.leaving:
	case len(s.page.rows) > 0:
		s.printing = true
		// Bubble Tea can print only as many rows at once as fit above the frame, and no empty text.
		rows := s.page.take(max(s.height-s.frameHeight(), 1))
		return tea.Sequence(tea.Println(strings.Join(rows, "\n")+" "), func() tea.Msg { return action(func() { s.printing = false }) })
	case !s.reading:
		s.reading = true
		return tea.Batch(s.keys.show(s.transcript.question()), func() tea.Msg {
			select {
			case c := <-s.changes:
				return c
			case <-s.ctx.Done():
				return nil
			}
		})
	}
	return nil
}

// tick keeps the running turn's clock going.
func (s *screen) tick() tea.Cmd {
	if s.ticking || s.chat.Turn == nil {
		return nil
	}
	s.ticking = true
	return after(clockTick, func() { s.ticking = false })
}

func (s *screen) hear(c change) tea.Cmd {
	if c.err != nil {
		s.err, s.client = c.err, nil
		return s.leave()
	}
	wasHere := !movedAway(s.chat.Summary)
	s.apply(c)
	if c.detail != nil {
		s.refused = nil
	}
	for _, e := range c.events {
		if e.Dir == protocol.DirMux && e.Kind == protocol.KindUserMessage {
			s.composer.remember(decode[protocol.PromptRecord](e.Msg).Text)
		}
	}
	// Text that was saved follows the daemon's draft: it leaves with the chat, and comes back with it.
	if c.client != nil || wasHere && movedAway(s.chat.Summary) {
		if s.composer.draft() == s.saved && c.draft != s.saved {
			s.composer.setText(c.draft)
			c.draft = s.composer.draft()
		}
		s.saved = c.draft
	}
	return nil
}

// do runs work after the jobs before it, so that prompts and drafts arrive in order.
func (s *screen) do(work job, then func(notice string, err error)) tea.Cmd {
	before, done := s.lastJob, make(chan struct{})
	s.lastJob = done
	s.jobs++
	return func() tea.Msg {
		defer close(done)
		if before != nil {
			<-before
		}
		notice, err := work(s.ctx)
		return action(func() {
			s.jobs--
			then(notice, err)
		})
	}
}

func (s *screen) submit() tea.Cmd {
	text := s.composer.text()
	switch work := s.command(text); {
	case strings.TrimSpace(text) == "":
		return nil
	case strings.TrimSpace(text) == "/quit":
		s.composer.submit()
		return s.leave()
	case strings.TrimSpace(text) == "/help":
		s.composer.submit()
		s.page.note(rolePlan, keyHelp+"\n\n"+commandHelp)
		return nil
	case work != nil:
		s.composer.submit()
		return s.do(work, s.report)
	case s.client == nil:
		s.report("", errDaemonAway)
		return nil
	case len(text) > MaxPrompt:
		s.report("", fmt.Errorf("a prompt may hold %d MiB: save the text in the chat's folder, and name the file", MaxPrompt>>20))
		return nil
	}
	return s.send(s.composer.submit())
}

func (s *screen) send(text string) tea.Cmd {
	c, params := s.client, protocol.PromptParams{SessionID: s.chat.SessionID, Text: text}
	id := rand.Text()
	if text == s.unsure.text {
		id, s.unsure.text = s.unsure.id, ""
	}
	params.Meta.Acpmux.PromptID = id
	return s.do(func(ctx context.Context) (string, error) {
		_, err := c.SendPrompt(ctx, params)
		return "", err
	}, func(_ string, err error) {
		if err == nil {
			s.composer.remember(text)
			return
		}
		if errors.Is(err, protocol.ErrClosed) {
			s.unsure.text, s.unsure.id = text, id
		}
		s.report("", fmt.Errorf("not sent: %s", errorText(err)))
		s.composer.setText(strings.TrimSuffix(text+"\n"+s.composer.text(), "\n"))
	})
}

type draftDue struct{}

func (s *screen) canSave() bool {
	draft := s.composer.draft()
	return s.client != nil && !s.chat.Moving && !movedAway(s.chat.Summary) && draft != s.saved &&
		(s.refused == nil || draft != *s.refused)
}

func (s *screen) watchDraft() tea.Cmd {
	if s.saving || !s.canSave() {
		return nil
	}
	s.saving = true
	return tea.Tick(draftDelay, func(time.Time) tea.Msg { return draftDue{} })
}

func (s *screen) saveDraft() tea.Cmd {
	s.saving = s.canSave()
	if !s.saving {
		return nil
	}
	c, id, text := s.client, s.chat.SessionID, s.composer.draft()
	return s.do(func(ctx context.Context) (string, error) { return "", c.SetDraft(ctx, id, text) }, func(_ string, err error) {
		s.saving = false
		if err == nil {
			s.saved = text
		} else {
			s.refused = &text
		}
	})
}

// leave ends the program once the last prompt and the draft have reached the daemon.
func (s *screen) leave() tea.Cmd {
	s.left, s.leaving = s.leaving, true // the second time, at once
	return after(leaveTime, func() { s.left = true })
}

func (s *screen) quitWhenDone() tea.Cmd {
	s.left = s.left || s.leaving && s.jobs == 0 && !s.saving && !s.printing
	if s.left {
		return tea.Quit
	}
	return nil
}
