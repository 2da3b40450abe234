package terminal

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"
	"github.com/tidwall/gjson"
)

// How much of a tool's work is shown.
const (
	outputLines = 3
	outputWidth = 160
	editLines   = 60 // of each change that awaits permission
	doneLines   = 24 // of an edit that needed none
)

var toolOutcomes = map[string]role{"completed": roleToolDone, "failed": roleToolFailed}

// A toolCall is an ACP tool call, as its updates have left it.
type toolCall struct {
	id, title      string
	input, content gjson.Result
	asked          bool // its edits were shown in a question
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

// output is the start of what a call that has ended printed.
func (c *toolCall) output() string {
	var lines []string
	for _, item := range c.content.Array() {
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

// arguments are what a person must see to allow a call that is no edit.
// They are never cut, since a command's danger may be at its end.
func (c *toolCall) arguments() string {
	var lines []string
	for key, value := range c.input.ForEach {
		if text := value.String(); text != "" && text != c.title {
			lines = append(lines, key.Str+": "+text)
		}
	}
	return strings.Join(lines, "\n")
}

func (c *toolCall) diffs() (diffs []diff) {
	for _, item := range c.content.Get(`#(type=="diff")#`).Array() {
		diffs = append(diffs, newDiff(item.Get("path").Str, item.Get("oldText").Str, item.Get("newText").Str))
	}
	return diffs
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
