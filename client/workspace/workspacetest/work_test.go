package workspacetest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// work is something that a person, an agent or a program does in a folder.
type work struct {
	deed    deed
	path    string
	variant int

	chat      int  // it happens in this chat's folder,
	elsewhere bool // or in any other
	folder    int
}

type deed func(*world, *folder, work)

var allDeeds = []deed{
	overwrite, remove, stage, stage, commit, amend, amend, holdOpen, holdOpen, ignore, ignore,
	skipWorktree, initSubfolder, chmod, chmod, switchBranch, wipe,
}

func (k work) play(w *world) {
	f := w.chats[k.chat].in
	if k.elsewhere {
		others := slices.DeleteFunc(slices.Clone(w.folders), func(other *folder) bool { return other == f })
		if len(others) > 0 {
			f = others[k.folder%len(others)]
		}
	}
	if isSecret(k.path) && !f.keyed {
		k.path = "notes.txt" // nobody edits cipher text
	}
	k.deed(w, f, k)
}

func isSecret(path string) bool { return strings.HasSuffix(path, ".env") }

// newLine makes a line for the file at path.
func (w *world) newLine(path string) string {
	line := fmt.Sprint("line-", w.newID())
	if isSecret(path) {
		line = fmt.Sprint("secret-", w.lastID)
	}
	w.alive[line] = true
	return line
}

func (w *world) open(path string, flag int) *os.File {
	w.must(os.MkdirAll(filepath.Dir(path), 0o755))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o644)
	w.must(err)
	return file
}

func (w *world) write(path string, flag int, text string) {
	file := w.open(path, flag)
	defer file.Close()
	_, err := fmt.Fprintln(file, text)
	w.must(err)
}

// run reports whether git did as it was asked. People's commands fail too.
func (w *world) run(dir string, args ...string) bool {
	w.say("%s: git %s", dir, strings.Join(args, " "))
	_, err := git(dir, args...)
	if err != nil {
		w.say("    %v", err)
		w.count("git " + args[0] + " failed")
	} else {
		w.count("git " + args[0])
	}
	return err == nil
}

func appendLine(w *world, f *folder, k work) {
	line := w.newLine(k.path)
	w.say("%v: echo %s >>%s", f, line, k.path)
	w.onPurpose(f, func() { w.write(f.path(k.path), os.O_APPEND, line) })
}

func overwrite(w *world, f *folder, k work) {
	line := w.newLine(k.path)
	w.say("%v: echo %s >%s", f, line, k.path)
	w.destroy(f, func() { w.write(f.path(k.path), os.O_TRUNC, line) })
}

func remove(w *world, f *folder, k work) {
	w.say("%v: rm -f %s", f, k.path)
	w.destroy(f, func() { w.must(os.RemoveAll(f.path(k.path))) })
}

func stage(w *world, f *folder, k work) {
	if exists(f.path(k.path)) {
		w.run(f.dir, "add", []string{"--force", "--force", "--intent-to-add"}[k.variant%3], k.path)
	}
}

func commit(w *world, f *folder, k work) {
	if k.variant%2 == 0 {
		w.run(f.dir, "add", "--all")
	}
	w.commit(f, f.dir, "--all")
}

func amend(w *world, f *folder, _ work) {
	old, err := git(f.dir, "log", "-1", "--format=%s")
	if err == nil && w.commit(f, f.dir, "--all", "--amend") {
		f.on.dropped.add(marksIn(old))
		w.alive = w.alive.without(marksIn(old))
	}
}

func (w *world) commit(f *folder, dir string, options ...string) bool {
	name := fmt.Sprint("commit-", w.newID())
	if !w.run(dir, append([]string{"commit", "-q", "--allow-empty", "-m", name}, options...)...) {
		return false
	}
	w.alive[name], f.on.committed[name] = true, true
	return true
}

func ignore(w *world, f *folder, k work) {
	pattern := k.path
	if dir := filepath.Dir(k.path); dir != "." && k.variant%3 == 0 {
		pattern = dir + "/"
	}
	if k.variant%2 == 0 && !isWorktree(f.dir) {
		w.say("%v: echo %s >>.git/info/exclude", f, pattern)
		w.write(f.path(".git/info/exclude"), os.O_APPEND, pattern)
		return
	}
	line := w.newLine(".gitignore")
	w.say("%v: echo %s >>.gitignore # %s", f, pattern, line)
	w.onPurpose(f, func() { w.write(f.path(".gitignore"), os.O_APPEND, "# "+line+"\n"+pattern) })
}

func skipWorktree(w *world, f *folder, k work) {
	if exists(f.path(k.path)) {
		w.run(f.dir, "update-index", []string{"--skip-worktree", "--skip-worktree", "--assume-unchanged"}[k.variant%3], k.path)
	}
}

func initSubfolder(w *world, f *folder, k work) {
	dir := f.path("data")
	if strings.HasPrefix(k.path, "lib/") {
		dir = f.path("lib")
	}
	w.onPurpose(f, func() { w.must(os.MkdirAll(dir, 0o755)) })
	if w.run(dir, "init", "-q", "--template=") && k.variant%2 == 0 && w.run(dir, "add", ".") {
		w.commit(f, dir)
	}
}

func chmod(w *world, f *folder, k work) {
	path, mode := k.path, []fs.FileMode{0o600, 0o640, 0o700, 0o755}[k.variant%4]
	if dir := filepath.Dir(path); dir != "." && k.variant%3 == 0 {
		path, mode = dir, 0o700
	}
	if exists(f.path(path)) {
		w.say("%v: chmod %o %s", f, mode, path)
		w.onPurpose(f, func() { w.must(os.Chmod(f.path(path), mode)) })
		if w.unsettled != nil {
			f.chmodded = append(f.chmodded, path)
		}
	}
}

// switchBranch takes lines out of the working tree, and they must live on in their commits.
func switchBranch(w *world, f *folder, k work) {
	args := [][]string{{"-b", "topic"}, {"-b", fmt.Sprint("topic", w.newID())}, {"main"}}[k.variant%3]
	w.onPurpose(f, func() { w.run(f.dir, append([]string{"checkout", "-q", "--no-overwrite-ignore"}, args...)...) })
}

func wipe(w *world, f *folder, k work) {
	w.destroy(f, func() { w.run(f.dir, [][]string{{"reset", "-q", "--hard"}, {"clean", "-qfd"}}[k.variant%2]...) })
}

// A writer is a program that keeps a file open, as a logger or a database does.
type writer struct {
	*os.File
	in   *folder
	path string
}

// holdOpen starts a writer. Each writes a line after every move to its machine.
func holdOpen(w *world, f *folder, k work) {
	w.say("%v: a program opens %s", f, k.path)
	w.onPurpose(f, func() { w.writers = append(w.writers, &writer{w.open(f.path(k.path), os.O_APPEND), f, k.path}) })
}

func (w *world) writeThrough(p *writer) {
	line := w.newLine(p.path)
	w.say("%v: the program appends %s to %s", p.in, line, p.path)
	w.count("write through an open file")
	if !p.attached() {
		w.fail("write lost", "%s in %v is no longer the file that a program has open", p.path, p.in)
	}
	w.onPurpose(p.in, func() {
		_, err := fmt.Fprintln(p, line)
		w.must(err)
	})
}

// attached reports whether the writer's file still has its name.
func (p *writer) attached() bool {
	held, err := p.Stat()
	named, _ := os.Stat(p.in.path(p.path))
	return err == nil && os.SameFile(held, named)
}
