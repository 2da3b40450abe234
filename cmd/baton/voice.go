package main

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"baton/cmd/baton/internal/terminal"
)

// A voice is how commands speak: data on stdout, messages on stderr. Agents and
// other machines choose much of what is said, so all of it is made harmless.
type voice struct {
	stdin, stdout, stderr *os.File
	json                  bool
}

// printf prints a line of data.
func (v voice) printf(format string, args ...any) {
	fmt.Fprintln(v.stdout, terminal.Harmless(fmt.Sprintf(format, args...)))
}

// sayf prints a line for the person.
func (v voice) sayf(format string, args ...any) {
	fmt.Fprintln(v.stderr, terminal.Harmless(fmt.Sprintf(format, args...)))
}

// promptf asks the person something, and leaves the cursor after it.
func (v voice) promptf(format string, args ...any) {
	fmt.Fprint(v.stderr, terminal.Harmless(fmt.Sprintf(format, args...)))
}

// logger is for a service that runs in the foreground.
func (v voice) logger(level slog.Level) *slog.Logger {
	if v.json {
		return slog.New(slog.NewJSONHandler(v.stderr, &slog.HandlerOptions{Level: level}))
	}
	return slog.New(slog.NewTextHandler(v.stderr, &slog.HandlerOptions{Level: level}))
}

// result prints value under --json, and otherwise lets plain tell it.
func (v voice) result(value any, plain func()) error {
	if v.json {
		return v.printJSON(value)
	}
	plain()
	return nil
}

// printJSON prints value on one line.
func (v voice) printJSON(value any) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = fmt.Fprintln(v.stdout, terminal.HarmlessJSON(text))
	}
	return err
}

// fail prints an error, then its hint. Later lines of either are indented, so
// that quoted words cannot pass for a message of ours.
func (v voice) fail(f failure) {
	labelled := func(style ansi.Style, label, text string) {
		fmt.Fprintln(v.stderr, paint(v.stderr, style, label), strings.ReplaceAll(terminal.Harmless(text), "\n", "\n  "))
	}
	labelled(ansi.Style{}.Bold().ForegroundColor(ansi.Red), "baton:", f.Error())
	if f.hint != "" {
		labelled(ansi.Style{}.Bold(), "hint:", f.hint)
	}
}

// list prints items as JSON, or in columns, of which a terminal cuts the last to fit.
// In place of an empty table it says none.
func list[T any](v voice, items []T, none string, header []string, row func(T) []string) error {
	if v.json {
		return v.printJSON(items)
	} else if len(items) == 0 {
		v.sayf("%s", none)
		return nil
	}
	rows := [][]string{header}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	widths := make([]int, len(header))
	for _, row := range rows {
		for i := range row {
			row[i] = terminal.OneLine(row[i])
			widths[i] = max(widths[i], ansi.StringWidth(row[i]))
		}
	}
	screen := widthOf(v.stdout)
	var out strings.Builder
	for n, row := range rows {
		line, last := "", len(row)-1
		for i, cell := range row[:last] {
			line += cell + strings.Repeat(" ", widths[i]-ansi.StringWidth(cell)+2)
		}
		if room := screen - ansi.StringWidth(line); room > len(header[last]) {
			row[last] = ansi.Truncate(row[last], room, "…")
		}
		line = strings.TrimRight(line+row[last], " ")
		if n == 0 {
			line = paint(v.stdout, ansi.Style{}.Bold(), line)
		}
		out.WriteString(line + "\n")
	}
	_, err := fmt.Fprint(v.stdout, out.String())
	return err
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// widthOf is the width of the terminal at f, or 0 if it is none.
func widthOf(f *os.File) int {
	width, _, err := term.GetSize(int(f.Fd()))
	if err != nil {
		return 0
	}
	return width
}

// hasColor reports whether text for f may be styled.
func hasColor(f *os.File) bool {
	return isTerminal(f) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

func paint(f *os.File, style ansi.Style, text string) string {
	if !hasColor(f) {
		return text
	}
	return style.Styled(text)
}

// ago says roughly how long it has been since t.
func ago(t time.Time) string {
	const day = 24 * time.Hour
	switch d := time.Since(t); {
	case d < time.Minute:
		return "just now"
	case d < time.Hour:
		return fmt.Sprintf("%dm ago", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh ago", d/time.Hour)
	default:
		return fmt.Sprintf("%dd ago", d/day)
	}
}

// shortPath writes the user's home as "~".
func shortPath(path string) string {
	home, err := os.UserHomeDir()
	if rest, ok := strings.CutPrefix(path, home); err == nil && ok && (rest == "" || rest[0] == '/') {
		return "~" + rest
	}
	return path
}
