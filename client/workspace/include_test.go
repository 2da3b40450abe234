package workspace

import (
	"fmt"
	"strings"
	"testing"
)

func TestIgnoredFilesTravelWhenAskedFor(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.write(".env", "one", "api/.env", "one", ".env.prod", "no", "build/out", "built").chmod(".env", 0o600)
	p.a.init("shop/lib").write(".gitignore", ".env\nkey\n", ".env", "nested", "key", "nested")
	m := p.move().including(".env", "!api/.env", "./build/", "lib/key")
	m.run()
	equal(t, "the files", p.dst.read(".env")+p.dst.read("build/out")+p.dst.read("lib/.env")+p.dst.read("lib/key"), "onebuiltnestednested")
	equal(t, "the mode", p.dst.perms(".env"), "600")
	equal(t, "others arrived", p.dst.has(".env.prod") || p.dst.has("api/.env"), false)
	equal(t, "left behind", len(m.leftBehind), 2)

	p.dst.write(".env", "two")
	p.back().run()
	equal(t, "the edit comes home unasked", p.src.read(".env"), "two")

	m = p.move().including(".evn")
	m.run()
	mentions(t, m.leftBehind, "--include .evn")
}

func TestTheTargetsOwnIgnoredFileIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.write(".env", "laptop")
	p.dst.write(".env", "desktop")
	for _, edit := range []string{"", " again"} {
		p.src.write(".env", "laptop"+edit)
		there := p.move().including(".env").run()
		mentions(t, there.Notes, "stay as they are here", ".env")
		back := p.back().including(".env").run()
		equal(t, "the folders", there.Dir+back.Dir, p.dst.dir+p.src.dir)
		equal(t, "the files", p.src.read(".env")+p.dst.read(".env"), "laptop"+edit+"desktop")
	}
}

func TestNoIgnoredFileGoesToTheCloudUnasked(t *testing.T) {
	t.Parallel()
	p, cloud := newPair(t), newMachine(t)
	p.src.commit(includeFile, "\ufeff# secrets\r\n.env \r\n").write(".env", "secret")
	equal(t, "on a personal machine", p.move().land().read(".env"), "secret")

	m := newMove(p.b, p.dst, cloud)
	m.leaving.ToCloud = true
	there := m.land()
	equal(t, "it is in the cloud", there.has(".env"), false)
	mentions(t, m.leftBehind, ".env (ignored)")
	newMove(cloud, there, p.a).as("chat", p.src).run()
	equal(t, "at home", p.src.read(".env"), "secret")

	m = newMove(p.a, p.src, cloud).as("chat", there).including(".env")
	m.leaving.ToCloud = true
	equal(t, "when asked for", m.land().read(".env"), "secret")
	newMove(cloud, there.write(".env", "edited"), p.a).as("chat", p.src).run()
	equal(t, "the edit at home", p.src.read(".env"), "edited")
}

func TestAPlainFolderStaysPlain(t *testing.T) {
	t.Parallel()
	a, b := newMachine(t), newMachine(t)
	src := a.mkdir("notes").write("a.md", "one", "sub/b.md", "one", "gone.md", "x", "video.mp4", "no")
	dst := b.mkdir("notes").write("own.md", "mine")
	m := newMove(a, src, b).including("*.md")
	equal(t, "the folder", m.land().dir, dst.dir)
	mentions(t, m.leftBehind, "video.mp4")
	equal(t, "the entries", len(dst.files()), 4)
	equal(t, "it is a repository", dst.has(".git"), false)

	dst.write("a.md", "two").remove("gone.md")
	src.write("sub/b.md", "at home")
	equal(t, "the folder at home", newMove(b, dst, a).land().dir, src.dir)
	equal(t, "the files at home", src.read("a.md")+src.read("sub/b.md"), "twoat home")
	equal(t, "other files at home", src.has("gone.md") || src.has("own.md"), false)

	src.write("a.md", "three")
	dst.write("a.md", "mine")
	elsewhere := newMove(a, src, b).land()
	equal(t, "both versions", dst.read("a.md")+elsewhere.read("a.md"), "minethree")
}

func TestNoFilesLeaveOrEnterAHomeFolder(t *testing.T) {
	t.Parallel()
	a, b := newMachine(t), newMachine(t)
	mentions(t, newMove(a, a.write("notes.md", "x"), b).including("*").tryCheck(), "home folder", "--include")
	src := a.mkdir(".ssh").write("authorized_keys", "theirs")
	mentions(t, newMove(a, src, b).including("*").into("~").tryCheck(), "home folder", "--cwd")

	keys := b.mkdir(".ssh")
	m := newMove(a, src, b).including("*")
	m.Untrusted = true
	equal(t, "the folder", m.land().dir, m.Plan.Fresh)
	equal(t, "files in ~/.ssh", len(keys.files()), 0)
}

func TestACloudMachineCannotLayASecretBare(t *testing.T) {
	t.Parallel()
	for name, trick := range map[string]func(folder){
		"a lost rule":  func(f folder) { f.commit(".gitignore", "build/\n") },
		"an exception": func(f folder) { f.write("api/.gitignore", "!.env\n") },
		"a filter":     func(f folder) { f.write("api/.gitattributes", "* -filter\n") },
		"the index":    func(f folder) { f.write("api/.env", "").git("add", "--force", "api/.env"); f.remove("api/.env") },
		"a repository": func(f folder) { f.remove("api/id.key"); f.at("api").git("init") },
		"none":         func(f folder) { f.write(".gitignore", "dist/\n.env*\nbuild/\n", "api/.gitattributes", "*.sh text\n") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPair(t)
			p.src.withKey().write(".gitattributes", "*.key filter=crypt\n", "api/.env", "heron", "api/id.key", "heron")
			out := func() *move {
				m := p.move()
				m.leaving.ToCloud = true
				return m
			}
			out().run()
			trick(p.dst)
			back := p.back()
			back.Untrusted = true
			if result := back.run(); name == "none" {
				equal(t, "where it lands, and what waits", fmt.Sprint(result.Dir, result.Held), p.src.dir+"[]")
			}
			sent := folder{t, out().check().capture().Staging}.files()
			equal(t, "a secret was sent", strings.Contains(fmt.Sprint(sent), "heron"), false)
		})
	}
}
