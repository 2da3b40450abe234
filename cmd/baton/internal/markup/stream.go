package markup

import (
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	gfm "github.com/yuin/goldmark/extension/ast"
	"github.com/yuin/goldmark/parser"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// maxOpen is the most source that waits for the end of its block. It keeps the work
// in step with the text, however that nests.
const maxOpen = 8 << 10

// dialect is CommonMark with tables. HTML and the definitions of links are left as text, so that nothing is hidden.
var dialect = sync.OnceValue(func() parser.Parser {
	return parser.NewParser(
		parser.WithBlockParsers(
			util.Prioritized(parser.NewSetextHeadingParser(), 1), util.Prioritized(parser.NewThematicBreakParser(), 2),
			util.Prioritized(parser.NewListParser(), 3), util.Prioritized(parser.NewListItemParser(), 4),
			util.Prioritized(parser.NewCodeBlockParser(), 5), util.Prioritized(parser.NewATXHeadingParser(), 6),
			util.Prioritized(parser.NewFencedCodeBlockParser(), 7), util.Prioritized(parser.NewBlockquoteParser(), 8),
			util.Prioritized(parser.NewParagraphParser(), 9),
		),
		parser.WithInlineParsers(
			util.Prioritized(parser.NewCodeSpanParser(), 1), util.Prioritized(parser.NewLinkParser(), 2),
			util.Prioritized(parser.NewEmphasisParser(), 3),
		),
		parser.WithParagraphTransformers(util.Prioritized(extension.NewTableParagraphTransformer(), 1)),
		parser.WithASTTransformers(util.Prioritized(extension.NewTableASTTransformer(), 1)),
	)
})

func parse(source string) ast.Node { return dialect().Parse(text.NewReader([]byte(source))) }

// A Stream sets one Markdown text. Its methods return the rows that can no longer change, each once.
type Stream struct {
	Width int // may change between calls
	Color bool

	open string // the source that is in no finished row
	gap  bool   // an empty row stands before it
}

// Write adds text, which has no tabs. Most rows are left for [Stream.Settle], which can serve many writes.
func (s *Stream) Write(text string) (rows []string) {
	for text != "" {
		n := min(len(text), maxOpen-len(s.open))
		s.open, text = s.open+text[:n], text[n:]
		if len(s.open) == maxOpen {
			rows = append(rows, s.Settle()...)
		}
		if len(s.open) == maxOpen {
			rows = append(rows, s.split()...)
		}
	}
	return rows
}

// Settle finishes all that comes before the last block, or the last item of a list.
func (s *Stream) Settle() []string {
	last := parse(s.open[:s.lineStart(len(s.open))]).LastChild() // half a line could become anything
	if last == nil {
		s.open = s.open[s.lineStart(len(s.open)):]
		return nil
	}
	inList := last.Kind() == ast.KindList && last.ChildCount() > 1
	if inList {
		last = last.LastChild()
	}
	return s.finish(s.lineStart(last.Pos()), !inList)
}

// split finishes the most of a block that is too long to wait for. The rest keeps what began a fence or a table.
func (s *Stream) split() []string {
	n := strings.LastIndex(s.open[:maxOpen-1], "\n") + 1
	if n < maxOpen/2 {
		n = strings.LastIndex(s.open, " ") + 1
	}
	if n < maxOpen/2 {
		for n = maxOpen - 1; n > maxOpen-utf8.UTFMax && !utf8.RuneStart(s.open[n]); {
			n--
		}
	}
	var head string
	for node := parse(s.open); node != nil; node = node.LastChild() {
		if lines := map[ast.NodeKind]int{ast.KindFencedCodeBlock: 1, gfm.KindTable: 2}[node.Kind()]; lines > 0 && node.Pos() < n {
			parts := strings.SplitAfterN(s.open[s.lineStart(node.Pos()):], "\n", lines+1)
			head = strings.Join(parts[:len(parts)-1], "")
		}
	}
	rows := s.finish(n, false)
	if len(head) < maxOpen/4 {
		s.open = head + s.open
	}
	return rows
}

// End finishes the text.
func (s *Stream) End() []string { return s.finish(len(s.open), true) }

// Open draws the rows that may still change.
func (s *Stream) Open() []string { return s.draw(s.open) }

func (s *Stream) finish(n int, gap bool) []string {
	rows := s.draw(s.open[:n])
	if s.open = s.open[n:]; len(rows) > 0 {
		s.gap = gap
	}
	return rows
}

func (s *Stream) draw(source string) []string {
	rows := drawing{[]byte(source), s.Color}.blocks(parse(source), max(s.Width, 2))
	if s.gap && len(rows) > 0 {
		return append([]string{""}, rows...)
	}
	return rows
}

func (s *Stream) lineStart(at int) int { return strings.LastIndex(s.open[:at], "\n") + 1 }
