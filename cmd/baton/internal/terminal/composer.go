package terminal

import (
	"fmt"
	"strings"

	"charm.land/bubbles/v2/textarea"
	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
)

// Text past these sizes stands in the editor as a label.
const (
	foldLines = 40
	foldBytes = 4 << 10
)

// tabSign stands for a tab in the editor, which would turn it into spaces.
const tabSign = "␉"

// markWidth is the columns before the text.
const markWidth = 2

// A composer is the editor for the next prompt, with the earlier prompts above it.
type composer struct {
	area   textarea.Model
	folded []string // pairs of a label and the text that it stands for

	history  []string
	recalled int    // how far back in history the editor is; 0 is the present
	present  string // the text that recalling put aside

	secret bool // the text answers a secret field, or was begun to
}

func newComposer() *composer {
	area := textarea.New()
	area.ShowLineNumbers = false
	area.DynamicHeight, area.MaxWidth = true, 0
	area.MaxContentHeight = 10_000 // without it, MaxHeight also limits the text
	area.SetPromptFunc(markWidth, func(p textarea.PromptInfo) string {
		if p.LineNumber == 0 {
			return looks[rolePrompt].mark
		}
		return ""
	})
	area.SetStyles(textarea.Styles{Cursor: textarea.CursorStyle{Blink: true}}) // the terminal's own cursor and colors
	area.SetVirtualCursor(false)
	area.KeyMap.InsertNewline.SetKeys("alt+enter", "shift+enter", "ctrl+j")
	area.KeyMap.Paste.SetEnabled(false) // the terminal pastes
	area.Focus()
	return &composer{area: area}
}

func (c *composer) resize(width, maxHeight int) {
	c.area.MaxHeight = maxHeight
	c.area.SetWidth(width - 1)
}

// rows draws the editor.
func (c *composer) rows() []string {
	rows := strings.Split(c.area.View(), "\n")
	if c.secret {
		for i, row := range rows {
			rows[i] = ansi.Truncate(row, markWidth, "") + strings.Repeat("•", max(ansi.StringWidth(strings.TrimRight(ansi.Strip(row), " "))-markWidth, 0))
		}
	}
	return rows
}

// hide makes the text secret if it is to be. It stays so until it is gone, even if its question is not.
func (c *composer) hide(secret bool) { c.secret = secret || c.secret && c.area.Length() > 0 }

func (c *composer) text() string {
	return strings.NewReplacer(append([]string{tabSign, "\t"}, c.folded...)...).Replace(c.area.Value())
}

func (c *composer) setText(text string) {
	c.area.Reset()
	c.folded = nil
	c.insert(text)
}

func (c *composer) insert(text string) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	shown := strings.ReplaceAll(text, "\t", tabSign)
	if lines := strings.Count(text, "\n") + 1; lines > foldLines || len(text) > foldBytes {
		shown = fmt.Sprintf("[text %d: %d lines, %d bytes]", len(c.folded)/2+1, lines, len(text))
		c.folded = append(c.folded, shown, text)
	}
	c.area, _ = c.area.Update(tea.PasteMsg{Content: shown})
}

// beforeCursor is the text as it is shown, up to the cursor.
func (c *composer) beforeCursor() string {
	lines := strings.Split(c.area.Value(), "\n")[:c.area.Line()+1]
	last := []rune(lines[len(lines)-1])
	lines[len(lines)-1] = string(last[:min(c.area.Column(), len(last))])
	return strings.Join(lines, "\n")
}

// replace changes the word that ends at the cursor.
func (c *composer) replace(word, with string) {
	for keep := len(c.beforeCursor()) - len(word); len(c.beforeCursor()) > keep; {
		c.press(tea.KeyPressMsg{Code: tea.KeyBackspace})
	}
	c.insert(with)
}

func (c *composer) press(key tea.KeyPressMsg) {
	row := c.area.LineInfo()
	switch name := key.String(); {
	case (name == "up" || name == "ctrl+p") && c.area.Line() == 0 && row.RowOffset == 0:
		c.recall(+1)
	case (name == "down" || name == "ctrl+n") && c.area.Line() == c.area.LineCount()-1 && row.RowOffset >= row.Height-1:
		c.recall(-1)
	case name == "tab":
		c.insert("\t")
	default:
		c.area, _ = c.area.Update(key) // its commands only blink a cursor that is not in use
	}
}

func (c *composer) recall(step int) {
	to := c.recalled + step
	if to < 0 || to > len(c.history) {
		return
	}
	if c.recalled == 0 {
		c.present = c.text()
	}
	c.recalled = to
	if to == 0 {
		c.setText(c.present)
	} else {
		c.setText(c.history[len(c.history)-to])
	}
}

// draft is the person's unsent text, which browsing old prompts does not replace.
func (c *composer) draft() string {
	if c.secret && c.recalled == 0 {
		return ""
	} else if text := c.text(); c.recalled == 0 || text != c.history[len(c.history)-c.recalled] {
		return text
	}
	return c.present
}

// submit empties the editor, or gives it back the text that recalling put aside.
func (c *composer) submit() string {
	text := c.text()
	c.setText("")
	if c.recalled > 0 {
		c.recalled = 0
		c.setText(c.present)
	}
	return text
}

func (c *composer) remember(prompt string) {
	if n := len(c.history); n > 0 && c.history[n-1] == prompt {
		return
	}
	c.history = append(c.history, prompt)
	if c.recalled > 0 {
		c.recalled++
	}
}
