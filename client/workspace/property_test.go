package workspace

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"baton/client/workspace/internal/tree"

	"pgregory.net/rapid"
)

// Few names, so that files, folders and symlinks keep taking each other's place.
var (
	anyName = rapid.SampledFrom([]string{
		"a", "b", "a/b", "a/b/c", "d/e", "d", "main.go", "api", "sp ace/-🚀", "line\nbreak", `"q\*`, ":(top)x",
	})
	anyContent = rapid.SampledFrom([]string{"", "one\n", "two\n", "dos\r\nline\r\n", "\x00\xff", strings.Repeat("long line\n", 500)})
)

// clear makes room for a file called name.
func (f folder) clear(name string) {
	for p := tree.Path(name).Parent(); p != "."; p = p.Parent() {
		if t := (tree.Tree{Top: f.dir}); t.IsDir(p.Parent()) && !t.IsDir(p) {
			f.remove(string(p))
		}
	}
	f.remove(name)
	f.mkdir(filepath.Dir(name))
}

// scramble does what people do in a checkout. Git may refuse a step.
func scramble(t *rapid.T, f folder, most int) {
	for range rapid.IntRange(0, most).Draw(t, "steps") {
		name := anyName.Draw(t, "name")
		put := func() {
			f.clear(name)
			f.write(name, anyContent.Draw(t, "content"))
		}
		try := func(args ...string) { _, _ = f.tryGit(args...) }
		switch rapid.SampledFrom([]string{
			"write", "stage", "commit", "exec", "link", "delete", "intend",
			"stage all", "untrack", "rename", "amend", "branch", "detach", "write",
		}).Draw(t, "step") {
		case "write":
			put()
		case "exec":
			put()
			must(t, os.Chmod(f.path(name), 0o755))
		case "link":
			f.clear(name)
			must(t, os.Symlink(rapid.SampledFrom([]string{"nowhere", "api", ".git"}).Draw(t, "target"), f.path(name)))
		case "delete":
			f.clear(name)
		case "stage":
			put()
			try("add", "--", name)
		case "intend":
			put()
			try("add", "--intent-to-add", "--", name)
		case "stage all":
			try("add", "--all")
		case "untrack":
			try("rm", "-rf", "--cached", "--", name)
		case "rename":
			try("mv", "--", name, "renamed")
		case "commit":
			put()
			try("add", "--", name)
			try("commit", "-m", f.dir)
		case "amend":
			try("commit", "--amend", "--allow-empty", "-m", "amended "+f.dir)
		case "branch":
			try("switch", "-C", rapid.SampledFrom([]string{"main", "fix", "fix/it"}).Draw(t, "branch"))
		case "detach":
			try("switch", "--detach")
		}
	}
}

func TestAnyStateArrivesAndReturns(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		a, b := newMachine(t), newMachine(t)
		src := a.init("shop")
		if rapid.IntRange(0, 4).Draw(t, "unborn") < 4 {
			src.commit("main.go", "package main\n", "api/api.go", "package api\n", "b", "")
			if rapid.Bool().Draw(t, "shared") {
				b.clone(src, "shop")
			}
		}
		scramble(t, src, 12)
		m := newMove(a, src, b).check()
		if rapid.Bool().Draw(t, "live pass") {
			m.pass()
			scramble(t, src, 5)
		}
		want := src.everything()
		dst := folder{t, m.pass().finish().Dir}
		equal(t, "the source", src.everything(), want)
		if dst.dir == m.Plan.Dir {
			equal(t, "the target", dst.state(), src.state())
		} else { // the source rewrote a branch that the target has
			equal(t, "the new worktree", dst.work(), src.work())
		}

		scramble(t, dst, 8)
		back := newMove(b, dst, a)
		back.Previous = src.dir
		result := back.run()
		equal(t, "the work at home", folder{t, result.Dir}.work(), dst.work())
		if result.Dir != src.dir { // only an older branch of the person's may stand in the way
			mentions(t, result.Notes[0], "because the branch")
		}
	})
}

func TestNothingOfTheTargetIsLost(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		p := newPair(t)
		scramble(t, p.src, 8)
		if rapid.Bool().Draw(t, "ignores") {
			p.dst.write(".git/info/exclude", "a\nd/\n")
		}
		p.dst.write("scratch.txt", "mine", ".env", "secret")
		scramble(t, p.dst, 3)
		m := p.move().check().pass()
		scramble(t, p.dst, 1)
		p.dst.git("update-ref", "-d", "refs/baton/incoming/"+m.Plan.Tag)
		before, files, commits := p.dst.everything(), p.dst.files(), p.dst.git("rev-list", "HEAD", "--branches")
		committed := newMachine(t).clone(p.dst, "copy").files()
		staged := strings.Split(p.dst.git("diff", "--cached", "--name-only", "-z", "--no-renames", "--diff-filter=d"), "\x00")
		index := func() (entries []string) {
			for _, name := range slices.DeleteFunc(slices.Clone(staged), func(s string) bool { return s == "" }) {
				entries = append(entries, p.dst.git("ls-files", "--stage", "--", name))
			}
			return entries
		}
		wantIndex := index()

		result := m.restore()
		now := p.dst.files()
		for _, name := range slices.Sorted(maps.Keys(files)) {
			if files[name] != committed[name] {
				equal(t, fmt.Sprintf("the target's %q", name), now[name], files[name])
			}
		}
		equal(t, "the target's staged files", fmt.Sprint(index()), fmt.Sprint(wantIndex))
		mentions(t, p.dst.git("rev-list", "HEAD", "--branches", "--remotes"), strings.Fields(commits)...)
		arrived := folder{t, result.Dir}.files()
		for name, want := range p.src.files() {
			equal(t, fmt.Sprintf("the chat's %q", name), arrived[name], want)
		}

		m.undo()
		equal(t, "the target after undo", p.dst.everything(), before)
		equal(t, "a new worktree remains", tree.Exists(m.Plan.Fresh), false)
	})
}
