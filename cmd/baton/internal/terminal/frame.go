package terminal

import (
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"

	"baton/client"
	"baton/cmd/baton/internal/markup"
)

// listRows is how many running tools, queued prompts or offers the frame names.
const listRows = 3

// frameHeight is the most rows that the frame takes.
func (s *screen) frameHeight() int { return max(s.height*2/3, 2) }

// View draws the frame: what is still under way, the editor, and a status row.
func (s *screen) View() tea.View {
	if s.height == 0 || s.left {
		return tea.NewView("")
	}
	var above []string
	if len(s.page.rows) == 0 {
		above = s.page.unfinished()
	}
	if s.keys.question.id != "" {
		above = slices.Concat(above, s.questionRows(), []string{""})
	} else {
		above = slices.Concat(above, s.toolRows(), []string{""}, s.offerRows(), s.queueRows())
	}
	above = append(above, s.list(looks[roleNotice].style, prefixed("+ image: ", slices.Clone(s.images.paths)))...)
	editor := s.composer.rows()
	menu := s.menu.rows(s.page)
	editor = append(editor, menu[:min(len(menu), max(s.frameHeight()-len(editor)-1, 0))]...)
	above = above[min(len(above), max(0, len(above)+len(editor)+1-s.frameHeight())):]

	rows := slices.Concat(above, editor, []string{s.statusRow()})
	for i, row := range rows {
		rows[i] = ansi.Truncate(strings.TrimRight(row, " "), s.page.width-1, "…")
	}
	view := tea.NewView(strings.Join(rows, "\n"))
	view.WindowTitle = s.title()
	view.Cursor = s.composer.area.Cursor()
	if view.Cursor != nil {
		view.Cursor.Y += len(above)
	}
	return view
}

// title tells from another window whether the chat needs the person.
func (s *screen) title() string {
	title := OneLine(s.daemon.Key(s.chat.Name)) + " · " + State(s.chat.Summary)
	if s.keys.question.id != "" {
		return looks[roleQuestion].mark + title
	}
	return title
}

func (s *screen) list(style ansi.Style, rows []string) []string {
	rows = abridge(rows, listRows)
	for i, row := range rows {
		rows[i] = s.page.paint(style, OneLine(row))
	}
	return rows
}

func (s *screen) toolRows() (rows []string) {
	for _, call := range s.transcript.tools {
		rows = append(rows, "⋯ "+call.title)
	}
	return s.list(ansi.Style{}.ForegroundColor(ansi.Yellow), rows)
}

func (s *screen) offerRows() (rows []string) {
	for _, o := range s.chat.Offers {
		id := ""
		if len(s.chat.Offers) > 1 {
			id = " " + client.ShortID(o.OfferID)
		}
		rows = append(rows, fmt.Sprintf("%s/accept%s or /dismiss: %s", looks[roleOffer].mark, id, o.Title))
	}
	return s.list(looks[roleOffer].style, rows)
}

func (s *screen) queueRows() (rows []string) {
	for i, entry := range s.chat.Queue {
		rows = append(rows, fmt.Sprintf("%s%s %d: %s", looks[roleQueued].mark, QueueState(entry.Held), i+1, entry.Prompt))
	}
	return s.list(faint, rows)
}

// questionRows are the choices, and the question again unless it is right above them.
func (s *screen) questionRows() []string {
	q, rows := s.keys.question, []string{""}
	if s.page.topic != roleQuestion || len(s.transcript.questions) > 1 {
		rows = append(rows, s.page.paint(looks[roleQuestion].style, looks[roleQuestion].mark+q.heading()))
	}
	if topic := q.topic(); topic != "" {
		for _, row := range markup.Wrap(topic, s.page.width-3) {
			rows = append(rows, "  "+s.page.paint(bold, row))
		}
	}
	for _, choice := range q.choices() {
		var style ansi.Style
		if strings.HasPrefix(choice, s.keys.armed.digit+" ") {
			style = style.Reverse(true)
		}
		lead := "  "
		for _, row := range markup.Wrap(choice, s.page.width-6) {
			rows, lead = append(rows, lead+s.page.paint(style, row)), "     "
		}
	}
	return rows
}

// statusRow says what the chat is doing and what can be done about it. Where
// room is short, the parts at its end are left out.
func (s *screen) statusRow() string {
	var parts []string
	state, chat := State(s.chat.Summary), s.chat.Summary
	switch {
	case s.daemon.Client == nil:
		parts = []string{"the daemon is not running", "Ctrl-C leaves"}
	case chat.Moving || movedAway(chat):
		parts = []string{state, "Ctrl-C leaves"}
	case s.keys.question.id != "" && !s.keys.read:
		parts = []string{state, "Esc stops the turn"}
	case s.keys.answers(s.composer.area.Value()):
		parts = []string{s.keys.question.field().how(), "/skip", "Esc stops the turn"}
	case s.keys.question.form:
		parts = []string{"Enter queues this text; then answer", "Esc stops the turn"}
	case s.keys.question.id != "" && (s.composer.area.Length() == 0 || s.keys.tabbed || s.keys.armed.digit != ""):
		parts = []string{"press a number to answer", "Esc stops the turn"}
	case s.keys.question.id != "":
		parts = []string{"Tab, then a number, answers", "Esc stops the turn"}
	case chat.Setup != "":
		parts = []string{state, "Esc stops", chat.Setup}
	case chat.UI:
		parts = []string{state, "its turns show here once that ends"}
	case chat.Turn != nil:
		parts = []string{
			fmt.Sprint(state, " ", max(time.Since(time.UnixMilli(chat.Turn.StartedAt)), 0).Truncate(time.Second)), "Esc stops",
		}
		if chat.Steering && s.composer.area.Length() > 0 {
			parts = append(parts, "Ctrl-S steers")
		}
	case chat.QueuePaused:
		parts = []string{state, "/resume runs the held prompts"}
	default:
		parts = []string{state, "/help"}
	}
	row := "  " + parts[0]
	parts = append(parts, s.daemon.Key(chat.Name))
	if chat.CurrentModeID != nil {
		parts = append(parts, *chat.CurrentModeID+" mode")
	}
	if chat.Model != nil {
		parts = append(parts, *chat.Model+" model")
	}
	for _, part := range append(parts[1:], chat.Harness, chat.Cwd) {
		longer := row + " · " + OneLine(part)
		if ansi.StringWidth(longer) >= s.page.width {
			break
		}
		row = longer
	}
	return s.page.paint(faint, row)
}
