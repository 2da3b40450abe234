package terminal

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/tidwall/gjson"

	"baton/client"
	"baton/client/trust"
	"baton/cmd/baton/internal/fleet"
	"baton/daemon/protocol"
)

const menuRows = 6

// A suggestion is a word that could be typed.
type suggestion struct{ word, about string }

// A menu completes the word before the cursor.
type menu struct {
	wanted      bool   // the last edit was typing, and not a paste or an earlier prompt
	asked       string // the text before the cursor that the suggestions are for
	busy        bool   // with one lookup at a time, typing never outruns a slow link
	suggestions []suggestion
	chosen      int
	moved       bool // the person has chosen with the arrows
	tabbed      bool // Tab came before the suggestions did
}

func (m *menu) close() { *m = menu{busy: m.busy} }

func lastWord(text string) string { return text[strings.LastIndexAny(text, " \n")+1:] }

// suggest keeps the menu in step with the editor.
func (s *screen) suggest() {
	m, typed := &s.menu, s.composer.beforeCursor()
	if !m.wanted || typed == m.asked || s.daemon.Client == nil {
		return
	}
	from := source{s.daemon, s.options.Fleet, s.chat}
	lookup := from.lookup(typed)
	if lookup == nil {
		m.close()
	}
	if lookup == nil || m.busy {
		return
	}
	m.asked, m.busy = typed, true
	s.start(func() action {
		found := lookup(s.ctx)
		return func() {
			if m.busy = false; m.asked == typed {
				m.suggestions, m.chosen, m.moved = found, 0, false
			}
			if m.tabbed && m.asked == s.composer.beforeCursor() {
				if m.tabbed = false; len(found) > 0 {
					s.complete()
				}
			}
		}
	})
}

// pressInMenu reports whether the key was for the menu.
func (s *screen) pressInMenu(name string) bool {
	m, n := &s.menu, len(s.menu.suggestions)
	m.tabbed = name == "tab" && m.wanted && m.busy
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
	case name == "tab", name == "enter" && m.moved:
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

// A source finds suggestions, wherever the chat is. One that fails has none.
type source struct {
	daemon fleet.Daemon
	fleet  fleet.Fleet
	chat   protocol.Detail
}

// lookup returns the way to complete the end of typed, or nil if there is none.
func (s source) lookup(typed string) func(context.Context) []suggestion {
	word := lastWord(typed)
	known := func(all []suggestion) func(context.Context) []suggestion {
		return func(context.Context) []suggestion { return matching(all, word) }
	}
	switch before := strings.TrimSuffix(typed, word); {
	case strings.HasPrefix(word, "@"):
		return func(ctx context.Context) []suggestion { return s.files(ctx, word[1:]) }
	case before == "" && strings.LastIndex(word, "/") == 0:
		return func(ctx context.Context) []suggestion { return matching(s.commands(ctx), word) }
	case before == "/move ":
		return func(ctx context.Context) []suggestion { return matching(s.machines(ctx), word) }
	case before == "/mode ":
		return known(modeOf(s.chat).values)
	case before == "/model ":
		return known(modelOf(s.chat).values)
	case before == "/accept " || before == "/dismiss ":
		var offers []suggestion
		for _, o := range s.chat.Offers {
			offers = append(offers, suggestion{client.ShortID(o.OfferID), o.Title})
		}
		return known(offers)
	}
	return nil
}

func matching(all []suggestion, prefix string) []suggestion {
	return slices.DeleteFunc(all, func(s suggestion) bool { return !strings.HasPrefix(strings.ToLower(s.word), strings.ToLower(prefix)) })
}

func (s source) files(ctx context.Context, query string) (found []suggestion) {
	paths, _ := protocol.Files.Call(ctx, s.daemon, protocol.FilesParams{SessionID: s.chat.SessionID, Query: strings.Trim(query, `"`)})
	for _, path := range paths {
		if strings.Contains(path, " ") {
			path = `"` + path + `"`
		}
		found = append(found, suggestion{word: "@" + path})
	}
	return found
}

// commands are Baton's, and then those that the agent named last.
func (s source) commands(ctx context.Context) (found []suggestion) {
	for _, c := range slices.Concat(screenCommands, commands) {
		found = append(found, suggestion{c.name, c.about})
	}
	page, _ := protocol.Events.Call(ctx, s.daemon, protocol.EventsParams{
		SessionID: s.chat.SessionID, BeforeSeq: new(int64(math.MaxInt64)), Limit: new(1), Kinds: protocol.Kinds{"available_commands_update"},
	})
	for _, e := range page.Events {
		for _, c := range gjson.GetBytes(e.Msg, "params.update.availableCommands").Array() {
			name := "/" + c.Get("name").Str
			if !slices.ContainsFunc(found, func(s suggestion) bool { return s.word == name }) {
				found = append(found, suggestion{name, c.Get("description").Str})
			}
		}
	}
	return found
}

func (s source) machines(ctx context.Context) (found []suggestion) {
	l, err := s.fleet.Link(ctx)
	if err != nil {
		return nil
	}
	defer l.Close()
	machines, _ := l.Machines(ctx)
	for _, m := range machines {
		switch about := string(m.Role); {
		case m.Name == s.daemon.Machine, m.Here && s.daemon.Machine == "":
		case m.Here:
			found = append(found, suggestion{trust.Here, m.Name})
		case m.Online:
			found = append(found, suggestion{m.Name, about})
		default:
			found = append(found, suggestion{m.Name, about + ", offline"})
		}
	}
	return found
}
