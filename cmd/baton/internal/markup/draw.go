package markup

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/yuin/goldmark/ast"
	gfm "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/util"
)

// minRoom is the fewest columns that nesting leaves for text.
const minRoom = 8

var (
	faint     = ansi.Style{}.Faint()
	bold      = ansi.Style{}.Bold()
	codeStyle = ansi.Style{}.ForegroundColor(ansi.Cyan)

	itemNumber = regexp.MustCompile(`^\d+[.)]`)
)

// A drawing turns the nodes of one source into rows.
type drawing struct {
	source []byte
	color  bool
}

// blocks draws the children of n, with an empty row between them unless they make up a list.
func (d drawing) blocks(n ast.Node, room int) (rows []string) {
	tight := n.Kind() == ast.KindList || n.Kind() == ast.KindListItem
	for child := n.FirstChild(); child != nil; child = child.NextSibling() {
		block := d.block(child, room)
		if len(rows) > 0 && len(block) > 0 && !tight {
			rows = append(rows, "")
		}
		rows = append(rows, block...)
	}
	return rows
}

func (d drawing) block(n ast.Node, room int) []string {
	switch n := n.(type) {
	case *ast.List:
		return d.blocks(n, room)
	case *ast.ListItem:
		mark := cmp.Or(string(itemNumber.Find(d.source[n.Pos():])), "-") + " "
		return nest(mark, strings.Repeat(" ", len(mark)), room, func(room int) []string {
			if rows := d.blocks(n, room); rows != nil {
				return rows
			}
			return []string{""}
		})
	case *ast.Blockquote:
		bar := d.paint("│ ", faint)
		return nest(bar, bar, room, func(room int) []string { return d.blocks(n, room) })
	case *ast.Heading:
		return d.wrap(room, d.inlines(n, bold, []line{{{strings.Repeat("#", n.Level) + " ", faint}}}))
	case *ast.ThematicBreak:
		return []string{d.paint(strings.Repeat("─", min(room, 40)), faint)}
	case *ast.FencedCodeBlock:
		return d.code(n, string(n.Language(d.source)), room)
	case *ast.CodeBlock:
		return d.code(n, "", room)
	case *gfm.Table:
		return d.table(n, room)
	}
	return d.wrap(room, d.inlines(n, nil, []line{nil}))
}

// nest puts a mark before the first row of a block, and another before the rest.
func nest(first, later string, room int, draw func(room int) []string) []string {
	width := ansi.StringWidth(first)
	if room-width < minRoom {
		return draw(room)
	}
	rows := draw(room - width)
	for i := range rows {
		rows[i], first = first+rows[i], later
	}
	return rows
}

func (d drawing) code(n ast.Node, language string, room int) []string {
	if !d.color {
		language = ""
	}
	lines := highlight(string(n.Lines().Value(d.source)), language)
	return nest("  ", "  ", room, func(room int) []string { return d.wrap(room, lines) })
}

// table aligns the columns. If they do not fit, each cell gets a line under its column's name.
func (d drawing) table(n *gfm.Table, room int) []string {
	var cells [][]line
	widths := make([]int, len(n.Alignments))
	for row := n.FirstChild(); row != nil; row = row.NextSibling() {
		var style ansi.Style
		if cells == nil {
			style = bold
		}
		texts := make([]line, len(widths))
		for i, cell := 0, row.FirstChild(); cell != nil && i < len(texts); i, cell = i+1, cell.NextSibling() {
			texts[i] = slices.Concat(d.inlines(cell, style, []line{nil})...)
			widths[i] = max(widths[i], ansi.StringWidth(texts[i].String()))
		}
		cells = append(cells, texts)
	}
	total := 2 * (len(widths) - 1)
	for _, width := range widths {
		total += width
	}
	if total > room && len(cells) > 1 {
		return d.wrap(room, records(cells[0], cells[1:]))
	}
	var lines []line
	for _, texts := range cells {
		lines = append(lines, align(texts, widths, n.Alignments))
	}
	return d.wrap(room, slices.Insert(lines, 1, line{{strings.Repeat("─", min(total, room)), faint}}))
}

func align(cells []line, widths []int, sides []gfm.Alignment) (row line) {
	owed := 0 // spaces before the next cell
	for i, cell := range cells {
		before, after := 0, widths[i]-ansi.StringWidth(cell.String())
		if sides[i] == gfm.AlignRight {
			before, after = after, 0
		}
		row = append(append(row, span{text: strings.Repeat(" ", owed+before)}), cell...)
		owed = after + 2
	}
	return row
}

func records(names []line, rows [][]line) (lines []line) {
	for _, cells := range rows {
		lines = append(lines, nil)
		for i, cell := range cells {
			lines = append(lines, slices.Concat(names[i], line{{text: ": "}}, cell))
		}
	}
	return lines[1:]
}

// inlines adds the children of n to the last of lines. A line break in the source stays one, as in any chat.
func (d drawing) inlines(n ast.Node, style ansi.Style, lines []line) []line {
	add := func(text string, more ansi.Style) {
		lines[len(lines)-1] = append(lines[len(lines)-1], span{text, slices.Concat(style, more)})
	}
	// within draws a child in a style, or without color between marks.
	within := func(child ast.Node, more ansi.Style, mark string) {
		if d.color {
			mark = ""
		}
		add(mark, nil)
		lines = d.inlines(child, slices.Concat(style, more), lines)
		add(mark, nil)
	}
	link := func(child ast.Node, address []byte) {
		within(child, ansi.Style{}.Underline(true), "")
		add(" ("+string(address)+")", faint)
	}
	for child := n.FirstChild(); child != nil; child = child.NextSibling() {
		switch child := child.(type) {
		case *ast.Text:
			text := child.Value(d.source)
			if !child.IsRaw() {
				text = util.UnescapePunctuations(text)
			}
			add(strings.ReplaceAll(string(text), "\n", " "), nil)
			if child.SoftLineBreak() || child.HardLineBreak() {
				lines = append(lines, nil)
			}
		case *ast.CodeSpan:
			within(child, codeStyle, "`")
		case *ast.Emphasis:
			within(child, []ansi.Style{ansi.Style{}.Italic(true), bold}[child.Level-1], strings.Repeat("*", child.Level))
		case *ast.Link:
			link(child, child.Destination)
		case *ast.Image:
			link(child, child.Destination)
		}
	}
	return lines
}

func (d drawing) wrap(room int, lines []line) (rows []string) {
	for _, l := range lines {
		rows = append(rows, l.wrap(room, d.color)...)
	}
	return rows
}

func (d drawing) paint(text string, style ansi.Style) string {
	drawn, _ := line{{text, style}}.take(len(text), d.color)
	return drawn
}
