package workspace

import (
	"path/filepath"
	"testing"

	"baton/client/workspace/internal/crash/crashtest"
	"baton/client/workspace/internal/tree"
)

// returning is a chat on its way home, with every kind of step to take there.
func returning(t tb) pair {
	p := newPair(t)
	p.src.write("main.go", "left", "dropped", "soon")
	p.move().run()
	p.dst.git("switch", "-c", "fix", "--track", "main")
	p.dst.remove("dropped")
	p.dst.commit("main.go", "committed").remove("api")
	p.dst.write("api", "now a file", "intended", "x").git("add", "-N", "intended")
	return p
}

func TestCrashAtAnyPoint(t *testing.T) {
	for _, place := range []string{"checkout", "worktree", "clone", "plain"} {
		t.Run(place, func(t *testing.T) {
			p := returning(t)
			to, cwd := p.a, ""
			switch place {
			case "worktree":
				p.src.write("main.go", "mine")
			case "clone":
				to = newMachine(t)
			case "plain":
				cwd = p.a.mkdir("plain").write("scratch.txt", "mine").dir
			}
			seen := func() string {
				litter, _ := filepath.Glob(to.path("*/.git/baton*"))
				fresh, _ := filepath.Glob(to.Workspaces + "/shop*")
				equal(t, "leftovers", len(litter)+len(fresh), 0)
				equal(t, "a lock or a repository remains",
					tree.Exists(p.src.path(".git/index.lock")) || tree.Exists(p.a.path("plain/.git")), false)
				return p.src.everything()
			}
			before, want := seen(), p.dst.work()
			m := newMove(p.b, p.dst, to).into(cwd).check().capture()
			for n := 1; crashtest.At(n, func() { m.restore() }); n++ {
				if n%2 == 0 {
					equal(t, "a repeated restore", folder{t, m.restore().Dir}.work("scratch.txt"), want)
					crashtest.At(n/2, m.undo)
				}
				m.undo()
				equal(t, "after undo", seen(), before)
			}
			equal(t, "the last restore", folder{t, m.finish().Dir}.work("scratch.txt"), want)
		})
	}
}

func TestUndoKeepsLaterWork(t *testing.T) {
	t.Parallel()
	p := returning(t)
	m := p.back().check().pass()
	m.restore()
	p.src.write("main.go", "by the person")
	m.undo()
	equal(t, "main.go", p.src.read("main.go"), "by the person")
	equal(t, "the rest", p.src.read("dropped")+p.src.read("api/api.go"), "soonpackage api\n")
	equal(t, "the older main.go", m.saved(p.src).read("files/main.go"), "left")

	for _, work := range []func(folder){
		func(f folder) { f.write("new", "by the person") },
		func(f folder) { f.commit("new", "by the person") },
	} {
		m := newMove(p.b, p.dst, newMachine(t)).check().pass()
		clone := folder{t, m.restore().Dir}
		work(clone)
		m.undo()
		m.undo()
		equal(t, "the person's file", clone.read("new"), "by the person")
	}
}

func TestEditDuringTheRestoreIsKept(t *testing.T) {
	for when, n := range map[string]int{"just after the scan": 1, "between the survey and the swap": 2} {
		p := newPair(t)
		p.src.write("main.go", "by the chat", "api/api.go", "by the chat")
		m := p.move().check().pass()
		var result Result
		crashtest.During(n, func() { result = m.finish() }, func() { p.dst.write("main.go", "by the person") })
		equal(t, "the checkout, edited "+when, p.dst.read("main.go")+p.dst.read("api/api.go"), "by the personpackage api\n")
		mentions(t, result.Notes, "main.go changed during the move")
		equal(t, "the worktree", folder{t, result.Dir}.work(), p.src.work())
	}
}

func TestConvertedFileIsNotTakenForAnEdit(t *testing.T) {
	t.Parallel()
	a, b := newMachine(t), newMachine(t)
	src := a.init("shop").commit("main.go", "one\n")
	dst := b.clone(src, "shop", "--config=core.autocrlf=true")
	equal(t, "the folder", newMove(a, src.commit("main.go", "two\n"), b).land().dir, dst.dir)
	equal(t, "main.go", dst.read("main.go"), "two\r\n")
}
