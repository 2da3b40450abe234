package agentstore

import (
	"cmp"
	"errors"
	"flag"
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func TestClaudeProject(t *testing.T) {
	for cwd, want := range map[string]string{
		"/srv/v2.0_rc 🚀":               "-srv-v2-0-rc---",
		"/" + strings.Repeat("x", 199): "-" + strings.Repeat("x", 199),
		"/" + strings.Repeat("x", 200): "-" + strings.Repeat("x", 199) + "-d0i18x",
		"/" + strings.Repeat("x", 299): "-" + strings.Repeat("x", 199) + "-xap71l",
	} {
		if got := claudeProject(cwd); got != want {
			t.Errorf("%s: got %s, want %s", cwd, got, want)
		}
	}
}

// The streaming edit must agree with regular expressions over the whole text,
// wherever the windows fall.
func TestEditAgreesWithAModel(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("1") // a number always parses
	}
	const oldDir, newDir = "/h/projects/-a", "/home/b/projects/-b"
	pieces := rapid.SampledFrom([]string{oldDir, oldDir, "/h/proj", oldDir + "/memory/", "/h/plans/", `"thinking":"`, `"`, `\"`, `\\`, "2", "/", "\n", "\x00", "text "})
	tokens := regexp.MustCompile(`(?s)"thinking":"(\\.|[^"\\\n])*["\n]|/h/plans/|` + oldDir + `(/memory/|[\w-])?`)
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(pieces, 0, 200).Draw(t, "text"), "") + "end\n"
		want := regexp.MustCompile(`\x00+`).ReplaceAllString(regexp.MustCompile(`(?m)^\x00+`).ReplaceAllString(text, ""), "\n")
		want = tokens.ReplaceAllStringFunc(want, func(token string) string {
			return cmp.Or(map[string]string{oldDir: newDir, oldDir + "/memory/": "/m/", "/h/plans/": "/p/"}[token], token)
		})
		var src io.Reader = strings.NewReader(text)
		if rapid.Bool().Draw(t, "bytewise") {
			src = iotest.OneByteReader(src)
		}
		var got strings.Builder
		mended := &nulFilter{r: src}
		e := edit{
			dirs:   []dirChange{{oldDir + "/memory", "/m"}, {oldDir, newDir}, {"/h/plans", "/p"}},
			sealed: `"thinking":"`, trailer: func() string { return "{}\n" },
		}
		if err := e.apply(&got, mended, rapid.IntRange(1, 100).Draw(t, "window")); err != nil {
			t.Fatal(err)
		}
		if got.String() != want+"{}\n" || int(mended.nuls) != strings.Count(text, "\x00") {
			t.Fatalf("got %q after %d NULs, want %q", got.String(), mended.nuls, want)
		}
	})
}

func TestEditReportsAReadErrorHalfway(t *testing.T) {
	for _, e := range []edit{{}, {dirs: []dirChange{{"/a", "/b"}}}, rolloutEdit("/b")} {
		src := io.MultiReader(strings.NewReader(strings.Repeat("{}\n", 100)), iotest.ErrReader(iotest.ErrTimeout))
		if err := e.apply(io.Discard, &nulFilter{r: src}, 32); !errors.Is(err, iotest.ErrTimeout) {
			t.Errorf("got %v", err)
		}
	}
}
