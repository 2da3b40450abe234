package workspace

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"baton/client/workspace/internal/crash/crashtest"
)

// away is a chat that has left with an edit and an untracked file.
func away(t tb) pair {
	p := newPair(t)
	p.src.write("main.go", "one\n", "NOTES", "one\n")
	p.move().run()
	return p
}

func TestEditsOnBothSidesMeetInTheCheckout(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		atHome func(folder)
		status string
	}{
		"another file":       {func(f folder) { f.write("api/api.go", "typo") }, " M api/api.go\n M main.go\n?? NOTES\n?? new"},
		"a staged file":      {func(f folder) { f.write("mine", "x").git("add", "mine") }, " M main.go\nA  mine\n?? NOTES\n?? new"},
		"the same edit":      {func(f folder) { f.write("main.go", "two\n") }, " M main.go\n?? NOTES\n?? new"},
		"a commit of it all": {func(f folder) { f.commit() }, " M main.go\n?? new"},
		"git stash":          {func(f folder) { f.git("stash", "--include-untracked") }, " M main.go\n?? NOTES\n?? new"},
		"git checkout":       {func(f folder) { f.git("checkout", "."); f.write("api/api.go", "typo") }, " M api/api.go\n M main.go\n?? NOTES\n?? new"},
		"a new branch":       {func(f folder) { f.git("switch", "-c", "mine") }, " M main.go\n?? NOTES\n?? new"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := away(t)
			p.dst.write("main.go", "two\n", "new", "file")
			c.atHome(p.src)
			equal(t, "the folder", p.back().land().dir, p.src.dir)
			equal(t, "the status", p.src.git("status", "--short"), c.status)
			equal(t, "the files", p.src.read("main.go")+p.src.read("NOTES"), "two\none\n")
		})
	}
}

func TestADeletionTravelsAndADeletionHereStays(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.write("a", "1", "b", "2", "c", "3")
	p.move().run()
	p.src.remove("a")
	p.dst.remove("b")
	mentions(t, p.back().run().Notes, "stay as they are here", ": a.")
	equal(t, "the status", p.src.git("status", "--short"), "?? c")
}

func TestAHopWithoutTheWorkspaceBreaksTheDescent(t *testing.T) {
	t.Parallel()
	p, c := newPair(t), newMachine(t)
	older := c.clone(p.src, "shop")
	before := p.src.commit("unpushed", "commit").write("main.go", "edited").state()
	p.move().run()
	hop := newMove(p.b, p.dst, c)
	hop.leaving.NoWorkspace = true
	hop.run()
	home := newMove(c, older, p.a).as("chat", p.src)
	equal(t, "the folder", home.land().dir, home.Plan.Fresh)
	equal(t, "home", p.src.state(), before)
}

func TestAWipedCopyDestroysNothing(t *testing.T) {
	t.Parallel()
	for name, wipe := range map[string][]string{"stash": {"stash", "--include-untracked"}, "reset": {"reset", "--hard", "origin/main"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t)
			if name == "reset" {
				p.src.commit("unpushed", "commit")
			}
			before := p.src.write("main.go", "edited", "NOTES", "text").state()
			p.move().run()
			p.back().run()
			p.dst.git(wipe...)
			p.back().as("new").run()
			equal(t, "home", p.src.state(), before)
		})
	}
}

func TestAbsentIsNotDeleted(t *testing.T) {
	t.Parallel()
	for name, hide := range map[string]func(folder){
		"ignored": func(f folder) {
			for i := range maxIgnored + 1 {
				f.write(fmt.Sprint(".env", i), "")
			}
			f.write(".git/info/exclude", "notes/\n")
		},
		"git init":         func(f folder) { f.git("init", "--quiet", "notes") },
		"skip-worktree":    func(f folder) { f.git("update-index", "--skip-worktree", "main.go") },
		"assume-unchanged": func(f folder) { f.git("update-index", "--assume-unchanged", "main.go") },
		"untracked":        func(f folder) { f.write(".git/info/exclude", "main.go\n").git("rm", "--cached", "--force", "main.go") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t)
			p.src.write("main.go", "one", "notes/a", "one")
			p.move().run()
			hide(p.dst.write("main.go", "two", "notes/a", "two"))
			equal(t, "the folder", p.back().land().dir, p.src.dir)
			equal(t, "the files", p.src.read("main.go")+p.src.read("notes/a"), "twotwo")
		})
	}
}

func TestLeftoversAreNotThePersonsWork(t *testing.T) {
	t.Parallel()
	p := away(t)
	p.back().run()
	p.src.commit("main.go", "committed")
	equal(t, "the folder", p.move().as("new").land().dir, p.dst.dir)
	equal(t, "the target", p.dst.state(), p.src.state())
}

func TestSiblingsShareAFolder(t *testing.T) {
	t.Parallel()
	for _, place := range []string{"clone", "worktree"} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			p := newPair(t)
			if p.dst.write("api/api.go", "mine"); place == "clone" {
				p.dst.remove(".")
			}
			p.src.write("main.go", "one")
			moves := []*move{p.move().as("x").check().pass(), p.move().as("y").check().pass(), p.move().as("z").check().pass()}
			there := folder{t, moves[1].finish().Dir}
			there.write("by y", "y")
			for _, m := range []*move{moves[0], moves[2]} {
				equal(t, "the folder", m.beside(there).finish().Dir, there.dir)
			}
			equal(t, "the work", there.read("main.go")+there.read("by y"), "oney")

			newMove(p.b, there, p.a).as("x", p.src).run()
			p.src.write("main.go", "two")
			equal(t, "the folder at home", newMove(p.b, there, p.a).as("y", p.src).beside(p.src).land().dir, p.src.dir)
			equal(t, "the work at home", p.src.read("main.go")+p.src.read("by y"), "twoy")
			made, _ := os.ReadDir(p.b.Workspaces)
			equal(t, "the last of Baton's folders", p.b.Workspaces+"/"+made[len(made)-1].Name(), there.dir)
			equal(t, "the one before it", made[len(made)-2].Name()[0], '.')
		})
	}
}

func TestSiblingsMeetOnAThirdMachine(t *testing.T) {
	t.Parallel()
	p, c := away(t), newMachine(t)
	there := newMove(p.b, p.dst.write("NOTES", "two\n"), c).land()
	p.src.write("main.go", "three\n")
	equal(t, "the folder", newMove(p.a, p.src, c).as("y").beside(there).land().dir, there.dir)
	equal(t, "the work", there.read("NOTES")+there.read("main.go"), "two\nthree\n")
}

func TestAnUnsettledRestoreIsSettledFirst(t *testing.T) {
	t.Parallel()
	for _, landed := range []bool{false, true} {
		p := newPair(t)
		p.src.write("draft", "text")
		x := p.move().as("x").check().pass()
		x.restore()
		_, err := p.back().as("y").check().leaving.Capture(t.Context(), Have{})
		mentions(t, err, "a chat is arriving")

		p.b.Landed = func(move, chat string) (bool, error) {
			equal(t, "the move that is asked about", move+chat, x.Move+"x")
			return landed, nil
		}
		equal(t, "the sibling's folder has the draft", newMove(p.b, p.dst, newMachine(t)).as("y").land().has("draft"), landed)
		equal(t, "the checkout has the draft", p.dst.has("draft"), landed)
	}
}

func TestARefusedChatTakesNothingFromItsSibling(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.b.Landed = func(string, string) (bool, error) { return false, nil }
	p.src.write("a", "1", "b", "2")
	x, y := p.move().as("x").check().pass(), p.move().as("y").check().pass()
	refused, sibling := errors.New("the name is taken"), make(chan error)
	err := x.Restore(t.Context(), func(Result) error {
		go func() { _, err := y.tryRestore(); sibling <- err }()
		return refused
	})
	equal(t, "the error", err, refused)
	must(t, <-sibling)
	x.undo()
	equal(t, "the target", folder{t, y.finish().Dir}.state(), p.src.state())
}

func TestAnAppendAtAnyMomentIsKept(t *testing.T) {
	appendTo := func(f folder) {
		file, err := os.OpenFile(f.path("NOTES"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
		must(t, err)
		_, err = file.WriteString("more\n")
		must(t, errors.Join(err, file.Close()))
	}
	for n, appended := 1, true; appended; n++ {
		p := away(t)
		p.dst.write("NOTES", "one\ntwo\n")
		m := p.back().check().pass()
		appended = false
		var result Result
		crashtest.During(n, func() { result = m.restore() }, func() { appendTo(p.src); appended = true })
		if want := map[bool]string{true: "one\ntwo\nmore\n", false: "one\nmore\n"}; appended {
			equal(t, fmt.Sprint("NOTES after an append at point ", n), p.src.read("NOTES"), want[result.Dir == p.src.dir])
		}
	}
}

func TestAnOpenFileIsNotReplaced(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(folder){
		"edited":  func(f folder) { f.write("NOTES", "two\n") },
		"deleted": func(f folder) { f.remove("NOTES") },
	} {
		p := away(t)
		file, err := os.OpenFile(p.src.path("NOTES"), os.O_WRONLY|os.O_APPEND, 0)
		must(t, err)
		change(p.dst)
		mentions(t, p.back().run().Notes, "NOTES open for writing")
		_, err = file.WriteString("later\n")
		must(t, errors.Join(err, file.Close()))
		equal(t, "the file that was "+name, p.src.read("NOTES"), "one\nlater\n")
	}
}

func TestPermissionsNeverWiden(t *testing.T) {
	t.Parallel()
	names := []string{"api/api.go", "notes", "keys", "keys/id", "committed"}
	for _, place := range []string{"checkout", "clone"} {
		p := newPair(t)
		if place == "clone" {
			p.dst.remove(".")
		}
		p.src.commit("committed", "x").write("notes", "x", "keys/id", "x")
		p.src.chmod("api/api.go", 0o600).chmod("notes", 0o640).chmod("keys", 0o700).chmod("committed", 0o600)
		want := p.src.perms(names...)
		there := p.move().land()
		equal(t, "new files in the "+place, there.perms(names[1:]...), p.src.perms(names[1:]...))
		there.write("api/api.go", "y", "notes", "y", "committed", "y", "keys/other", "y").remove("keys/id")
		newMove(p.b, there.write("keys/id", "y").chmod("notes", 0o644), p.a).as("chat", p.src).run()
		equal(t, "at home", p.src.perms(names...), want)
		equal(t, "the edit", p.src.read("api/api.go"), "y")
	}
}

func TestAStandbyOutlivesGitGC(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.commit("new", "commit").write("staged", "one", "draft", "text").git("add", "staged")
	m := p.move().check().pass()
	p.dst.git("update-ref", "-d", "refs/baton/incoming/"+m.Plan.Tag)
	p.dst.git("gc", "--quiet", "--prune=now")
	equal(t, "stale", m.Stale(), false)
	equal(t, "the target", folder{t, m.pass().finish().Dir}.state(), p.src.state())

	m = p.move().check().pass()
	p.dst.remove(".")
	equal(t, "stale without the checkout", m.Stale(), true)
}

func TestANewCloneCommitsAsTheSourceDid(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.write(".git/work", "[user]\n\tname = At Work\n\temail = work@example.com\n").git("config", "includeIf.gitdir:shop/.path", "work")
	clone := newMove(p.a, p.src, newMachine(t)).land()
	equal(t, "the author", clone.git("config", "--local", "--get-regexp", "user"), "user.name At Work\nuser.email work@example.com")
}

func TestRoundTripsLeaveLittle(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	var files []int
	for i := range 2 * maxSaved {
		p.src.write("main.go", fmt.Sprint("a", i), "staged", "x").git("add", "staged")
		p.move().run()
		p.dst.write("main.go", fmt.Sprint("b", i))
		p.back().run()
		files = append(files, len(p.a.files())+len(p.src.at(".git").files()))
	}
	equal(t, "files after twice the trips", files[len(files)-1], files[maxSaved])
}
