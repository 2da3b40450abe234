package workspace

import (
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"
	"time"
)

// sweep returns a line for each leftover but young saves, and checks that a dry run says the same and changes nothing.
func (m machine) sweep(inUse ...string) string {
	m.t.Helper()
	files := func() string {
		all := m.files()
		maps.DeleteFunc(all, func(name, _ string) bool { return strings.Contains(name, ".locks/") })
		return fmt.Sprint(all)
	}
	var reports [2]string
	for i, dryRun := range []bool{true, false} {
		before := files()
		found, err := m.Sweep(m.t.Context(), inUse, dryRun)
		must(m.t, err)
		equal(m.t, "a dry run changed files", dryRun && files() != before, false)
		for _, left := range found {
			if left.Kept != youngSave {
				reports[i] += strings.TrimSpace(left.Kind+": "+left.Kept) + "\n"
			}
		}
	}
	equal(m.t, "the dry run", reports[0], reports[1])
	return strings.TrimSpace(reports[1])
}

func TestSweepClearsAFolderOnlyOnceItsWorkIsElsewhere(t *testing.T) {
	t.Parallel()
	for why, work := range map[string]func(folder){
		"":                 func(folder) {},
		"uncommitted work": func(f folder) { f.write("main.go", "later") },
		"ignored files":    func(f folder) { f.write(".env", "only here") },
		"commits":          func(f folder) { f.git("switch", "--detach"); f.git("commit", "--allow-empty", "-m", "Later") },
		"in lib,":          func(f folder) { f.write("lib/draft", "later") },
		"does not look at": func(f folder) { f.write("api/api.go", "x").git("update-index", "--skip-worktree", "api/api.go") },
	} {
		for _, kind := range []string{"worktree", "clone"} {
			t.Run(kind+" "+why, func(t *testing.T) {
				t.Parallel()
				p := newPair(t)
				if p.dst.write("api/api.go", "mine"); kind == "clone" {
					p.dst.remove(".")
				}
				p.a.init("shop/lib").write("draft", "text")
				there := newMove(p.a, p.src.write("main.go", "edited"), p.b).land()
				mentions(t, p.b.sweep(there.dir), kind+": a chat works in it")
				mentions(t, p.b.sweep(), kind+": it has uncommitted work")
				there.git("commit", "--quiet", "--allow-empty", "-m", "Away")
				newMove(p.b, there, p.a).as("chat", p.src).run()
				work(there)
				if report := p.b.sweep(); why != "" {
					mentions(t, report, why)
				} else if kind == "worktree" {
					equal(t, "the report", report, "worktree:\nbranch:")
					equal(t, "what git knows", p.dst.git("branch", "--format=%(refname:short) %(worktreepath)"), "main "+p.dst.dir)
				}
				equal(t, "the folder is there", there.has("."), why != "")
			})
		}
	}
}

func TestSweepSparesAStandby(t *testing.T) {
	t.Parallel()
	p, c := newPair(t), newMachine(t)
	m := newMove(p.a, p.src, c).check().pass()
	mentions(t, c.sweep(), "stands by")
	equal(t, "the clone", folder{t, m.finish().Dir}.state(), p.src.state())
}

func TestSweepClearsLeftoversAndTheWorkStillReturns(t *testing.T) {
	t.Parallel()
	p := away(t)
	equal(t, "at home", p.a.sweep(), "uncommitted work: it began here, and is not in the way of git pull")
	p.back().run()
	p.dst.write("NOTES", "changed")
	equal(t, "with a change", p.b.sweep(), "uncommitted work: NOTES has changed since a chat took it along")
	p.dst.write("NOTES", "one\n", "own", "x")
	equal(t, "with a chat there", p.b.sweep(p.dst.path("api")), "")
	equal(t, "without", p.b.sweep(), "uncommitted work:")
	equal(t, "the status", p.dst.git("status", "--short"), "?? own")
	mentions(t, folder{t, p.b.records("saved")}.files(), "files/NOTES", "files/main.go")

	home := p.src.state()
	p.back().as("new").run()
	equal(t, "home, after a new chat from the cleared checkout", p.src.state(), home)
	equal(t, "the folder of the old chat", p.move().land().dir, p.dst.dir)
	equal(t, "its work", p.dst.state("own"), home)
}

func TestSweepClearsWorkThatIsInTheWayOfAPull(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	newMove(p.b, p.dst.write("main.go", "edited"), p.a).run()
	p.src.commit()
	_, err := p.dst.tryGit("pull", "--ff-only")
	equal(t, "the pull failed", err != nil, true)
	equal(t, "the report", p.b.sweep(), "uncommitted work:")
	p.dst.git("pull", "--ff-only")
}

func TestSweepClearsOldSaves(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.commit("unpushed", "commit").write("draft", "one")
	p.move().run()
	p.dst.write("draft", "two").git("commit", "--amend", "-m", "Amended")
	m := p.back()
	m.run()
	equal(t, "while they are young", p.a.sweep(p.src.dir), "")
	old := time.Now().Add(-2 * keepSaved)
	must(t, os.Chtimes(m.saved(p.src).dir, old, old))
	equal(t, "later", p.a.sweep(p.src.dir), "saved work:\nsaved work:")
	equal(t, "what remains", fmt.Sprint(m.saved(p.src).has("."), p.src.git("for-each-ref", "refs/baton")), "false")
}

func TestSweepKeepsAnIgnoredFileThatTheTargetDidNotTake(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.dst.remove(".")
	p.src.write(".env", "home's own", ".env.shared", "from home")
	there := p.move().including(".env.shared").land().write(".env", "only here")
	newMove(p.b, there, p.a).as("chat", p.src).including(".env").run()
	mentions(t, p.b.sweep(), "made or changed here, such as .env")
	equal(t, "the two files", p.src.read(".env")+", "+there.read(".env"), "home's own, only here")
	there.remove(".env")
	equal(t, "with only the file that came from home", p.b.sweep(), "clone:")
}

func TestSweepKeepsAnIgnoredFileThatAMergeDidNotTake(t *testing.T) {
	t.Parallel()
	for _, own := range []bool{false, true} {
		p := newPair(t)
		if p.dst.write("api/api.go", "mine"); own {
			p.dst.write(".env", "the checkout's own")
		}
		p.src.write(".env", "from home")
		worktree := p.move().including(".env").land().write(".env", "changed by the chat")
		p.b.merge(worktree)
		p.b.sweep()
		equal(t, "the worktree is kept", worktree.has(".env"), own)
		equal(t, "the checkout has the chat's file", p.dst.read(".env") == "changed by the chat", !own)
	}
}

func TestSweepWaitsForAConflictInASubmodule(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.a.init("shop/lib").commit("lib.go", "first")
	p.move().run()
	p.src.write("lib/lib.go", "home")
	p.dst.write("lib/lib.go", "chat")
	equal(t, "conflicts", fmt.Sprint(p.a.merge(p.back().land()).Conflicts), "[lib/lib.go]")
	mentions(t, p.a.sweep(), "not resolved yet")
}

func TestSweepKeepsTheCommitsOfASubmoduleThatIsNoLongerCheckedOut(t *testing.T) {
	t.Parallel()
	for _, committed := range []bool{false, true} {
		p := newPair(t)
		p.dst.remove(".")
		there := p.move().land()
		there.git("submodule", "--quiet", "add", p.a.init("lib").commit().dir, "vendor/lib")
		if committed {
			there.at("vendor/lib").commit("only", "here")
		}
		there.commit().git("submodule", "--quiet", "deinit", "--force", "vendor/lib")
		newMove(p.b, there, p.a).as("chat", p.src).run()
		equal(t, "it says why", strings.Contains(p.b.sweep(), "modules/vendor/lib has commits"), committed)
		equal(t, "the clone is kept", there.has("."), committed)
	}
}

func TestSweepKeepsAFolderWithAnOpenFile(t *testing.T) {
	t.Parallel()
	p, c := newPair(t), newMachine(t)
	there := newMove(p.a, p.src, c).land()
	file, err := os.OpenFile(there.path("api/api.go"), os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	newMove(c, there, p.a).as("chat", p.src).run()
	equal(t, "while it is open", c.sweep(), "clone: a program has api/api.go in it open for writing")
	must(t, file.Close())
	equal(t, "afterwards", c.sweep(), "clone:")
}
