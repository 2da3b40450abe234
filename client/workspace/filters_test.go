package workspace

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
)

const rot13 = "tr a-z n-za-m"

func (f folder) withKey() folder {
	for _, setting := range [][2]string{{"clean", rot13}, {"smudge", rot13}, {"required", "true"}} {
		f.git("config", "filter.crypt."+setting[0], setting[1])
	}
	return f
}

func encrypted(t tb) (a machine, src folder) {
	a = newMachine(t)
	return a, a.init("shop").withKey().commit(".gitattributes", "*.env filter=crypt\n", "prod.env", "secret\n")
}

func TestOnlyCipherTextReachesATargetWithoutTheFilter(t *testing.T) {
	t.Parallel()
	a, src := encrypted(t)
	src.write("prod.env", "edited\n", "sub/new.env", "fresh\n")
	b := newMachine(t)
	m := newMove(a, src, b)
	there := m.land()
	mentions(t, m.leftBehind, "*.env (as it is after its git filter")
	equal(t, "the files there", there.read("prod.env")+there.read("sub/new.env"), "rqvgrq\nserfu\n")
	equal(t, "plain text was sent", strings.Contains(fmt.Sprint(folder{t, m.Staging}.files()), "edited"), false)

	there.commit().write("sub/new.env", "ntnva\n")
	equal(t, "the folder", newMove(b, there, a).as("chat", src).land().dir, src.dir)
	equal(t, "the commit", src.git("show", "HEAD:prod.env"), "rqvgrq")
	equal(t, "the files at home", src.read("prod.env")+src.read("sub/new.env"), "edited\nagain\n")
}

func TestTheTargetsFiltersRun(t *testing.T) {
	t.Parallel()
	for _, place := range []string{"checkout", "worktree"} {
		a, src := encrypted(t)
		b := newMachine(t)
		dst := b.clone(src, "shop").withKey().write("prod.env", "secret\n")
		dst.git("add", "prod.env")
		dst.write("prod.env", "secret\n") // git must run the filter to see that it is clean
		if place == "worktree" {
			dst.write(".gitattributes", "*.env filter=crypt\n# mine\n")
		}
		src.commit(".gitattributes", "*.env filter=crypt\n*.key filter=crypt\n", "id.key", "committed\n").write("new.key", "untracked\n")
		there := newMove(a, src, b).land()
		equal(t, "in the checkout", there.dir == dst.dir, place == "checkout")
		equal(t, "the "+place, there.work(), src.work())
		equal(t, "its status", there.git("status", "--short"), "?? new.key")
	}
}

func TestWhatAFilterDropsTravelsWhereBothHaveIt(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	for _, f := range []folder{p.src, p.dst} {
		f.git("config", "filter.strip.clean", "grep -v output")
	}
	p.src.commit(".gitattributes", "*.nb filter=strip\n").write("a.nb", "code\noutput\n")
	equal(t, "the notebook", p.move().land().read("a.nb"), "code\noutput\n")
}

func TestAFilterThatOnlyTheSourceAppliesSendsNoPlainTextToDisk(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.dst.withKey()
	p.src.withKey().write(".git/info/attributes", "*.key filter=crypt\n", "id.key", "secret\n")
	equal(t, "the file", p.move().land().read("id.key"), "frperg\n")
}

func TestLFSObjectsTravelOnce(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	store := func(content string) (pointer, file string) {
		oid := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
		file = ".git/lfs/objects/" + oid[:2] + "/" + oid[2:4] + "/" + oid
		p.src.write(file, content)
		return fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", oid, len(content)), file
	}
	picture := noise(100_000)
	pointer, file := store(picture)
	_, older := store("an older picture")
	p.src.commit(".gitattributes", "*.psd filter=lfs\n", "a.psd", pointer)
	m := p.move()
	m.run()
	equal(t, "the object", p.dst.read(file) == picture, true)
	equal(t, "the older one arrived", p.dst.has(older), false)
	mentions(t, m.leftBehind, "Git LFS objects that the checked-out files do not use (1)")
	back := p.back()
	back.run()
	atMost(t, "bytes on the way back", back.bytes(), 2000)

	p.dst.remove(file)
	p.src.write(file, "not what its name says")
	mentions(t, p.move().check().capture().Receive(t.Context()), "is damaged")
}
