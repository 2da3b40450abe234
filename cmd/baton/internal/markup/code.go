package markup

import (
	"slices"
	"strings"

	"github.com/alecthomas/chroma/v3"
	"github.com/alecthomas/chroma/v3/lexers"
	"github.com/charmbracelet/x/ansi"
)

// tokenStyles use the terminal's own palette, which suits its background.
var tokenStyles = map[chroma.TokenType]ansi.Style{
	chroma.Comment:           faint,
	chroma.CommentPreproc:    ansi.Style{}.ForegroundColor(ansi.Magenta),
	chroma.Keyword:           ansi.Style{}.ForegroundColor(ansi.Magenta),
	chroma.KeywordType:       ansi.Style{}.ForegroundColor(ansi.Cyan),
	chroma.NameBuiltin:       ansi.Style{}.ForegroundColor(ansi.Cyan),
	chroma.NameFunction:      ansi.Style{}.ForegroundColor(ansi.Blue),
	chroma.NameTag:           ansi.Style{}.ForegroundColor(ansi.Blue),
	chroma.LiteralString:     ansi.Style{}.ForegroundColor(ansi.Green),
	chroma.LiteralNumber:     ansi.Style{}.ForegroundColor(ansi.Yellow),
	chroma.GenericInserted:   ansi.Style{}.ForegroundColor(ansi.Green),
	chroma.GenericDeleted:    ansi.Style{}.ForegroundColor(ansi.Red),
	chroma.GenericSubheading: faint,
}

func styleOf(token chroma.TokenType) ansi.Style {
	for _, kind := range []chroma.TokenType{token, token.SubCategory(), token.Category()} {
		if style, ok := tokenStyles[kind]; ok {
			return style
		}
	}
	return nil
}

// highlight returns the lines of code, in color if the language is known.
func highlight(code, language string) (lines []line) {
	var current line
	for _, token := range tokenise(code, language) {
		for text := range strings.Lines(token.Value) {
			text, ends := strings.CutSuffix(text, "\n")
			if current = append(current, span{text, styleOf(token.Type)}); ends {
				lines, current = append(lines, current), nil
			}
		}
	}
	if current != nil {
		lines = append(lines, current)
	}
	return lines
}

func tokenise(code, language string) []chroma.Token {
	plain := []chroma.Token{{Type: chroma.Text, Value: code}}
	if language == "" {
		return plain
	}
	lexer := lexers.Get(language)
	if lexer == nil {
		return plain
	}
	tokens, err := chroma.Coalesce(lexer).Tokenise(code)
	if err != nil {
		return plain
	}
	return slices.Collect(tokens)
}
