package markup

import (
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// maxRowBytes ends a row of characters that take no room.
const maxRowBytes = 4 << 10

// A span is text in one style.
type span struct {
	text  string
	style ansi.Style
}

// A line is styled text, not yet broken into rows.
type line []span

func (l line) String() string {
	var text strings.Builder
	for _, s := range l {
		text.WriteString(s.text)
	}
	return text.String()
}

// take draws the first n bytes, and returns the rest. It uses l up.
func (l line) take(n int, color bool) (drawn string, rest line) {
	var out strings.Builder
	for n > 0 {
		s := &l[0]
		text := s.text[:min(n, len(s.text))]
		n, s.text = n-len(text), s.text[len(text):]
		if color && len(s.style) > 0 && text != "" {
			text = s.style.Styled(text)
		}
		out.WriteString(text)
		if s.text == "" {
			l = l[1:]
		}
	}
	return out.String(), l
}

// wrap draws l in rows of at most room columns. It uses l up.
func (l line) wrap(room int, color bool) (rows []string) {
	for text := l.String(); ; {
		head, rest := BreakRow(text, room)
		var row string
		if row, l = l.take(len(head), color); rest == "" {
			return append(rows, row)
		}
		rows, text = append(rows, row), strings.TrimPrefix(rest, " ")
		_, l = l.take(len(rest)-len(text), false)
	}
}

// Wrap breaks one line of plain text into rows of at most room columns.
func Wrap(text string, room int) []string { return line{{text: text}}.wrap(room, false) }

// BreakRow splits off as many words as fit in room columns, or part of one word that does not.
func BreakRow(text string, room int) (row, rest string) {
	width, space := 0, 0
	indent := len(text) - len(strings.TrimLeft(text, " "))
	for i := 0; i < len(text); {
		cluster, w := ansi.FirstGraphemeCluster(text[i:], ansi.GraphemeWidth)
		if cluster == " " && i > indent {
			space = i
		}
		width += w
		if i > 0 && (width > room || i > maxRowBytes) {
			if space > 0 {
				i = space
			}
			return text[:i], text[i:]
		}
		i += len(cluster)
	}
	return text, ""
}
