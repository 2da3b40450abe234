package workspace

import (
	"os"
	"testing"

	"baton/client/workspace/internal/tree"
)

func TestFindsTheCheckout(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	previous, known := p.b.clone(p.src, "before"), p.b.clone(p.src, "code/known")
	unrelated := p.b.init("other").commit("x", "y")
	outside := newMachine(t).clone(p.src, "shop")
	m := newMove(p.a, p.src.at("api"), p.b)
	m.Previous, m.Known = previous.path("api"), []string{"/nowhere", unrelated.dir, outside.dir, known.path("api")}
	before := p.b.files()
	for _, want := range []folder{previous, p.dst, known} {
		equal(t, "the folder", m.check().Plan.Dir, want.path("api"))
		equal(t, "files on the target", len(p.b.files()), len(before))
		want.remove(".git")
	}
	equal(t, "the folder", m.land().dir, m.Plan.Fresh+"/api")
}

func TestPlainFolder(t *testing.T) {
	t.Parallel()
	a, b := newMachine(t), newMachine(t)
	m := newMove(a, a.mkdir("notes").write("todo", "x"), b)
	mentions(t, m.tryCheck(), "~/notes", "--cwd")
	b.mkdir("notes")
	equal(t, "the folder", m.land().dir, b.path("notes"))
	mentions(t, m.leftBehind, "not a git repository")
	m.Previous = b.mkdir("before").dir
	equal(t, "the folder", m.land().dir, m.Previous)
	equal(t, "the folder", m.into("~").land().dir, b.dir)
}

func TestCwdIsRefused(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	must(t, os.Symlink(newFolder(t).dir, p.b.path("exit")))
	p.b.init("code/other").commit("src/x", "y")
	for cwd, want := range map[string]string{
		"~/missing":        p.b.path("missing"),
		"shop":             "relative path",
		"~/exit":           "outside the target's roots",
		"~/..":             "outside the target's roots",
		"~/shop/.git":      "outside the target's roots",
		"~/code/other":     "another git repository",
		"~/code/other/src": "another git repository",
		"~/code":           "holds other projects",
		"~":                "holds other projects",
	} {
		mentions(t, p.move().into(cwd).tryCheck(), want, "--cwd")
	}
}

func TestCwdIsASymlinkToAnEmptyFolder(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	dst := p.b.mkdir("builds/7 🚀")
	must(t, os.Symlink(dst.dir, p.b.path("now")))
	p.src.write("draft", "text")
	m := p.move().into("~/now").check().pass()
	equal(t, "a repository appeared early", tree.Exists(dst.path(".git")), false)
	equal(t, "the folder", m.finish().Dir, dst.dir)
	equal(t, "the target", dst.state(), p.src.state())
	equal(t, "the staging clone remains", tree.Exists(m.Plan.Fresh), false)
}

func TestCwdIsAPlainFolderWithFiles(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	copied := p.b.mkdir("copy").write("scratch.txt", "mine", "main.go", p.src.read("main.go"))
	equal(t, "the folder", p.move().into(copied.dir).land().dir, copied.dir)
	equal(t, "the target", copied.state("scratch.txt"), p.src.state())
	equal(t, "scratch.txt", copied.read("scratch.txt"), "mine")

	clash := p.b.mkdir("clash").write("main.go", "mine")
	result := p.move().into(clash.dir).run()
	mentions(t, result.Notes, "main.go is there already", "new clone")
	equal(t, "the clone", folder{t, result.Dir}.state(), p.src.state())
	equal(t, "main.go", clash.read("main.go"), "mine")
	equal(t, "a repository appeared", tree.Exists(clash.path(".git")), false)
}

func TestCwdOnAnotherFileSystem(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	dir, err := os.MkdirTemp("/dev/shm", "workspace") //nolint:usetesting // the place matters
	if err != nil {
		t.Skip("no second file system")
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	p.b.Roots = append(p.b.Roots, dir)
	plain := folder{t, dir}.mkdir("plain")
	p.src.write("draft", "text")
	m := p.move().into(plain.dir).check().pass()
	m.restore()
	m.undo()
	equal(t, "anything remains after undo", len(plain.files()) > 0 || tree.Exists(plain.path(".git")), false)
	equal(t, "the plain folder", p.move().into(plain.dir).land().state(), p.src.state())

	linked := folder{t, dir}.at("linked")
	p.dst.git("switch", "--detach")
	p.dst.git("worktree", "add", linked.dir, "main")
	equal(t, "the linked worktree", p.move().into(linked.dir).land().state(), p.src.state())
}

func TestDamagedDescriptionIsRefused(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	for _, d := range []Description{
		{HomePath: "../x"},
		{HomePath: "/etc"},
		{HomePath: "shop/.git"},
		{Repository: &Repository{Format: "sha1", Subfolder: "../.."}},
		{Repository: &Repository{Format: "md5", Subfolder: "."}},
		{Repository: &Repository{Format: "sha1", Subfolder: ".", Commits: []string{"--all"}}},
	} {
		_, _, err := p.b.Check(t.Context(), Request{Description: d})
		mentions(t, err, "damaged")
	}
}
