package terminal

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/tidwall/gjson"
)

// How much of a tool's output, and of an edit that awaits permission, is shown.
const (
	outputLines = 3
	outputWidth = 160
	editLines   = 60
)

var toolOutcomes = map[string]role{"completed": roleToolDone, "failed": roleToolFailed}

// A toolCall is an ACP tool call, as its updates have left it.
type toolCall struct {
	id, title      string
	input, content gjson.Result
}

func (c *toolCall) update(fields gjson.Result) {
	c.title = cmp.Or(OneLine(fields.Get("title").Str), c.title, "a tool")
	if input := fields.Get("rawInput"); input.IsObject() {
		c.input = input
	}
	if content := fields.Get("content"); content.IsArray() {
		c.content = content
	}
}

// summary is the gist of what a call that has ended did.
func (c *toolCall) summary() string {
	var lines []string
	for _, item := range c.content.Array() {
		if item.Get("type").Str == "diff" {
			removed, added := changedLines(item)
			lines = append(lines, fmt.Sprintf("%s +%d -%d", item.Get("path").Str, len(added), len(removed)))
		}
		for line := range strings.Lines(contentText(item.Get("content"))) {
			line = strings.TrimRight(line, " \r\n")
			if line != "" && !strings.HasPrefix(line, "```") {
				lines = append(lines, line)
			}
		}
	}
	lines = abridge(lines, outputLines)
	for i, line := range lines {
		lines[i] = ansi.Truncate(Harmless(line), outputWidth, "…")
	}
	return strings.Join(lines, "\n")
}

// intent is what a person must see to allow the call: its edits, or else its
// input. The input is never cut, since a command's danger may be at its end.
func (c *toolCall) intent() string {
	var lines []string
	for _, item := range c.content.Get(`#(type=="diff")#`).Array() {
		removed, added := changedLines(item)
		lines = append(lines, item.Get("path").Str)
		lines = append(lines, abridge(prefixed("- ", removed), editLines)...)
		lines = append(lines, abridge(prefixed("+ ", added), editLines)...)
	}
	if len(lines) == 0 {
		for key, value := range c.input.ForEach {
			if text := value.String(); text != "" && text != c.title {
				lines = append(lines, key.Str+": "+text)
			}
		}
	}
	return strings.Join(lines, "\n")
}

// changedLines returns both sides of a diff, less the lines that they share at either end.
func changedLines(diff gjson.Result) (removed, added []string) {
	split := func(text string) []string {
		if text == "" {
			return nil
		}
		return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	}
	removed, added = split(diff.Get("oldText").Str), split(diff.Get("newText").Str)
	for len(removed) > 0 && len(added) > 0 && removed[0] == added[0] {
		removed, added = removed[1:], added[1:]
	}
	for len(removed) > 0 && len(added) > 0 && removed[len(removed)-1] == added[len(added)-1] {
		removed, added = removed[:len(removed)-1], added[:len(added)-1]
	}
	return removed, added
}

func prefixed(prefix string, lines []string) []string {
	for i := range lines {
		lines[i] = prefix + lines[i]
	}
	return lines
}

// abridge keeps the first n lines, and counts the rest.
func abridge(lines []string, n int) []string {
	if len(lines) <= n+1 {
		return lines
	}
	return append(lines[:n:n], fmt.Sprintf("… and %d more", len(lines)-n))
}
