package terminal

import (
	"time"

	tea "charm.land/bubbletea/v2"
)

const keyHelp = `Enter          send, or queue
Ctrl-J         new line
Up, Down       earlier prompts
Esc            stop the running turn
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

// show notes that everything about q has been printed.
func (k *answerKeys) show(q question) tea.Cmd {
	if q.id == k.question.id {
		return nil
	}
	*k = answerKeys{question: q}
	return after(readingTime, func() { k.read = k.read || k.question.id == q.id })
}

func (k *answerKeys) disarm() { k.tabbed, k.armed = false, armedDigit{} }

func (s *screen) press(key tea.KeyPressMsg) tea.Cmd {
	name, before := key.String(), s.keys
	if name == "enter" && before.armed.digit != "" {
		return s.answer()
	}
	s.keys.disarm()
	empty := s.composer.area.Length() == 0
	switch {
	case name == "ctrl+c", name == "ctrl+d" && empty:
		return s.leave()
	case name == "ctrl+z":
		return tea.Suspend
	case name == "ctrl+l":
		return tea.ClearScreen
	case name == "esc" && s.chat.Turn != nil:
		return s.do(s.command("/stop"), s.report)
	case name == "enter":
		return s.submit()
	case name == "tab" && before.question.id != "":
		s.keys.tabbed = true
		return nil
	}
	s.composer.press(key)
	if _, picks := before.question.pick(name); picks && (empty || before.tabbed) && before.read {
		armed := armedDigit{name, time.Now()}
		s.keys.armed = armed
		return tea.Tick(answerDelay, func(time.Time) tea.Msg { return armed })
	}
	return nil
}

// answer takes the armed digit out of the editor, and answers with it.
func (s *screen) answer() tea.Cmd {
	digit := s.keys.armed.digit
	s.keys.disarm()
	s.composer.press(tea.KeyPressMsg{Code: tea.KeyBackspace})
	if s.keys.question.id != s.transcript.question().id {
		return nil // answered elsewhere
	}
	return s.do(s.command("/answer "+digit), s.report)
}
