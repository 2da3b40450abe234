package terminal

import (
	"fmt"
	"strings"
	"unicode"
)

// isControl reports whether r acts on a terminal, or reorders the text around it,
// instead of being shown.
func isControl(r rune) bool {
	return unicode.IsControl(r) || r >= 0x202a && r <= 0x202e || r >= 0x2066 && r <= 0x2069
}

// Harmless returns text that a terminal can only display. Newlines and tabs
// stay, carriage returns go, and every other control is replaced by a visible
// sign. Each character is judged alone, so a stream may be cut anywhere.
func Harmless(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t' || !isControl(r):
			return r
		case r == '\r':
			return -1
		case r < ' ':
			return '␀' + r
		}
		return unicode.ReplacementChar
	}, text)
}

// OneLine is [Harmless] for text that must not start a line of its own.
func OneLine(text string) string {
	return strings.Join(strings.FieldsFunc(Harmless(text), func(r rune) bool { return r == '\n' || r == '\t' }), " ")
}

// HarmlessJSON escapes the controls that JSON lets stand in a string. The
// value stays the same.
func HarmlessJSON(text []byte) string {
	var out strings.Builder
	out.Grow(len(text))
	for _, r := range string(text) {
		if r > ' ' && isControl(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
