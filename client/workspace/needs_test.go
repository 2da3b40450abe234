package workspace

import (
	"fmt"
	"os"
	"testing"
)

func TestASuggestionSendsExactlyTheFilesThatItNames(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.write(".gitignore", ".env*\n*.pem\n*.log\nvenv/\n", ".worktreeinclude", "*.pem\n", "go.sum", "", "web/yarn.lock", "",
		".env", "yes", "[id]/.env.local", "yes", "dev.pem", "yes",
		"i/.env.local/x", "no", ".env.production", "no", "debug.log", "no", "venv/.env", "no")
	s, err := p.a.Suggest(t.Context(), p.src.path("web"))
	must(t, err)
	equal(t, "the suggestion", fmt.Sprint(s.Needs), `{[/.env /\[id]/.env.local /dev.pem] yarn install --frozen-lockfile}`)
	p.move().including(s.Include...).run()
	equal(t, "the files", p.dst.read(".env")+p.dst.read("[id]/.env.local")+p.dst.read("dev.pem"), "yesyesyes")
	equal(t, "others arrived", p.dst.has("i/.env.local") || p.dst.has(".env.production") || p.dst.has("venv"), false)
}

func TestNeedsAreRememberedForARepositoryAndNotForItsPath(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	remembered := func(f folder) string {
		n, err := p.a.Remembered(t.Context(), f.dir)
		must(t, err)
		return fmt.Sprint(n)
	}
	p.src.write("go.sum", "").git("worktree", "add", "-q", "../other")
	must(t, p.a.Remember(t.Context(), p.src.dir, Needs{Include: []string{"old", "a"}}.With([]string{"", "a", "!b", "a"}, new(" make "))))
	equal(t, "in a worktree", remembered(p.src.at("../other")), "{[!b a] make}")
	s, err := p.a.Suggest(t.Context(), p.src.dir)
	must(t, err)
	equal(t, "a second suggestion", s.Setup, "")

	must(t, os.Rename(p.src.path(".git"), p.src.path("../old.git")))
	p.src.git("init", "-q")
	equal(t, "in a new repository", remembered(p.src), "{[] }")
}

func TestAChatLandsBesideAnotherOnlyWithinItsCheckout(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	outside := p.b.mkdir("outside")
	must(t, os.Symlink(outside.dir, p.dst.path("out")))
	for subfolder, want := range map[string]string{
		"": p.dst.path("api"), ".": p.dst.dir, "new/deep": p.dst.path("new/deep"), "out/x": p.dst.dir, "out": p.dst.dir,
		"../outside": "", ".git/hooks": "", "/etc": "",
	} {
		got, _ := p.b.Beside(p.dst.mkdir("api").dir, subfolder)
		equal(t, subfolder, got, want)
	}
	equal(t, "a folder was made outside", outside.has("x"), false)
}
