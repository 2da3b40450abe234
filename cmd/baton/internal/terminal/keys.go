package terminal

import (
	"time"

	tea "charm.land/bubbletea/v2"
)

const keyHelp = `Enter          send, or queue
Ctrl-S         send into the running turn
Ctrl-J         new line
Tab            complete a /command or @file
Up, Down       earlier prompts
Esc            stop the running turn
Ctrl-O         go on in the agent's own UI
Ctrl-C         leave, keeping your text`

// answerDelay is how long a digit must stay the last key to count as an answer,
// and not as the start of some text.
const answerDelay = 600 * time.Millisecond

// An armedDigit is a digit that answers a question unless more is typed.
type armedDigit struct {
	digit string
	at    time.Time
}

// answerKeys tells an answer from typing. A digit answers only if the question
// has been on the screen for a while, the editor is empty or Tab came just
// before, and Enter or nothing follows.
type answerKeys struct {
	question question
	read     bool // it has stood for readingTime
	tabbed   bool
	typing   bool // the editor's text was begun after that, so it is for a form
	armed    armedDigit
}

// showQuestion notes that everything about the open question has been printed.
func (s *screen) showQuestion() {
	if q := s.transcript.question(); q.id == s.keys.question.id {
		s.keys.question = q // a form may have gone on to its next field
	} else if s.keys = (answerKeys{question: q}); q.id != "" {
		s.ring()
		s.after(readingTime, func() { s.keys.read = s.keys.read || s.keys.question.id == q.id })
	}
}

func (k *answerKeys) noteTyping(empty bool) { k.typing = k.typing || empty && k.read }

// answers reports whether Enter gives text to a form, and not to the queue.
func (k *answerKeys) answers(text string) bool {
	return k.question.form && (k.typing || text == "" && k.read)
}

func (k *answerKeys) disarm() { k.tabbed, k.armed = false, armedDigit{} }

func (s *screen) press(key tea.KeyPressMsg) {
	name, before := key.String(), s.keys
	s.keys.disarm()
	empty := s.composer.area.Length() == 0
	switch {
	case s.pressInMenu(name):
	case name == "ctrl+c", name == "ctrl+d" && empty:
		s.leave()
	case name == "ctrl+o":
		s.open(false)
	case name == "ctrl+z":
		s.cmds = append(s.cmds, tea.Suspend)
	case name == "ctrl+l":
		s.cmds = append(s.cmds, tea.ClearScreen)
	case name == "esc" && (s.chat.Turn != nil || s.chat.Setup != ""):
		s.do(s.command("/stop"), s.report)
	case name == "enter" && before.armed.digit != "":
		s.answer(before.armed.digit)
	case name == "enter":
		s.submit(false)
	case name == "ctrl+s":
		s.submit(true)
	case name == "tab" && before.question.id != "":
		s.keys.tabbed = true
	default:
		s.composer.press(key)
		if key.Text == "" && name != "backspace" {
			s.menu.close()
		} else {
			s.menu.wanted, s.menu.moved, s.menu.chosen = true, false, 0
			s.keys.noteTyping(empty)
		}
		if before.question.picks(name) && (empty || before.tabbed) && before.read {
			s.arm(armedDigit{name, time.Now()})
		}
	}
}

func (s *screen) arm(armed armedDigit) {
	s.keys.armed = armed
	s.after(answerDelay, func() {
		if s.keys.armed == armed {
			s.answer(armed.digit)
		}
	})
}

// answer takes the armed digit out of the editor, and answers with it unless that was done elsewhere.
func (s *screen) answer(digit string) {
	s.keys.disarm()
	s.composer.press(tea.KeyPressMsg{Code: tea.KeyBackspace})
	if s.keys.question.step() == s.transcript.question().step() {
		s.do(s.command("/answer "+digit), s.report)
	}
}
