package terminal

import (
	"time"

	tea "charm.land/bubbletea/v2"
)

const keyHelp = `Enter          send, or queue
Ctrl-J         new line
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
	armed    armedDigit
}

// showQuestion notes that everything about the open question has been printed.
func (s *screen) showQuestion() {
	if q := s.transcript.question(); q.id != s.keys.question.id {
		s.keys = answerKeys{question: q}
		s.after(readingTime, func() { s.keys.read = s.keys.read || s.keys.question.id == q.id })
	}
}

func (k *answerKeys) disarm() { k.tabbed, k.armed = false, armedDigit{} }

func (s *screen) press(key tea.KeyPressMsg) {
	name, before := key.String(), s.keys
	s.keys.disarm()
	empty := s.composer.area.Length() == 0
	switch {
	case name == "ctrl+c", name == "ctrl+d" && empty:
		s.leave()
	case name == "ctrl+o":
		s.open(false)
	case name == "ctrl+z":
		s.cmds = append(s.cmds, tea.Suspend)
	case name == "ctrl+l":
		s.cmds = append(s.cmds, tea.ClearScreen)
	case name == "esc" && s.chat.Turn != nil:
		s.do(s.command("/stop"), s.report)
	case name == "enter" && before.armed.digit != "":
		s.answer(before.armed.digit)
	case name == "enter":
		s.submit()
	case name == "tab" && before.question.id != "":
		s.keys.tabbed = true
	default:
		s.composer.press(key)
		if _, picks := before.question.pick(name); picks && (empty || before.tabbed) && before.read {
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
	if s.keys.question.id == s.transcript.question().id {
		s.do(s.command("/answer "+digit), s.report)
	}
}
