package terminal

import (
	"encoding/json"
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // unless the command line has another
	m.Run()
}

func TestHarmless(t *testing.T) {
	for text, want := range map[string]string{
		"plain\ttext\n日本語 👩‍💻": "plain\ttext\n日本語 👩‍💻",
		"\x1b[2Jgone":          "␛[2Jgone",
		"\x1b]52;c;c2VjcmV0\a": "␛]52;c;c2VjcmV0␇",
		"safe\rrm -rf\r\n":     "saferm -rf\n",
		"\u009b2J \x9b \x7f":   "\ufffd2J \ufffd \ufffd",
		"gpj.\u202eexe\u2066":  "gpj.\ufffdexe\ufffd",
	} {
		if got := Harmless(text); got != want {
			t.Errorf("Harmless(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestHarmlessJSONKeepsTheValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.String().Draw(t, "text")
		encoded, _ := json.Marshal(want)
		text := HarmlessJSON(encoded)
		var got string
		if err := json.Unmarshal([]byte(text), &got); err != nil || got != want || strings.ContainsFunc(text, isControl) {
			t.Fatalf("%q became %q: %v", want, text, err)
		}
	})
}

func typeset(width int, chunks ...string) []string {
	page := &typesetter{width: width}
	for _, chunk := range chunks {
		page.stream(rolePlan, chunk)
	}
	page.end()
	return page.rows
}

func TestTypesetterHangsListsAndDropsSpareBlankLines(t *testing.T) {
	got := typeset(24, "\nTwo things to do:\n\n\n- read the whole manual first\n  12. then write it all again\n\n")
	want := []string{"  Two things to do:", "", "  - read the whole", "    manual first", "    12. then write it", "        all again"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTypesetterFitsAndLosesNothingHoweverTheStreamIsCut(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"a", "word", " ", "  ", "\n", "- ", "日本語", "👍", "\t", strings.Repeat("x", 30)})
	rapid.Check(t, func(t *rapid.T) {
		width, chunks := rapid.IntRange(12, 100).Draw(t, "width"), rapid.SliceOf(pieces).Draw(t, "chunks")
		rows, whole := typeset(width, chunks...), strings.Join(chunks, "")
		if want := typeset(width, whole); !slices.Equal(rows, want) {
			t.Fatalf("streamed %q, but at once %q", rows, want)
		}
		ink := func(text string) string { return strings.Join(strings.Fields(text), "") }
		if ink(strings.Join(rows, "")) != ink(whole) {
			t.Fatalf("%q became %q", whole, rows)
		}
		for _, row := range rows {
			if ansi.StringWidth(row) >= width {
				t.Fatalf("%q does not fit %d columns", row, width)
			}
		}
	})
}

func TestComposerGivesBackWhatWasPasted(t *testing.T) {
	for _, text := range []string{"all:\n\tgo build ./...", strings.Repeat("line\n", 20_000), "日本語 👩‍💻"} {
		c := newComposer()
		c.resize(40, 5)
		c.insert("see ")
		c.insert(strings.ReplaceAll(text, "\n", "\r\n"))
		if got := c.text(); got != "see "+text {
			t.Errorf("pasted %.40q, got %.40q", text, got)
		}
	}
}

func BenchmarkTypesetter(b *testing.B) {
	text := strings.Repeat("The quick brown fox jumps over the lazy dog. ", 25_000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		typeset(100, text)
	}
}
