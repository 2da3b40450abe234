package workspace

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"baton/client/workspace/internal/tree"
)

func TestCleanCheckoutsOnTheSameCommit(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	before := p.dst.everything()
	m := p.move()
	equal(t, "the result", fmt.Sprint(m.run()), fmt.Sprint(Result{Dir: p.dst.dir}))
	equal(t, "left behind", len(m.leftBehind), 0)
	equal(t, "the target", p.dst.everything(), before)
}

func TestUnrelatedFilesOfTheTargetSurvive(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.dst.write("scratch.txt", "mine", ".env", "secret")
	p.src.git("switch", "-c", "fix")
	p.src.commit("fix.go", "package main\n").write("main.go", "edited", ".env.local", "theirs")
	m := p.move()
	result := m.run()
	equal(t, "the folder", result.Dir, p.dst.dir)
	equal(t, "the target", p.dst.state("scratch.txt", ".env"), p.src.state(".env.local"))
	equal(t, "the target's files", p.dst.read("scratch.txt")+p.dst.read(".env"), "minesecret")
	mentions(t, m.leftBehind, ".env.local")
	mentions(t, result.Notes, "was on the branch main")
}

func TestObstaclesLeadToANewWorktree(t *testing.T) {
	t.Parallel()
	for why, touch := range map[string]func(pair){
		"api/api.go has uncommitted changes": func(p pair) { p.dst.write("api/api.go", "mine") },
		"draft is there already":             func(p pair) { p.dst.write("draft", "mine") },
		"draft/inner is there already":       func(p pair) { p.dst.write("draft/inner", "mine") },
		"docs is there already":              func(p pair) { must(p.dst.t, os.Symlink(p.b.mkdir("out").dir, p.dst.path("docs"))) },
		".env is there already":              func(p pair) { p.dst.write(".env", "mine") },
		"docs is a git repository":           func(p pair) { p.b.init("shop/docs") },
		"main has commits here":              func(p pair) { p.dst.commit("own", "commit") },
		"bisect is in progress":              func(p pair) { p.dst.git("bisect", "start") },
		"another git process holds":          func(p pair) { p.dst.write(".git/index.lock", "") },
		"commits that are on no branch": func(p pair) {
			p.dst.git("switch", "--detach")
			p.dst.commit("own", "commit")
		},
		"checked out in another worktree": func(p pair) {
			p.dst.git("switch", "-c", "other")
			p.dst.git("worktree", "add", p.b.path("linked"), "main")
		},
		"main.go is marked assume-unchanged": func(p pair) {
			p.dst.git("update-index", "--assume-unchanged", "main.go")
			p.dst.write("main.go", "mine")
		},
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			p := newPair(t)
			p.src.write(".env", "theirs").git("add", "--force", ".env")
			p.src.commit().write("main.go", "edited", "draft", "text", "docs/new", "page")
			m := p.move().check().pass()
			touch(p) // after the check, as a person may
			before := p.dst.state()
			result := m.finish()
			mentions(t, result.Notes, why, "new worktree")
			equal(t, "the person's checkout", p.dst.state(), before)
			equal(t, "the worktree", folder{t, result.Dir}.work(), p.src.work())
		})
	}
}

func TestRoundTripEndsAtHome(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.commit("unpushed", "commit").write("main.go", "staged").git("add", "main.go")
	p.src.write("main.go", "edited", "dropped", "soon", "token", "later ignored")
	left := p.src.git("rev-parse", "HEAD")
	p.move().run()
	p.dst.remove("dropped")
	p.dst.write(".gitignore", "token\n").git("commit", "--all", "--amend", "-m", "Amended")
	p.dst.write("new", "file")
	p.src.write("scratch.txt", "mine")

	m := p.back()
	result := m.run()
	equal(t, "the folder", result.Dir, p.src.dir)
	equal(t, "home", p.src.state("scratch.txt"), p.dst.state())
	saved := "refs/baton/saved/" + m.Plan.Tag
	mentions(t, result.Notes, saved)
	old := m.saved(p.src)
	mentions(t, result.Notes, old.dir)
	equal(t, "the saved work", old.read("files/dropped")+old.read("index/main.go"), "soonstaged")
	equal(t, "the saved commit", p.src.git("rev-parse", saved), left)
}

func TestRoundTripKeepsLaterEdits(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.write("main.go", "by the chat")
	p.move().run()
	p.src.write("main.go", "by the person")
	p.dst.write("main.go", "by the chat, again")
	equal(t, "the worktree", p.back().land().work(), p.dst.work())
	equal(t, "main.go", p.src.read("main.go"), "by the person")
}

func TestStandInBranchGoesHomeUnderItsOwnName(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	own := p.dst.commit("own", "commit").state()
	away := p.move().land()
	mentions(t, away.git("branch", "--show-current"), "main-baton-")
	away.commit("made", "away")
	back := newMove(p.b, away, p.a)
	back.Previous = p.src.dir
	equal(t, "the folder", back.land().dir, p.src.dir)
	equal(t, "the branch", p.src.git("rev-parse", "main"), away.git("rev-parse", "HEAD"))

	p.src.commit("made", "at home")
	again := p.move()
	again.Previous = away.dir
	equal(t, "the second visit", again.land().dir, away.dir)
	equal(t, "the worktree", away.work(), p.src.work())
	equal(t, "the person's checkout", p.dst.state(), own)
}

func TestNewCloneHasRemotesAndUpstream(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.dst.git("remote", "set-url", "origin", "https://me:token@example.com/shop.git")
	p.dst.git("remote", "add", "odd", "ext::true")
	p.dst.commit("unpushed", "commit")
	m := newMove(p.b, p.dst, newMachine(t))
	clone := m.land()
	equal(t, "the clone", clone.state(), p.dst.state())
	equal(t, "remotes", clone.git("remote")+" "+clone.git("remote", "get-url", "origin"), "origin https://example.com/shop.git")
	equal(t, "status", clone.git("status", "--short", "--branch"), "## main...origin/main [ahead 1]")
	equal(t, "the description has the token", strings.Contains(fmt.Sprint(m.Description.Repository), "token"), false)
	clone.git("fsck", "--strict")
}

func TestUpstreamFollowsTheRemotesAddress(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.git("remote", "add", "fork", "git@example.com:me/shop.git")
	p.dst.git("remote", "add", "mine", "https://example.com/me/shop")
	p.src.git("switch", "-c", "fix")
	p.src.git("config", "branch.fix.remote", "fork")
	p.src.git("config", "branch.fix.merge", "refs/heads/fix")
	equal(t, "the upstream",
		p.move().land().git("config", "--get-regexp", "branch.fix"), "branch.fix.remote mine\nbranch.fix.merge refs/heads/fix")
}

func TestKindsOfSource(t *testing.T) {
	t.Parallel()
	for name, source := range map[string]func(pair) folder{
		"linked worktree": func(p pair) folder {
			p.src.git("worktree", "add", "-b", "fix", p.a.path("linked"))
			return p.a.at("linked")
		},
		"detached": func(p pair) folder {
			p.src.git("switch", "--detach")
			return p.src.commit("on", "no branch")
		},
		"no commit": func(p pair) folder { return p.a.init("new") },
		"sha256":    func(p pair) folder { return p.a.init("new", "--object-format=sha256").commit("a", "b") },
		"shallow":   func(p pair) folder { return p.a.clone(p.src.commit().commit(), "cut", "--depth=1").commit("a", "b") },
		"shallow, shared": func(p pair) folder {
			cut := p.a.clone(p.src, "cut", "--depth=1")
			return cut.commit("a", "b")
		},
		"odd names": func(p pair) folder {
			if runtime.GOOS == "linux" {
				p.src.write("latin-\xe9", "x")
			}
			return p.src.write("100%25?#", "x", "a:b", "x", "tab\t", "x")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t)
			src := source(p).write("staged", "one")
			src.git("add", "staged")
			src.write("staged", "two")
			m := newMove(p.a, src, p.b)
			m.Known = []string{p.dst.dir}
			dst := m.land()
			equal(t, "the target", dst.state(), src.state())
			dst.git("fsck", "--strict")
			equal(t, "the target's history is cut", tree.Exists(p.dst.path(".git/shallow")), false)
		})
	}
}

func TestShallowTargetGetsAnOldSideBranch(t *testing.T) {
	t.Parallel()
	a, b := newMachine(t), newMachine(t)
	src := a.init("shop").commit("root", "1")
	src.git("branch", "side")
	dst := b.clone(src.commit("root", "2").commit("root", "3"), "shop", "--depth=1")
	src.git("switch", "side")
	src.commit("side", "1").git("switch", "main")
	src.git("merge", "side", "-m", "Merge")
	equal(t, "the folder", newMove(a, src, b).land().dir, dst.dir)
	equal(t, "the target", dst.state(), src.state())
	dst.git("fsck")
}

func TestBytesAreNotConverted(t *testing.T) {
	t.Parallel()
	for _, crlf := range []string{"true", "input", "false"} {
		p := newPair(t)
		p.src.git("config", "core.autocrlf", "true")
		p.dst.git("config", "core.autocrlf", crlf)
		p.src.commit(".gitattributes", "*.bat eol=crlf\n*.c ident\n*.go -text\n.git* -text\n", "run.bat", "a\r\nb\r\n")
		p.src.write("staged.txt", "a\r\nb\r\n", "id.c", "$Id: 1 $\n").git("add", ".")
		p.src.write("mixed.txt", "a\r\nb\nc\r", "unix.bat", "a\nb\n", "private", "key")
		must(t, os.Chmod(p.src.path("private"), 0o600))
		equal(t, "the target with autocrlf="+crlf, p.move().land().state(), p.src.state())
		info, err := os.Stat(p.dst.path("private"))
		must(t, err)
		equal(t, "a private file's mode", info.Mode().Perm(), 0o600)
	}
}

func TestCloudConfigurationIsSetAside(t *testing.T) {
	t.Parallel()
	for _, place := range []string{"checkout", "worktree", "clone"} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			p := newPair(t)
			p.src.commit(".claude/settings.json", "deny", ".envrc", "old", ".gitignore", "")
			p.dst.git("pull", "--quiet")
			p.src.commit(".claude/settings.json", "allow").write("api/.MCP.json", "server", "main.go", "edited").remove(".envrc")
			want := map[string]string{".claude/settings.json": `exec=false "deny"`, ".envrc": `exec=false "old"`}
			switch place {
			case "worktree":
				p.dst.write("api/api.go", "mine")
			case "clone":
				p.dst.remove(".")
				want = nil
			}
			m := p.move()
			m.Untrusted = true
			result := m.run()
			dst := folder{t, result.Dir}
			for _, name := range []string{".claude/settings.json", ".envrc", "api/.MCP.json"} {
				equal(t, name, dst.files()[name], want[name])
			}
			equal(t, "main.go", dst.read("main.go"), "edited")
			names, dir, err := p.b.Held("chat")
			must(t, err)
			equal(t, "held", fmt.Sprint(names), fmt.Sprint(result.Held))
			equal(t, "the held file", folder{t, dir}.read(".claude/settings.json"), "allow")

			_, err = p.b.Accept("chat")
			must(t, err)
			equal(t, "after accepting", dst.work(), p.src.work())
			names, _, err = p.b.Held("chat")
			equal(t, "held afterwards", fmt.Sprint(names, err), "[] <nil>")
		})
	}
}

func TestAcceptKeepsThePersonsEdit(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.write(".mcp.json", "theirs")
	m := p.move()
	m.Untrusted = true
	m.land().write(".mcp.json", "mine")
	_, err := p.b.Accept("chat")
	mentions(t, err, ".mcp.json", "has changed")
	equal(t, ".mcp.json", p.dst.read(".mcp.json"), "mine")
}

func TestAnotherChatsCheckoutKeepsItsBranch(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.git("switch", "--create", "feature")
	p.src.commit("new", "work")
	before := p.dst.state()
	m := p.move()
	m.beside(p.dst.at("api"))
	result := m.run()
	mentions(t, result.Notes, "another chat works in it")
	equal(t, "the other chat's checkout", p.dst.state(), before)
	equal(t, "the new worktree", folder{t, result.Dir}.state(), p.src.state())

	p = newPair(t)
	p.src.commit("new", "work")
	m = p.move()
	m.beside(p.dst)
	equal(t, "the folder of a chat on the same branch", m.land().dir, p.dst.dir)

	p = newPair(t)
	p.dst.git("switch", "--detach")
	p.src.git("switch", "--detach")
	p.src.commit("new", "more work")
	m = p.move()
	m.beside(p.dst)
	equal(t, "the folder of a chat on another detached HEAD", m.land().dir, m.Plan.Fresh)
}

func TestASparseCheckoutTakesCommitsOutsideItsFolders(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.commit("web/page", "one", "web/old", "one")
	p.dst.git("pull")
	p.dst.git("sparse-checkout", "init", "--cone")
	p.dst.git("sparse-checkout", "set", "api")
	p.src.remove("web/old")
	p.src.commit("web/page", "two").write("api/api.go", "edited")
	before := p.dst.everything() + p.dst.git("ls-files", "-t")
	m := p.move().check().pass()
	m.restore()
	m.undo()
	equal(t, "after an undo", p.dst.everything()+p.dst.git("ls-files", "-t"), before)

	equal(t, "the folder", p.move().land().dir, p.dst.dir)
	equal(t, "the status", p.dst.git("status", "--short"), " M api/api.go")
	equal(t, "what is left out", fmt.Sprint(p.dst.has("web"), p.dst.git("ls-files", "-t", "web")), "falseS web/page")
	p.dst.write("api/api.go", "edited again")
	equal(t, "the folder at home", p.back().land().dir, p.src.dir)
	equal(t, "the files at home", p.src.read("web/page")+" "+p.src.read("api/api.go"), "two edited again")
}
