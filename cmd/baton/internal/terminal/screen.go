package terminal

import (
	"cmp"
	"context"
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
	menu     menu
	images   images
	turns    int64 // that had ended when the bell last rang
	height   int   // 0 until the terminal's size is known
	first    *change
	cmds     []tea.Cmd // what this update has started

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

// start runs work in the background, and then the action that it returns.
func (s *screen) start(work func() action) {
	s.cmds = append(s.cmds, func() tea.Msg { return work() })
}

func (s *screen) after(d time.Duration, do action) {
	s.cmds = append(s.cmds, tea.Tick(d, func(time.Time) tea.Msg { return do }))
}

func (a *attachment) runScreen(ctx context.Context, first change) error {
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	s := &screen{attachment: a, ctx: running, page: &typesetter{color: a.options.Color}, composer: newComposer(), first: &first}
	a.transcript.display = s.page

	program := tea.NewProgram(s, tea.WithInput(a.options.In), tea.WithOutput(a.options.Out), tea.WithoutSignalHandler())
	defer context.AfterFunc(ctx, func() { program.Send(action(s.leave)) })()
	_, err := program.Run()

	s.page.end()
	if draft := s.composer.draft(); strings.TrimSpace(draft) != "" && draft != s.saved {
		s.page.note(roleError, "This text could not be kept as the draft:")
		s.page.rows = append(s.page.rows, Harmless(draft))
	}
	if s.err == nil && s.daemon.Client != nil && !movedAway(s.chat.Summary) {
		s.page.note(roleNotice, fmt.Sprintf("Come back with `baton attach %s`.", s.daemon.Key(s.chat.Name)))
	}
	for _, row := range s.page.rows {
		fmt.Fprintln(a.options.Out, row)
	}
	return cmp.Or(err, ctx.Err(), s.err)
}

func (s *screen) Init() tea.Cmd { return nil }

func (s *screen) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	s.cmds = nil
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		s.resize(msg.Width, msg.Height)
	case tea.KeyPressMsg:
		s.press(msg)
	case tea.PasteMsg:
		s.keys.disarm()
		s.menu.close()
		s.keys.noteTyping(s.composer.area.Length() == 0)
		s.composer.insert(msg.Content)
	case action:
		msg()
	}
	if s.height > 0 {
		s.page.settle()
		s.flow()
		s.composer.hide(s.keys.answers(s.composer.area.Value()) && s.keys.question.field().secret())
		s.suggest()
		s.findImages()
		s.tick()
		s.watchDraft()
	}
	if s.left = s.left || s.leaving && s.jobs == 0 && !s.saving && !s.printing; s.left {
		return s, tea.Quit
	}
	return s, tea.Batch(s.cmds...)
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
		s.page.note(roleNotice, s.options.Greeting)
	}
}

// flow prints finished rows, and reads on once they are all out. So a fast
// agent waits in the daemon's log, and not in this process.
func (s *screen) flow() {
	switch {
	case s.printing || s.leaving:
	case len(s.page.rows) > 0:
		s.printing = true
		// Bubble Tea can print only as many rows at once as fit above the frame, and no empty text.
		rows := s.page.take(max(s.height-s.frameHeight(), 1))
		printed := func() tea.Msg { return action(func() { s.printing = false }) }
		s.cmds = append(s.cmds, tea.Sequence(tea.Println(strings.Join(rows, "\n")+" "), printed))
	default:
		s.showQuestion()
		s.read()
	}
}

func (s *screen) read() {
	if !s.reading {
		s.reading = true
		s.start(func() action {
			c := <-s.changes // closed once the follower has ended
			return func() { s.hear(c) }
		})
	}
}

// ring calls the person, whom the chat now waits for.
func (s *screen) ring() { s.cmds = append(s.cmds, tea.Raw("\a")) }

// tick keeps the running turn's clock going.
func (s *screen) tick() {
	if !s.ticking && s.chat.Turn != nil {
		s.ticking = true
		s.after(clockTick, func() { s.ticking = false })
	}
}

func (s *screen) hear(c change) {
	s.reading = false
	if c.err != nil {
		s.err, s.daemon.Client = c.err, nil
		s.leave()
		return
	}
	wasHere := !movedAway(s.chat.Summary)
	s.apply(c)
	if c.detail != nil {
		s.refused = nil
		s.countTurns(c.daemon.Client != nil)
	}
	for _, e := range c.events {
		if e.Dir == protocol.DirMux && e.Kind == protocol.KindUserMessage {
			s.composer.remember(decode[protocol.PromptRecord](e.Msg).Text)
		}
	}
	// Text that was saved follows the daemon's draft: it leaves with the chat, and comes back with it.
	if c.daemon.Client != nil || wasHere && movedAway(s.chat.Summary) {
		if s.composer.draft() == s.saved && c.draft != s.saved {
			s.composer.setText(c.draft)
			c.draft = s.composer.draft()
		}
		s.saved = c.draft
	}
}

// countTurns rings when a turn has ended and no other follows. It counts, since a short turn is never seen running.
func (s *screen) countTurns(first bool) {
	switch chat := s.chat; {
	case first && chat.Turn != nil:
		s.turns = chat.TurnCount - 1
	case first:
		s.turns = chat.TurnCount
	case chat.TurnCount > s.turns && chat.Turn == nil && (chat.Queued == 0 || chat.QueuePaused) && chat.Move == nil:
		s.turns = chat.TurnCount
		s.ring()
	}
}

// do runs work after the jobs before it, so that prompts and drafts arrive in order.
func (s *screen) do(work job, then func(notice string, err error)) {
	before, done := s.lastJob, make(chan struct{})
	s.lastJob = done
	s.jobs++
	s.start(func() action {
		defer close(done)
		if before != nil {
			<-before
		}
		notice, err := work(s.ctx)
		return func() {
			s.jobs--
			then(notice, err)
		}
	})
}

func (s *screen) canSave() bool {
	draft := s.composer.draft()
	return s.daemon.Client != nil && !s.chat.Moving && !movedAway(s.chat.Summary) && draft != s.saved &&
		(s.refused == nil || draft != *s.refused)
}

func (s *screen) watchDraft() {
	if !s.saving && s.canSave() {
		s.saving = true
		s.after(draftDelay, s.saveDraft)
	}
}

func (s *screen) saveDraft() {
	if s.saving = s.canSave(); s.saving {
		s.putDraft()
	}
}

func (s *screen) putDraft() {
	c, id, text := s.daemon, s.chat.SessionID, s.composer.draft()
	s.do(func(ctx context.Context) (string, error) { return "", c.SetDraft(ctx, id, text) }, func(_ string, err error) {
		s.saving = false
		if err == nil {
			s.saved = text
		} else {
			s.refused = &text
		}
	})
}

// leave ends the program once the last prompt and the draft have reached the daemon.
func (s *screen) leave() {
	s.left, s.leaving = s.leaving, true // the second time, at once
	s.after(leaveTime, func() { s.left = true })
}
