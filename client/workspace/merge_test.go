package workspace

import (
	"fmt"
	"strings"
	"testing"
)

// page is a text whose first and last lines are far enough apart to merge.
func page(first, last string) string { return first + strings.Repeat("\n-", 8) + "\n" + last + "\n" }

// split brings a chat home to a worktree, after both sides have worked.
func split(t tb, atHome, there func(folder)) (p pair, worktree folder) {
	p = newPair(t)
	p.src.git("config", "user.name", "Person")
	p.src.git("config", "user.email", "person@example.com")
	p.src.write("main.go", page("a", "z"), "NOTES", page("a", "z"))
	p.move().run()
	atHome(p.src)
	there(p.dst)
	worktree = p.back().land()
	equal(t, "the chat is in the checkout", worktree.dir == p.src.dir, false)
	return p, worktree
}

func (m machine) merge(worktree folder) Merged {
	m.t.Helper()
	merged, err := m.Merge(m.t.Context(), worktree.dir, nil)
	must(m.t, err)
	return merged
}

func TestMergeJoinsUncommittedWork(t *testing.T) {
	t.Parallel()
	p, worktree := split(t,
		func(f folder) {
			f.write("main.go", page("home", "z"), "NOTES", page("home", "z"), "own", "x", ".env", "mine")
		},
		func(f folder) {
			f.write("main.go", page("a", "chat"), "NOTES", page("a", "chat"), "new", "x").git("add", "new")
		})
	before := worktree.state()
	merged := p.a.merge(worktree)
	equal(t, "the result", fmt.Sprint(merged.Checkout, merged.Conflicts), p.src.dir+"[]")
	equal(t, "the files", p.src.read("main.go")+p.src.read("NOTES"), page("home", "chat")+page("home", "chat"))
	equal(t, "the status", p.src.git("status", "--short"), " M main.go\nA  new\n?? NOTES\n?? own")
	equal(t, "the worktree", worktree.state(), before)

	after := p.src.state()
	p.a.merge(worktree)
	equal(t, "after a second merge", p.src.state(), after)
	equal(t, "the next move's folder", p.move().land().dir, p.dst.dir)
	equal(t, "the other machine", p.dst.state(), p.src.state(".env"))
}

func TestMergeJoinsCommits(t *testing.T) {
	t.Parallel()
	p, worktree := split(t,
		func(f folder) { f.commit("home", "commit").write("main.go", page("home", "z")) },
		func(f folder) { f.commit("chat", "commit").write("main.go", page("a", "chat"), "new", "x") })
	parents := p.src.git("rev-parse", "HEAD") + " " + worktree.git("rev-parse", "HEAD")
	equal(t, "conflicts", len(p.a.merge(worktree).Conflicts), 0)
	equal(t, "the commit", p.src.git("log", "-1", "--format=%P %an %cn"), parents+" Person Person")
	equal(t, "main.go", p.src.read("main.go"), page("home", "chat"))
	equal(t, "the status", p.src.git("status", "--short", "--branch"), "## main\n M main.go\n?? new")
}

func TestMergeLeavesConflictsAsGitDoes(t *testing.T) {
	t.Parallel()
	for _, committed := range []bool{false, true} {
		edit := func(text string) func(folder) {
			return func(f folder) {
				if f.write("main.go", page(text, "z")); committed {
					f.commit()
				}
				f.write(text, "uncommitted")
			}
		}
		p, worktree := split(t, edit("home"), edit("chat"))
		equal(t, "conflicts", fmt.Sprint(p.a.merge(worktree).Conflicts), "[main.go]")
		equal(t, "main.go", p.src.read("main.go"), page("<<<<<<< this checkout\nhome\n=======\nchat\n>>>>>>> the chat", "z"))
		mentions(t, p.src.git("status", "--short"), "UU main.go", "?? home", "?? chat")
		equal(t, "their stage", p.src.git("show", ":3:main.go")+"\n", page("chat", "z"))
		equal(t, "a merge is in progress", p.src.has(".git/MERGE_HEAD"), committed)
		mentions(t, p.a.sweep(), "not resolved yet")
		if committed {
			p.src.write("main.go", "resolved").git("commit", "--all", "--no-edit")
			p.src.git("merge-base", "--is-ancestor", worktree.git("rev-parse", "HEAD"), "HEAD")
		}
	}
}

func TestMergeReachesIntoSubmodules(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	nest(p)
	p.src.write("vendor/lib/lib.go", page("a", "z"))
	p.move().run()
	p.src.write("vendor/lib/lib.go", page("home", "z"))
	p.dst.write("vendor/lib/lib.go", page("a", "chat"))
	p.a.merge(p.back().land())
	equal(t, "lib.go", p.src.read("vendor/lib/lib.go"), page("home", "chat"))
}

func TestMergeSaysWhyItCannot(t *testing.T) {
	t.Parallel()
	p, worktree := split(t,
		func(f folder) { f.git("switch", "-c", "hotfix"); f.write("main.go", "home") },
		func(f folder) { f.commit("main.go", "chat") })
	before := p.src.everything()
	_, err := p.a.Merge(t.Context(), worktree.dir, nil)
	mentions(t, err, "was left as it is", "hotfix", "merge again")
	equal(t, "the checkout", p.src.everything(), before)
	_, err = p.a.Merge(t.Context(), p.src.dir, nil)
	mentions(t, err, "nothing to merge")

	p.src.commit()
	p.a.merge(worktree)
	equal(t, "the checkout, once it is clean", p.src.state(), p.dst.state())
	equal(t, "the worktree's branch", worktree.git("branch", "--show-current"), "")
}

func TestMergeSeesThroughLineEndings(t *testing.T) {
	t.Parallel()
	crlf := func(first, last string) string { return strings.ReplaceAll(page(first, last), "\n", "\r\n") }
	p := newPair(t)
	p.src.commit(".gitattributes", "*.bat text eol=crlf\n").write("run.bat", crlf("a", "z"))
	p.move().run()
	p.src.write("run.bat", crlf("home", "z"))
	p.dst.write("run.bat", crlf("a", "chat"))
	p.a.merge(p.back().land())
	equal(t, "run.bat", p.src.read("run.bat"), crlf("home", "chat"))
}

func TestMergeIntoASparseCheckoutKeepsFilesOutsideItsFolders(t *testing.T) {
	t.Parallel()
	p, worktree := split(t,
		func(f folder) {
			f.write("main.go", page("home", "z")).git("sparse-checkout", "init", "--cone")
		},
		func(f folder) { f.write("main.go", page("a", "chat"), "web/new", "by the chat") })
	p.a.merge(worktree)
	equal(t, "the files", p.src.read("main.go")+p.src.read("web/new"), page("home", "chat")+"by the chat")
	equal(t, "what is left out", p.src.git("ls-files", "-t", "api"), "S api/api.go")
}

func TestAFileThatAMergeKeptReplacesNothingElsewhere(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.dst.write(".env", "the checkout's own", "api/api.go", "mine")
	p.src.write(".env", "from home")
	p.b.merge(p.move().including(".env").land())
	equal(t, "the folder", p.back().including(".env").land().dir, p.src.dir)
	equal(t, "at home", p.src.read(".env"), "from home")
}
