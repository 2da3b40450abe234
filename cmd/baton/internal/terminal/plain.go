package terminal

import (
	"io"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// A look is how a role is drawn: a mark before its first line, and a style.
type look struct {
	mark  string
	style ansi.Style
}

var (
	faint = ansi.Style{}.Faint()
	bold  = ansi.Style{}.Bold()

	looks = map[role]look{
		rolePrompt:     {"> ", bold},
		roleReply:      {"  ", nil}, // indented, so that only Baton's own marks stand in the first column
		roleThought:    {"~ ", ansi.Style{}.Faint().Italic(true)},
		rolePlan:       {"  ", faint},
		roleQueued:     {"+ ", faint},
		roleToolDone:   {"✓ ", ansi.Style{}.ForegroundColor(ansi.Green)},
		roleToolFailed: {"✗ ", ansi.Style{}.ForegroundColor(ansi.Red)},
		roleDetail:     {"    ", faint},
		roleAdded:      {"    ", ansi.Style{}.ForegroundColor(ansi.Green)},
		roleRemoved:    {"    ", ansi.Style{}.ForegroundColor(ansi.Red)},
		roleQuestion:   {"? ", ansi.Style{}.Bold().ForegroundColor(ansi.Yellow)},
		roleOffer:      {"◆ ", ansi.Style{}.ForegroundColor(ansi.Magenta)},
		roleNotice:     {"• ", ansi.Style{}.ForegroundColor(ansi.Cyan)},
		roleError:      {"! ", ansi.Style{}.ForegroundColor(ansi.Red)},
	}
)

func (l look) indent() string { return strings.Repeat(" ", ansi.StringWidth(l.mark)) }

// plain is the display for pipes: the reply as it comes, unwrapped and
// unstyled, with the other pieces on lines of their own. It omits thoughts.
type plain struct {
	reply, notes io.Writer
	midLine      bool
	err          error // the first write that failed
}

func (p *plain) stream(r role, text string) {
	text = Harmless(text)
	if r == roleReply && text != "" {
		p.write(p.reply, text)
		p.midLine = !strings.HasSuffix(text, "\n")
	}
}

func (p *plain) note(r role, text string) {
	if text == "" {
		return
	}
	p.end()
	look := looks[r]
	p.write(p.notes, look.mark+strings.ReplaceAll(Harmless(text), "\n", "\n"+look.indent())+"\n")
}

func (p *plain) end() {
	if p.midLine {
		p.write(p.reply, "\n")
		p.midLine = false
	}
}

func (p *plain) write(w io.Writer, text string) {
	if p.err == nil {
		_, p.err = io.WriteString(w, text)
	}
}
