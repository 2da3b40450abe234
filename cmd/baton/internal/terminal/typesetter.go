package terminal

import (
	"regexp"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"baton/cmd/baton/internal/markup"
)

// listItem matches the start of a line that its later rows hang under.
var listItem = regexp.MustCompile(`^ *([-*+] |\d+[.)] |\[.\] )?`)

// A typesetter is the display for a terminal. It breaks text into rows as it
// streams, so that only the last block of a reply is ever redrawn.
type typesetter struct {
	width int
	color bool
	rows  []string // finished, and not yet taken

	last  role   // of the latest piece
	topic role   // of the latest piece that is no detail
	open  bool   // it may go on
	lead  string // what stands before the next row: the role's mark, then spaces
	line  string // the part of the current line that is in no row yet
	hang  int    // the current line's indent on its later rows; -1 on its first
	gap   bool   // an empty row is due if more text comes

	reply markup.Stream
	stale bool     // it has grown since it was last settled
	tail  []string // its unfinished rows, as of then
}

func (t *typesetter) stream(r role, text string) {
	text = strings.ReplaceAll(Harmless(text), "\t", "    ")
	if !t.open || r != t.last {
		text = strings.TrimLeft(text, "\n")
		if text == "" {
			return
		}
		t.begin(r)
	}
	if r == roleReply {
		t.reply.Width, t.stale = t.replyRoom(), true
		t.addReply(t.reply.Write(text))
		return
	}
	for part := range strings.Lines(text) {
		part, ends := strings.CutSuffix(part, "\n")
		t.line += part
		t.breakRows()
		if ends {
			t.endLine()
		}
	}
}

func (t *typesetter) replyRoom() int { return t.width - 1 - len(looks[roleReply].mark) }

func (t *typesetter) addReply(rows []string) {
	t.rows = append(t.rows, t.setReply(rows)...)
	t.gap = t.gap && len(rows) == 0
}

func (t *typesetter) setReply(rows []string) []string {
	for i, row := range rows {
		rows[i] = strings.TrimRight(looks[roleReply].mark+row, " ")
	}
	if t.gap && len(rows) > 0 {
		return append([]string{""}, rows...)
	}
	return rows
}

// settle finishes as much of a reply as it can. Once for many chunks is enough.
func (t *typesetter) settle() {
	if t.stale || t.tail != nil && t.reply.Width != t.replyRoom() {
		t.reply.Width, t.stale = t.replyRoom(), false
		t.addReply(t.reply.Settle())
		t.tail = t.setReply(t.reply.Open())
	}
}

func (t *typesetter) note(r role, text string) {
	if text == "" || r == roleQueued { // the queue has a place of its own
		return
	}
	t.end()
	t.stream(r, text)
	t.end()
}

func (t *typesetter) begin(r role) {
	t.end()
	isTool := func(r role) bool { return r == roleToolDone || r == roleToolFailed || r.isDetail() }
	t.gap = t.last != roleNone && !r.isDetail() && (!isTool(r) || !isTool(t.last))
	if !r.isDetail() {
		t.topic = r
	}
	t.last, t.open, t.lead, t.hang = r, true, looks[r].mark, -1
	t.reply = markup.Stream{Color: t.color}
}

func (t *typesetter) end() {
	if t.open {
		t.addReply(t.reply.End())
		t.endLine()
		t.open, t.gap, t.stale, t.tail = false, false, false, nil
	}
}

func (t *typesetter) endLine() {
	if strings.TrimSpace(t.line) != "" {
		t.finishRow(t.line)
	} else if t.hang < 0 {
		t.gap = true
	}
	t.line, t.hang = "", -1
}

func (t *typesetter) breakRows() {
	for {
		// The last column stays free: terminals differ in what they do after it.
		room := max(t.width-1-ansi.StringWidth(t.lead)-max(t.hang, 0), 2)
		row, rest := markup.BreakRow(t.line, room)
		if rest == "" {
			return
		}
		t.finishRow(row)
		if t.hang < 0 {
			t.hang = min(len(listItem.FindString(row)), room/2)
		}
		t.line = strings.TrimPrefix(rest, " ")
	}
}

func (t *typesetter) finishRow(text string) {
	t.rows = append(t.rows, t.set(text)...)
	t.lead, t.gap = looks[t.last].indent(), false
}

// set draws text as the next row, after the empty one that may be due.
func (t *typesetter) set(text string) (rows []string) {
	if t.gap {
		rows = append(rows, "")
	}
	return append(rows, t.paint(looks[t.last].style, t.lead+strings.Repeat(" ", max(t.hang, 0))+text))
}

// unfinished draws the rows that are still being written.
func (t *typesetter) unfinished() []string {
	if t.line == "" {
		return t.tail
	}
	return t.set(t.line)
}

// take removes up to n finished rows.
func (t *typesetter) take(n int) []string {
	n = min(n, len(t.rows))
	rows := t.rows[:n]
	t.rows = t.rows[n:]
	return rows
}

func (t *typesetter) paint(style ansi.Style, text string) string {
	if !t.color || len(style) == 0 {
		return text
	}
	return style.Styled(text)
}
