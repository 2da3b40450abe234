package terminal

import (
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const menuRows = 6

// A suggestion is a word that could be typed.
type suggestion struct{ word, about string }

// A menu completes the word before the cursor.
type menu struct {
	wanted bool   // the last edit was typing, and not a paste or an earlier prompt
	topic  string // of the newest lookup
	busy   bool   // with one lookup at a time, typing never outruns a slow link
	found  []suggestion

	suggestions []suggestion // those that fit the word
	chosen      int
	moved       bool // the person has chosen with the arrows
	tabbed      bool // Tab came before the suggestions did
}

func (m *menu) close() { *m = menu{busy: m.busy} }

func lastWord(text string) string { return text[strings.LastIndexAny(text, " \n")+1:] }

// suggest keeps the menu in step with the editor.
func (s *screen) suggest() {
	m := &s.menu
	if !m.wanted || s.daemon.Client == nil {
		return
	}
	typed := s.composer.beforeCursor()
	topic, lookup := source{s.daemon, s.options.Fleet, s.chat}.lookup(typed)
	if lookup == nil {
		m.close()
		return
	}
	files := topic[0] == '@'
	if topic != m.topic && (!files || !strings.HasPrefix(m.topic, "@")) {
		m.topic, m.found = "", nil // only the files of the last key are worth showing meanwhile
	}
	if topic != m.topic && !m.busy {
		m.topic, m.busy = topic, true
		s.start(func() action {
			found := lookup(s.ctx)
			return func() {
				if m.busy = false; m.topic == topic {
					m.found, m.chosen, m.moved = found, 0, false
				}
			}
		})
	}
	if m.suggestions = m.found; !files {
		m.suggestions = matching(m.found, lastWord(typed))
	}
	m.chosen = min(m.chosen, max(len(m.suggestions)-1, 0))
	if m.tabbed && !m.busy {
		if m.tabbed = false; len(m.suggestions) > 0 {
			s.complete()
		}
	}
}

// pressInMenu reports whether the key was for the menu.
func (s *screen) pressInMenu(name string) bool {
	m, n := &s.menu, len(s.menu.suggestions)
	m.tabbed = name == "tab" && m.wanted && m.busy
	whole := func(c suggestion) bool { return c.word == s.composer.beforeCursor() }
	switch {
	case m.tabbed:
	case n == 0:
		return false
	case name == "up" || name == "ctrl+p":
		m.chosen, m.moved = (m.chosen+n-1)%n, true
	case name == "down" || name == "ctrl+n":
		m.chosen, m.moved = (m.chosen+1)%n, true
	case name == "esc":
		m.close()
	case name == "tab", name == "enter" && (m.moved || m.topic == "/" && !slices.ContainsFunc(m.suggestions, whole)):
		s.complete()
	default:
		return false
	}
	return true
}

func (s *screen) complete() {
	s.composer.replace(lastWord(s.composer.beforeCursor()), OneLine(s.menu.suggestions[s.menu.chosen].word)+" ")
	s.menu.close()
	s.menu.wanted = true // a command may have a menu for its argument
}

func (m *menu) rows(page *typesetter) (rows []string) {
	first := max(m.chosen-menuRows+1, 0)
	shown := m.suggestions[first:min(first+menuRows, len(m.suggestions))]
	width := 0
	for _, s := range shown {
		width = max(width, ansi.StringWidth(OneLine(s.word)))
	}
	for i, s := range shown {
		mark, style, word := "  ", ansi.Style{}, OneLine(s.word)
		if first+i == m.chosen {
			mark, style = "▸ ", looks[roleNotice].style
		}
		gap := strings.Repeat(" ", width-ansi.StringWidth(word)+2)
		if over := ansi.StringWidth(word) + 3 - page.width; over > 0 { // a path's end says the most
			word = ansi.TruncateLeft(word, over+1, "…")
		}
		row := page.paint(style, mark+word)
		if s.about != "" {
			row += gap + page.paint(faint, OneLine(s.about))
		}
		rows = append(rows, row)
	}
	return rows
}
