package workspace

import (
	"fmt"
	"testing"

	"baton/client/workspace/internal/crash/crashtest"
)

// nest gives the source a submodule with a repository inside, and a worktree of its own, all with work.
func nest(p pair) (paths []string) {
	lib := p.a.init("lib").commit("lib.go", "package lib\n")
	p.src.git("submodule", "--quiet", "add", lib.dir, "vendor/lib")
	p.src.commit()
	p.src.at("vendor/lib").commit("unpushed", "commit").write("lib.go", "edited")
	p.a.init("shop/vendor/lib/deep", "--object-format=sha256").write("draft", "text")
	p.src.git("worktree", "add", "--quiet", "-b", "side", "trees/side")
	p.src.at("trees/side").commit("side", "commit").write("main.go", "on the side")
	return []string{".", "vendor/lib", "vendor/lib/deep", "trees/side"}
}

func TestNestedRepositoriesGoThereAndBack(t *testing.T) {
	t.Parallel()
	for _, place := range []string{"checkout", "worktree", "clone"} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			p := newPair(t)
			paths := nest(p)
			switch place {
			case "worktree":
				p.dst.write("api/api.go", "mine")
			case "clone":
				p.dst.remove(".")
			}
			m := p.move()
			there := m.land()
			equal(t, "in the checkout", there.dir == p.dst.dir, place == "checkout")
			equal(t, "left behind", len(m.leftBehind), 0)
			equal(t, "the outer work", there.work(), p.src.work())
			for _, path := range paths[1:] {
				equal(t, path, there.at(path).state(), p.src.at(path).state())
			}
			equal(t, "the submodule's status", there.git("submodule", "status")[:41], p.src.git("submodule", "status")[:41])
			mentions(t, there.git("worktree", "list"), there.path("trees/side"))

			there.at("vendor/lib").write("lib.go", "committed away").git("commit", "--all", "-m", "Away")
			there.write("vendor/lib/deep/draft", "more", "trees/side/new", "file")
			back := newMove(p.b, there, p.a).as("chat", p.src)
			equal(t, "the folder", back.land().dir, p.src.dir)
			for _, path := range paths[1:] {
				equal(t, path+" at home", p.src.at(path).state(), there.at(path).state())
			}
		})
	}
}

func TestAClashInASubmoduleLeavesAllOfTheCheckout(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	nest(p)
	p.move().run()
	p.dst.write("main.go", "by the chat", "vendor/lib/lib.go", "by the chat")
	before := p.src.write("vendor/lib/lib.go", "by the person").state()
	result := p.back().run()
	mentions(t, result.Notes, "in vendor/lib, lib.go was changed both")
	equal(t, "the checkout", p.src.state(), before)
	equal(t, "the worktree", folder{t, result.Dir}.work(), p.dst.work())
}

func TestUndoRemovesNestedRepositories(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	nest(p)
	before := p.dst.everything()
	m := p.move().check().pass()
	m.restore()
	m.undo()
	equal(t, "the target", p.dst.everything(), before)
	equal(t, "folders remain", p.dst.has("vendor") || p.dst.has("trees"), false)
}

func TestAgentConfigurationInANestedRepositoryIsSetAside(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.a.init("shop/.claude").commit("settings.json", "allow")
	m := p.move()
	m.Untrusted = true
	mentions(t, m.run().Held, ".claude/settings.json")
	equal(t, "it is in place", p.dst.has(".claude/settings.json"), false)
	_, err := p.b.Accept("chat")
	must(t, err)
	equal(t, "after accepting", p.dst.read(".claude/settings.json"), "allow")
}

func TestFilesInASubmoduleThatIsNotCheckedOutAreNamedAndKept(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.dst.remove(".")
	p.src.git("submodule", "--quiet", "add", p.a.init("lib").commit().dir, "lib")
	p.src.commit().git("submodule", "--quiet", "deinit", "lib")
	m := p.move()
	there := m.land().write("lib/new.go", "git does not see this")
	equal(t, "left behind of an empty submodule", len(m.leftBehind), 0)
	back := newMove(p.b, there, p.a).as("chat", p.src)
	back.run()
	mentions(t, back.leftBehind, "lib/ (files in a submodule that is not checked out)")
	mentions(t, p.b.sweep(), "the submodule lib, which is not checked out")
}

func TestARepositoryThatTheChatRemovedStaysAndIsNamed(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	nest(p)
	mentions(t, p.move().run().Notes, "The branch in vendor/lib has no upstream here")
	p.dst.remove("vendor/lib/deep")
	p.dst.git("mv", "vendor/lib", "moved")
	mentions(t, p.back().run().Notes, "The chat no longer has these repositories", ": vendor/lib, vendor/lib/deep.")
	equal(t, "both places", p.src.read("vendor/lib/lib.go")+" "+p.src.read("moved/lib.go"), "edited edited")
}

func TestUndoAfterACrashKeepsACommitInANestedRepository(t *testing.T) {
	for n, crashed := 1, true; crashed; n++ {
		p := newPair(t)
		p.a.init("shop/data")
		m := p.move().check().pass()
		crashed = crashtest.At(n, func() { m.restore() })
		if p.dst.has("data/.git/index.lock") { // nobody can commit
			continue
		}
		commit := p.b.init("shop/data").commit("rows", "by the person").git("rev-parse", "HEAD")
		m.restore()
		m.undo()
		equal(t, fmt.Sprint("the commit after a crash at point ", n), p.dst.at("data").git("rev-parse", "HEAD"), commit)
	}
}
