package workspacetest

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// The oracle knows nothing of states or bases. It keeps, for each path of each
// folder, the lines that are owed there, and asks after whatever Baton does:
//
//   - Is each owed line there, and each commit still on a branch or a HEAD?
//   - Does the chat's new folder have what the old one had, or was it named?
//   - Is all that nobody removed on purpose still somewhere?
//   - Can anyone read more than before, by a file's mode or a secret's plain text?

// onPurpose runs a deed, and takes what it does to the folder as meant. It
// returns the lines that the deed took out.
func (w *world) onPurpose(f *folder, deed func()) (removed marks) {
	attached := slices.DeleteFunc(slices.Clone(w.writers), func(p *writer) bool { return !p.attached() })
	before := w.look(f)
	deed()
	after := w.look(f)
	for _, p := range attached {
		if !p.attached() {
			p.Close()
			w.writers = slices.DeleteFunc(w.writers, func(other *writer) bool { return other == p })
		}
	}
	for path := range joined(before.files, after.files) {
		if before.files[path] == after.files[path] {
			continue
		}
		f.owe(path, after.lines(path).without(before.lines(path)))
		delete(f.seen.files, path)
		if now, ok := after.files[path]; ok && !w.inDoubt(f.on) {
			f.seen.files[path] = now
		}
	}
	if after.branch != before.branch {
		f.seen.branch = after.branch
	}
	removed = before.allLines().without(after.allLines())
	f.on.dropped.add(removed)
	return removed
}

// destroy runs a deed after which the lines that it removes need not be anywhere.
func (w *world) destroy(f *folder, deed func()) { w.alive = w.alive.without(w.onPurpose(f, deed)) }

func joined(a, b map[string]file) map[string]file {
	all := maps.Clone(a)
	maps.Copy(all, b)
	return all
}

func (f *folder) owe(path string, lines marks) {
	if f.owed[path] == nil {
		f.owed[path] = marks{}
	}
	f.owed[path].add(lines)
}

// accept makes all that is in the folder owed.
func (f *folder) accept(now tree) {
	f.seen, f.owed, f.switched, f.chmodded = now, map[string]marks{}, false, nil
	for path := range now.files {
		f.owe(path, now.lines(path))
	}
}

// inDoubt reports whether a restore on m was cut short, and may yet go either way.
func (w *world) inDoubt(m *machine) bool {
	t := w.unsettled
	return t != nil && t.to == m && !t.landed
}

// audit checks a machine after Baton has worked on it. While a restore there is
// in doubt, only the folders in sure can be judged.
func (w *world) audit(m *machine, sure ...*folder) {
	if !w.inDoubt(m) {
		sure = w.foldersOn(m)
		w.checkCommits(m)
	}
	for _, f := range sure {
		now := w.look(f)
		w.checkLines(f, now)
		w.checkModes(f, now)
		w.checkSecrets(f, now)
		if lock := filepath.Join(gitDir(f.dir), "index.lock"); exists(lock) {
			w.fail("lock left", "%s", lock)
		}
		f.accept(now)
	}
	if w.unsettled == nil {
		w.checkAlive()
	}
}

// readCommits returns the commits on a machine, and their lines.
func (w *world) readCommits(m *machine) marks {
	found := marks{}
	for _, f := range w.foldersOn(m) {
		for _, dir := range append(w.look(f).nested, f.dir) {
			if isWorktree(dir) {
				continue // its repository's history covers it
			}
			log, err := history(dir)
			w.must(err)
			if strings.Contains(log, "secret-") {
				w.fail("plain text committed", "in %s:\n%s", dir, log)
			}
			found.add(marksIn(log))
		}
	}
	return found
}

func (w *world) checkCommits(m *machine) {
	now := w.readCommits(m)
	for name := range m.committed.without(now, m.dropped) {
		if strings.HasPrefix(name, "commit") {
			w.fail("commit lost", "no branch or HEAD on %s has %s", m.name, name)
		}
	}
	m.committed = now
}

func (w *world) checkLines(f *folder, now tree) {
	for _, path := range slices.Sorted(maps.Keys(f.owed)) {
		missing := f.owed[path].without(now.lines(path), f.on.dropped)
		if len(missing) > 0 && (f.switched || now.branch != f.seen.branch) && len(missing.without(w.readCommits(f.on))) == 0 {
			f.on.dropped.add(missing) // they stay on the branch that was here before
		} else if len(missing) > 0 {
			w.fail("line removed", "%s lacks %v", f.path(path), missing)
		}
	}
}

// checkAlive is the promise itself. The other checks are stricter, and fail closer to the cause.
func (w *world) checkAlive() {
	lost := w.alive
	for _, f := range w.folders {
		lost = lost.without(w.look(f).allLines(), f.on.committed)
	}
	for _, m := range w.machines {
		if len(lost) > 0 { // people may have committed since it was read
			lost = lost.without(w.readCommits(m))
		}
	}
	if len(lost) > 0 {
		w.fail("work lost", "no working tree and no commit has %v", lost)
	}
}

// wider reports whether more people can read a file of mode now than one of mode before.
func wider(now, before fs.FileMode) bool { return now&^before&0o044 != 0 }

func (w *world) checkModes(f *folder, now tree) {
	for path, before := range f.seen.files {
		if after, ok := now.files[path]; ok && wider(after.mode, before.mode) {
			w.fail("mode widened", "%s was %v and is %v", f.path(path), before.mode, after.mode)
		}
	}
}

func (w *world) checkSecrets(f *folder, now tree) {
	for path, file := range now.files {
		if f.keyed && strings.Contains(file.text, "sealed-") {
			w.fail("filter not run", "%s holds cipher text, in a repository that has the key", f.path(path))
		}
		if !f.keyed && strings.Contains(file.text, "secret-") {
			w.fail("plain text sent", "%s holds plain text, in a repository that lacks the key", f.path(path))
		}
	}
}

// A parcel is what a folder had when it was captured.
type parcel struct {
	tree
	owed    map[string]marks
	dropped marks
	head    marks // the commits of HEAD, and their lines
	merged  bool
}

func (w *world) parcelOf(f *folder) parcel {
	log, err := git(f.dir, "log", "--format=%s", "--patch", "--text", "--unified=0")
	w.must(err)
	p := parcel{w.look(f), map[string]marks{}, maps.Clone(f.on.dropped), marksIn(log), false}
	for path, lines := range f.owed {
		p.owed[path] = maps.Clone(lines)
	}
	return p
}

// checkArrival compares the folder in which a chat has landed with the one that it left.
func (w *world) checkArrival(p parcel, f *folder, told []string) {
	f.on.dropped.add(p.dropped)
	now := w.look(f)
	for _, path := range slices.Sorted(maps.Keys(p.owed)) {
		if named(path, told) {
			continue
		}
		if missing := p.owed[path].without(now.lines(path), f.on.dropped); len(missing) > 0 {
			w.fail("not arrived, not named", "%s lacks %v", f.path(path), missing)
		}
		// Git keeps no modes but one, so only what was not committed can bring its own.
		if brought := p.lines(path).without(p.head, f.seen.lines(path), f.on.dropped); len(brought) > 0 && !slices.Contains(f.chmodded, path) {
			w.checkArrivedMode(p, f, now, path)
		}
	}
	for name := range p.head {
		if strings.HasPrefix(name, "commit") {
			f.on.committed[name] = true // for checkCommits to look for
		}
	}
}

func (w *world) checkArrivedMode(p parcel, f *folder, now tree, path string) {
	there, here := p.files[path].mode, now.files[path].mode
	// Git's merge joins one side's mode with the other's lines, and leaves a conflict with the mode that it had.
	before, existed := f.seen.files[path]
	keptByMerge := p.merged && existed && (here^before.mode)&0o100 == 0 || strings.Contains(now.files[path].text, "<<<<<<<")
	if wider(here, there) || (here^there)&0o100 != 0 && !keptByMerge {
		w.fail("mode not carried", "%s left as %v and arrived as %v", f.path(path), there, here)
	}
	dir := filepath.Dir(path)
	if _, old := f.seen.files[dir]; !old && wider(now.files[dir].mode, p.files[dir].mode) {
		w.fail("mode not carried", "%s left as %v and arrived as %v", f.path(dir), p.files[dir].mode, now.files[dir].mode)
	}
}

// named reports whether one of the sentences names path, or a folder above it.
func named(path string, sentences []string) bool {
	for word := range strings.FieldsSeq(strings.Join(sentences, " ")) {
		word = strings.TrimRight(word, "/.,:;")
		if word == path || strings.HasPrefix(path, word+"/") {
			return true
		}
	}
	return false
}

// checkUntouched fails unless the folders of m are as they were before.
func (w *world) checkUntouched(m *machine, before map[*folder]tree, why string) {
	for _, f := range w.foldersOn(m) {
		was, now := before[f], w.look(f)
		for path := range joined(was.files, now.files) {
			if was.files[path] != now.files[path] {
				w.fail("touched", "%s changed %s from %v to %v", why, f.path(path), was.files[path], now.files[path])
			}
		}
		if was.branch != now.branch {
			w.fail("touched", "%s took %v from the branch %s to %s", why, f, was.branch, now.branch)
		}
	}
}

func (w *world) lookAtAll(m *machine) map[*folder]tree {
	all := map[*folder]tree{}
	for _, f := range w.foldersOn(m) {
		all[f] = w.look(f)
	}
	return all
}
