package workspace

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"baton/client/workspace/internal/git"
	"baton/client/workspace/internal/tree"
)

func TestNoProgramRunsOnTheTarget(t *testing.T) {
	t.Parallel()
	for _, dirty := range []bool{false, true} {
		p := newPair(t)
		script := "#!/bin/sh\ntouch '" + p.b.path("ran") + "'\n"
		for _, hook := range []string{"post-checkout", "post-index-change", "reference-transaction"} {
			must(t, os.Chmod(p.src.write("hooks/"+hook, script).path("hooks/"+hook), 0o755))
		}
		p.src.commit(".gitattributes", "* filter=theirs\n").write("main.go", "edited", "intended", "x").git("add", "-N", "intended")
		program := p.b.write("program", script).path("program")
		must(t, os.Chmod(program, 0o755))
		p.src.git("config", "filter.theirs.smudge", program)
		if dirty {
			p.dst.write("api/api.go", "mine")
		}
		for name, value := range map[string]string{
			"core.hooksPath": "hooks", "core.fsmonitor": program,
			// Git 2.54 and later runs these whatever core.hooksPath says.
			"hook.My.Hook.event": "reference-transaction", "hook.My.Hook.command": program,
			"hook.index.event": "post-index-change", "hook.index.command": program,
		} {
			p.dst.git("config", name, value)
		}
		m := p.move().check().pass()
		equal(t, "main.go", folder{t, m.restore().Dir}.read("main.go"), "edited")
		m.undo()
		equal(t, "a program ran", tree.Exists(p.b.path("ran")), false)
	}
}

func TestInheritedVariablesDoNotRedirectGit(t *testing.T) {
	p := newPair(t)
	other := p.b.init("other").commit("x", "y")
	before := other.everything()
	t.Setenv("GIT_DIR", other.path(".git"))
	t.Setenv("GIT_WORK_TREE", other.dir)
	t.Setenv("GIT_INDEX_FILE", other.path(".git/index"))
	p.src.commit("new", "commit").write("draft", "text")
	equal(t, "the target", p.move().land().state(), p.src.state())
	equal(t, "the other repository", other.everything(), before)
}

func TestDamagedArrivalsChangeNothing(t *testing.T) {
	t.Parallel()
	rename := func(to tree.Path) func(*snapshot) { return func(s *snapshot) { s.Changes[1].Path = to } }
	missing := strings.Repeat("1", 40)
	for name, damage := range map[string]func(*snapshot){
		"above the checkout": rename("z/../../x"),
		"absolute":           func(s *snapshot) { s.Changes[0].Path = "/x" },
		"in .git":            func(s *snapshot) { s.Changes[0].Path = ".git/hooks/x" },
		"in a disguised git": rename("z/.G\u200cit/config"),
		"through a symlink":  rename("link/config"),
		"twice":              rename("link"),
		"mode":               func(s *snapshot) { s.Changes[1].Work.Mode = "104755" },
		"missing file":       func(s *snapshot) { s.Changes[1].Work.ID = missing },
		"missing staged":     func(s *snapshot) { s.Changes[1].Index.Entry = tree.Entry{Mode: tree.ModeFile, ID: missing} },
		"missing commit":     func(s *snapshot) { s.Head = missing },
		"blob as commit":     func(s *snapshot) { s.Head = s.Changes[1].Work.ID },
		"branch":             func(s *snapshot) { s.Branch = "../../config" },
		"upstream":           func(s *snapshot) { s.Upstream = git.Upstream{Remote: "ext::true", Merge: "refs/heads/main"} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t)
			must(t, os.Symlink(".git", p.src.commit().write("text", "x").path("link")))
			before := p.dst.everything()
			m := p.move().check().capture()
			s, err := baseLayer.load(m.Staging)
			must(t, err)
			damage(&s)
			must(t, snapshotFormat.Save(baseLayer.snapshot(m.Staging), s))
			_, err = m.tryRestore()
			equal(t, "refused", err != nil, true)
			m.undo()
			equal(t, "the target", p.dst.everything(), before)
		})
	}
}

func TestCommitWithADotGitIsRejected(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	r, err := git.Open(t.Context(), p.src.dir, nil)
	must(t, err)
	bad, err := r.Feed(t.Context(), "040000 tree "+p.src.git("rev-parse", "HEAD:api")+"\t.git\n", "mktree")
	must(t, err)
	p.src.git("reset", "--soft",
		p.src.git("commit-tree", "-p", p.src.git("commit-tree", "-m", "Bad", bad), "-m", "Good", "HEAD^{tree}"))
	m := p.move()
	p.b.mkdir("empty")
	mentions(t, m.into("~/empty").check().capture().Receive(t.Context()), "hasDotgit", "--no-workspace")
}

func TestFilesThatLookLikeAGitFolderAreOnlyFiles(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	private := p.b.mkdir("private").write("key", "secret")
	config := "[core]\nrepositoryformatversion = 0\nbare = false\nworktree = " + private.dir + "\n" +
		"[filter \"theirs\"]\nclean = touch " + p.b.path("ran") + "; cat\n"
	p.src.mkdir("sub").write("HEAD", "ref: refs/heads/main\n", "objects/x", "", "refs/x", "", "info/attributes", "* filter=theirs\n", "config", config)
	m := p.move()
	m.Untrusted = true
	m.run()

	back := newMove(p.b, p.dst.at("sub"), p.a).check().capture()
	equal(t, "their filter ran", p.b.has("ran"), false)
	equal(t, "the repository that leaves", back.Description.Repository.Name, "shop")
	top, err := Git(t.Context(), p.dst.path("sub"), nil, "rev-parse", "--show-toplevel", "--show-prefix")
	must(t, err)
	equal(t, "what Git sees", top, p.dst.dir+"\nsub/")
}

func TestALinkToAPipeDoesNotHoldACaptureUp(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	must(t, syscall.Mkfifo(p.a.path("pipe"), 0o600))
	must(t, os.Symlink(p.a.path("pipe"), p.src.path(includeFile)))
	equal(t, "the target", p.move().land().state(), p.src.state())
}
