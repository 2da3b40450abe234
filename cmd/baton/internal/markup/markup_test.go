package markup

import (
	"flag"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // unless the command line has another
	m.Run()
}

func set(s Stream, chunks ...string) (rows []string) {
	for _, chunk := range chunks {
		rows = append(rows, s.Write(chunk)...)
		rows = append(rows, s.Settle()...)
	}
	return append(rows, s.End()...)
}

func TestBlocks(t *testing.T) {
	const table = "| Name | Size |\n|---|--:|\n| a | 1 |\n"
	for source, want := range map[string]string{
		"Plan\n===\none\ntwo \\* `a\\*`":                      "# Plan\n\none\ntwo * `a\\*`",
		"9. read the whole manual first\n   - twice\n\n9. go": "9. read the whole manual\n   first\n   - twice\n9. go",
		"> see [this](http://a.b)":                            "│ see this (http://a.b)",
		"```go\nif x {\n\n  y()\n```\ndone":                   "  if x {\n  \n    y()\n\ndone",
		table:                                                 "Name  Size\n──────────\na        1",
		table + "| a name that is very long | 2 |":            "Name: a\nSize: 1\n\nName: a name that is\nvery long\nSize: 2",
		"<!-- run it -->\n\n[a]: b\n\n&#27;[2J Vec<T>":        "<!-- run it -->\n\n[a]: b\n\n&#27;[2J Vec<T>",
	} {
		if got := strings.Join(set(Stream{Width: 24}, source), "\n"); got != want {
			t.Errorf("%q became\n%s\nand not\n%s", source, got, want)
		}
	}
}

func TestEachRowHasItsOwnStyles(t *testing.T) {
	got := set(Stream{Width: 12, Color: true}, "a **bold `word` or two**\n```go\nreturn 1\n```")
	want := []string{
		"a \x1b[1mbold \x1b[m\x1b[1;36mword\x1b[m", "\x1b[1mor two\x1b[m", "", "  \x1b[35mreturn\x1b[m \x1b[33m1\x1b[m",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRowsFitAndLoseNoWordHoweverTheStreamIsCut(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"wd", " ", "  ", "\n", "\n", "\n\n", "- ", "1. ", "> ", "# ", "*", "**", "`", "\n```\n", "\n```go\n", "---", "[", "](", ")",
		"\n\n|a|b|\n|-|-|\n|c|d|\n\n", "日本語", "👍", "&#27;", "&Tab;", "<b>", strings.Repeat("x", 30),
	})
	styles := regexp.MustCompile("\x1b\\[[0-9;]*m")
	rapid.Check(t, func(t *rapid.T) {
		s := Stream{Width: rapid.IntRange(10, 80).Draw(t, "width"), Color: rapid.Bool().Draw(t, "color")}
		chunks := rapid.SliceOfN(pieces, 10, 60).Draw(t, "chunks")
		rows, whole := set(s, chunks...), strings.Join(chunks, "")
		if want := append(s.Write(whole), s.End()...); !slices.Equal(rows, want) {
			t.Fatalf("%q streamed as %q, but at once is %q", whole, rows, want)
		}
		for _, row := range rows {
			if ansi.StringWidth(row) > s.Width || strings.ContainsFunc(styles.ReplaceAllString(row, ""), unicode.IsControl) {
				t.Fatalf("%q has the row %q", whole, row)
			}
		}
		// Only the line that opens a fence has words that are not shown.
		shown := regexp.MustCompile("```.*").ReplaceAllString(whole, "")
		if strings.Count(strings.Join(rows, ""), "w") < strings.Count(shown, "w") {
			t.Fatalf("%q became %q", whole, rows)
		}
	})
}

func TestALongBlockGoesOutInParts(t *testing.T) {
	const n = 3 * maxOpen / 4
	for _, c := range []struct{ head, repeated, tail, want string }{
		{"```\n", "# w\n", "```\n", "  # w"},
		{"- a\n  ```\n", "  # w\n", "  ```\n", "  # w"},
		{"|a|b|\n|-|-|\n", "|w|y|\n", "", "w  y"},
		{"", "w and ", "", "w"},
		{"```\n", "日本", "\n```\n", "本"},
		{"", "[w](", "", "w"},
	} {
		s := Stream{Width: 60}
		early := s.Write(c.head + strings.Repeat(c.repeated, n) + c.tail + "\n> end")
		all := strings.Join(append(early, s.End()...), "\n")
		if got := strings.Count(all, c.want); got != n || len(early) == 0 || !utf8.ValidString(all) || !strings.HasSuffix(all, "\n│ end") {
			t.Errorf("%q: %d rows early, and %d of %d, ending %q", c.repeated, len(early), got, n, all[len(all)-20:])
		}
	}
}

func BenchmarkStream(b *testing.B) {
	for name, part := range map[string]string{
		"prose":    "The **quick** brown fox jumps over the `lazy` dog.\n\n- and then\n- it sleeps\n\n",
		"code":     "```go\n" + strings.Repeat("if err := run(ctx, \"name\", 3); err != nil { // why\n", 20) + "```\n",
		"brackets": "[a](", "quotes": ">",
	} {
		text := strings.Repeat(part, 256<<10/len(part))
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				set(Stream{Width: 100, Color: true}, text)
			}
		})
	}
}
