package workspace

import (
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
)

// noise is text that does not compress to less than half.
func noise(size int) string {
	var b strings.Builder
	for b.Len() < size {
		b.WriteString(rand.Text() + "\n")
	}
	return b.String()
}

func atMost(t tb, what string, got, limit int64) {
	t.Helper()
	if got > limit {
		t.Fatalf("%s: %d, want at most %d", what, got, limit)
	}
}

func TestOnlyWhatTheTargetLacksIsSent(t *testing.T) {
	t.Parallel()
	a, b := newMachine(t), newMachine(t)
	big := noise(400_000)
	src := a.init("shop").commit("edited", big, "committed", noise(400_000))
	dst := b.clone(src, "shop")
	src.commit("committed", src.read("committed")+"more\n").write("edited", big+"more\n")
	objects := src.git("count-objects", "-v")
	m := newMove(a, src, b)
	equal(t, "the folder", m.land().dir, dst.dir)
	equal(t, "the target", dst.state(), src.state())
	atMost(t, "bytes", m.bytes(), 4000)
	equal(t, "the source's objects", src.git("count-objects", "-v"), objects)
	equal(t, "Baton's refs", dst.git("for-each-ref", "refs/baton"), "")
}

func TestSecondCaptureAddsOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	a, b := newMachine(t), newMachine(t)
	src := a.init("shop").commit("history", noise(300_000)).write("untracked", noise(300_000), "gone", "soon")
	m := newMove(a, src, b).check().pass()
	staging := folder{t, m.Staging}
	first, size := staging.files(), m.bytes()

	src.git("add", "history")
	src.git("commit", "--allow-empty", "-m", "Later")
	src.write("late", "edit").remove("gone")
	m.pass().pass()
	for name, content := range first {
		equal(t, name+" is untouched", staging.files()[name] == content, true)
	}
	atMost(t, "added bytes", m.bytes()-size, 2000)
	equal(t, "the target", folder{t, m.finish().Dir}.state(), src.state())
}

func TestSecondCaptureSeesEveryKindOfChange(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]func(folder){
		"nothing":            func(folder) {},
		"in an empty folder": func(f folder) { f.write("empty/deep/new", "x") },
		"tracked, ignored":   func(f folder) { f.write("build/kept", "new") },
		"mode":               func(f folder) { must(f.t, os.Chmod(f.path("main.go"), 0o755)) },
		"deletion":           func(f folder) { f.remove("api/api.go") },
		"index":              func(f folder) { f.git("add", "draft") },
		"head":               func(f folder) { f.git("reset", "--soft", "HEAD~") },
		"branch":             func(f folder) { f.git("symbolic-ref", "HEAD", "refs/heads/other") },
		"exclude":            func(f folder) { f.write(".git/info/exclude", "") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t)
			p.src.write("build/kept", "old", "build/out", "", "draft",
				"d", "excluded", "e", ".git/info/exclude", "excluded\n").mkdir("empty/deep")
			p.src.git("add", "--force", "build/kept")
			p.src.git("commit", "-m", "Keep")
			m := p.move().check().pass()
			edit(p.src)
			dst := folder{t, m.pass().finish().Dir}
			mentions(t, m.leftBehind, "build/out (ignored)")
			ignored := strings.Fields(p.src.git("ls-files", "--others", "--ignored", "--exclude-standard"))
			equal(t, "the target", dst.state(), p.src.state(ignored...))
		})
	}
}

func TestLiveCaptureNamesWhatStaysAndCannotLand(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.write("main.go", "edited", "untracked", noise(100_000), ".env", "secret")
	m := p.move().check()
	leftBehind, err := m.leaving.CaptureLive(t.Context(), m.have)
	must(t, err)
	mentions(t, leftBehind, ".env (ignored)")
	_, err = m.tryRestore()
	mentions(t, err, "did not arrive")
	size := m.bytes()
	m.pass()
	atMost(t, "added bytes", m.bytes()-size, 2000)
	m.restore()
	equal(t, "the target's status", p.dst.git("status", "--short"), " M main.go\n?? untracked")
}

func TestCaptureForAnotherHave(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.write("draft", "one")
	m := p.move().check().pass().pass()
	p.dst.remove(".")
	p.src.write("draft", "two")
	dst := m.land()
	equal(t, "the folder", dst.dir, m.Plan.Fresh)
	equal(t, "the target", dst.state(), p.src.state())
}

func TestCaptureForAnOfflineTarget(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.commit("new", "commit").write("draft", "text")
	m := p.move().capture().capture().check()
	equal(t, "the folder", m.finish().Dir, p.dst.dir)
	equal(t, "the target", p.dst.state(), p.src.state())
}

func TestWhatStaysBehindIsNamed(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.commit("local.conf", "shared")
	p.src.write("main.go", "stashed").git("stash")
	p.src.git("update-index", "--assume-unchanged", "local.conf")
	p.src.write(".env.local", "SECRET", "local.conf", "SECRET", "build/a/b", "SECRET", ".env\x1b[2J", "SECRET", "broken/.git", "")
	must(t, syscall.Mkfifo(p.src.path("api/pipe"), 0o600))
	for i := range 30 {
		p.src.write(fmt.Sprint("api/.env", i), "SECRET", fmt.Sprint("pkg", i, "/.env"), "SECRET")
	}
	m := p.move()
	dst := m.land()
	mentions(t, m.leftBehind, ".env.local (ignored)", "build/ (ignored)",
		"30 entries in api/ (ignored)", "14 more (ignored)", `".env\x1b[2J"`,
		"api/pipe (a socket, a pipe", "broken (a nested repository", "stash entries (1)", "local.conf (any edits")
	equal(t, "a secret arrived", strings.Contains(fmt.Sprint(dst.files()), "SECRET"), false)
	equal(t, "the target's status", dst.git("status", "--porcelain"), "")
}

func TestStashInAReftableIsNamed(t *testing.T) {
	t.Parallel()
	a := newMachine(t)
	if _, err := a.tryGit("init", "--ref-format=reftable", "shop"); err != nil {
		t.Skip("this git has no reftables")
	}
	src := a.at("shop").commit("main.go", "one")
	src.write("main.go", "stashed").git("stash")
	m := newMove(a, src, newMachine(t))
	equal(t, "the target", m.land().state(), src.state())
	mentions(t, m.leftBehind, "stash entries (1)")
}

func TestHomeAsARepositoryIsNotCarried(t *testing.T) {
	t.Parallel()
	a, b := newMachine(t), newMachine(t)
	a.init(".").write(".ssh/key", "SECRET")
	b.mkdir("notes")
	m := newMove(a, a.mkdir("notes"), b)
	equal(t, "the folder", m.land().dir, b.path("notes"))
	mentions(t, m.leftBehind, "whole home folder")
	equal(t, "files on the target", len(b.files()), 0)
}

func TestWithoutGit(t *testing.T) {
	p := newPair(t)
	carried := p.move().check()
	t.Setenv("PATH", t.TempDir())
	m := p.move()
	equal(t, "the folder", m.land().dir, p.dst.dir)
	mentions(t, m.leftBehind, "git is not installed")
	_, _, err := p.b.Check(t.Context(), carried.Request)
	mentions(t, err, "git is not installed on the target", "--no-workspace")
}

func TestBranchesThatExistOnlyOnTheSourceAreNamed(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	for _, branch := range []string{"pushed", "shared", "spike", "merged"} {
		p.src.git("switch", "--create", branch, "main")
		p.src.commit(branch, "work")
	}
	p.src.git("update-ref", "refs/remotes/origin/pushed", "pushed")
	p.dst.git("fetch", "origin", "shared:shared")
	p.src.git("switch", "--create", "fix")
	p.src.commit("fix", "work")
	m := p.move()
	m.run()
	equal(t, "left behind", strings.Join(m.leftBehind, "\n"), "spike (another branch, with commits that are not pushed)")
}

func TestFileBeyondTheLimitIsRefusedByName(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	must(t, os.Truncate(p.src.write("data/dump.sql", "", "draft", "text").path("data/dump.sql"), 5<<30))
	m := p.move().check()
	_, err := m.leaving.CaptureLive(t.Context(), m.have)
	mentions(t, err, `"data/dump.sql", with 5.0 GiB`,
		"at most 4 GiB", "--no-workspace")
	equal(t, "bytes written", m.bytes(), 0)
}
