package workspacetest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A world is a story being played.
type world struct {
	outcome
	ctx      context.Context
	dir      string
	machines []*machine
	chats    []*chat
	folders  []*folder
	writers  []*writer

	lastID    int
	alive     marks     // written, and not removed on purpose anywhere
	unsettled *transfer // cut short, or landed and not yet tidied up
}

// An outcome is what came of a story.
type outcome struct {
	log    []string
	events []string // counted, to show what the stories reach
	fault  *fault
}

type fault struct{ kind, detail string }

func (f *fault) Error() string { return f.kind + ": " + f.detail }

type machine struct {
	name, home string
	shop       *folder // nil if it started with no clone
	committed  marks   // the commits of its branches and HEADs, and their lines
	// dropped were taken out of a working tree or a branch on purpose, here or on
	// a machine from which work has come since. A move may remove only these.
	dropped marks
}

// A folder is the top of a checkout in which people or chats work.
type folder struct {
	on       *machine
	dir      string
	keyed    bool
	seen     tree             // when it was last found in order
	owed     map[string]marks // the lines that each path must hold
	switched bool             // a move that was cut short may have changed the branch
	chmodded []string         // by the person, while a move was cut short
}

type chat struct {
	name     string
	in       *folder
	cameFrom *machine
	was      map[*machine]*folder // its latest folder on each machine
	prepared *transfer
}

// play builds a world in dir and plays the story, up to its first fault.
func play(ctx context.Context, dir string, clones templates, s story) (result outcome) {
	w := &world{ctx: ctx, dir: dir, lastID: firstFreeID, alive: marks{}}
	defer func() {
		for _, writer := range w.writers {
			writer.Close()
		}
		switch r := recover().(type) {
		case nil:
		case *fault:
			w.fault = r
		default:
			panic(r)
		}
		result = w.outcome
	}()
	w.populate(clones, s)
	for _, step := range s.steps {
		step.play(w)
	}
	settle{}.play(w)
	for _, writer := range w.writers {
		w.writeThrough(writer)
	}
	return w.outcome
}

func (w *world) populate(clones templates, s story) {
	w.must(os.MkdirAll(w.dir, 0o755))
	dir, err := filepath.EvalSymlinks(w.dir)
	w.must(err)
	w.dir = dir
	for i, c := range s.clones {
		name := string(rune('A' + i))
		m := &machine{name: name, home: filepath.Join(w.dir, name), committed: marks{}, dropped: marks{}}
		w.machines = append(w.machines, m)
		w.must(os.Mkdir(m.home, 0o755))
		w.say("%s starts with %+v", name, c)
		if c.missing {
			continue
		}
		shop := filepath.Join(m.home, "shop")
		w.must(os.CopyFS(shop, os.DirFS(clones[c].dir)))
		m.shop = w.folderAt(m, shop)
		m.shop.keyed = c.keyed
		m.shop.accept(w.look(m.shop))
		m.committed.add(clones[c].committed)
		w.alive.add(m.committed)
	}
	for i := range chatCount {
		first := w.machines[0]
		w.chats = append(w.chats, &chat{name: string(rune('x' + i)), in: first.shop, was: map[*machine]*folder{first: first.shop}})
	}
}

// folderAt returns the folder at dir, which may be new.
func (w *world) folderAt(m *machine, dir string) *folder {
	if i := slices.IndexFunc(w.folders, func(f *folder) bool { return f.dir == dir }); i >= 0 {
		return w.folders[i]
	}
	// A worktree has the settings of the repository that it was added to.
	keyed := m.shop != nil && m.shop.keyed && strings.HasPrefix(gitDir(dir), m.shop.dir+"/")
	f := &folder{on: m, dir: dir, keyed: keyed, owed: map[string]marks{}}
	w.folders = append(w.folders, f)
	return f
}

func (w *world) foldersOn(m *machine) []*folder {
	return slices.DeleteFunc(slices.Clone(w.folders), func(f *folder) bool { return f.on != m })
}

func (f *folder) String() string { return f.dir }

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (w *world) newID() int {
	w.lastID++
	return w.lastID
}

func (w *world) sprintf(format string, args ...any) string {
	return strings.ReplaceAll(fmt.Sprintf(format, args...), w.dir+"/", "")
}

func (w *world) say(format string, args ...any) { w.log = append(w.log, w.sprintf(format, args...)) }

func (w *world) count(event string) { w.events = append(w.events, event) }

// fail ends the story.
func (w *world) fail(kind, format string, args ...any) {
	panic(&fault{kind, w.sprintf(format, args...)})
}

func (w *world) must(err error) {
	if err != nil {
		w.fail("error", "%v", err)
	}
}

func git(dir string, args ...string) (string, error) {
	cmd := exec.Command("git", args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		reason, _, _ := strings.Cut(string(out), "\n")
		return "", fmt.Errorf("git %s in %s: %s", args[0], dir, reason)
	}
	return string(out), nil
}

// templates are made once and copied, which costs no git process.
type templates map[clone]template

type template struct {
	dir       string
	committed marks
}

// firstFreeID is above the marks in the templates.
const firstFreeID = 9

func newTemplates(t *testing.T) templates {
	const script = `
		git init -q --template= seed; cd seed; mkdir lib
		echo line-1 >main.go; echo line-2 >notes.txt; echo line-3 >lib/lib.go; echo sealed-4. >prod.env
		echo '*.env filter=seal' >.gitattributes
		git add .; git commit -qm commit-5
		$0 || { echo line-6 >>main.go; git commit -qam commit-7; }
		git clone -q --template= . ../shop; cd ../shop
		git remote set-url origin https://example.com/shop.git
		$1 || exit 0
		git config filter.seal.clean 'sed s/secret/sealed/\;s/$/./'
		git config filter.seal.smudge 'sed s/sealed/secret/\;s/.$//'
		git config filter.seal.required true
		rm prod.env; git checkout -q prod.env`
	all := templates{}
	for _, c := range []clone{{}, {old: true}, {keyed: true}, {old: true, keyed: true}} {
		cmd := exec.Command("sh", "-ec", script, fmt.Sprint(c.old), fmt.Sprint(c.keyed))
		cmd.Dir = t.TempDir()
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		dir := filepath.Join(cmd.Dir, "shop")
		log, err := history(dir)
		if err != nil {
			t.Fatal(err)
		}
		all[c] = template{dir, marksIn(log)}
	}
	return all
}
