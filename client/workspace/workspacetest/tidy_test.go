package workspacetest

import (
	"maps"
	"slices"
)

// merge joins a chat's worktree into the checkout that it stands in for, if it is in one.
type merge struct{ chat int }

func (m merge) play(w *world) {
	settle{}.play(w)
	c := w.chats[m.chat]
	from := c.in
	if !isWorktree(from.dir) {
		return
	}
	w.say("baton merge %s, from %v", c.name, from)
	before, sent := w.lookAtAll(from.on), w.parcelOf(from)
	dir, notes, err := w.merge(from)
	if isRefusal(err) {
		w.say("    %v", err)
		w.count("merge refused")
		w.checkUntouched(from.on, before, "a refused merge")
		w.audit(from.on)
		return
	}
	w.must(err)
	w.say("    merged into %s %q", dir, notes)
	w.count("merge")
	into := w.folderAt(from.on, dir)
	for _, c := range w.chats {
		if c.in == from {
			c.in, c.was[from.on], c.prepared = into, into, nil
		}
	}
	sent.merged = true
	w.checkArrival(sent, into, notes)
	w.audit(from.on)
	w.letWritersWrite(from.on)
}

// sweep runs gc on a machine. It may clear anything of which there is another
// copy, but nothing from a folder in which a chat works.
type sweep struct{ machine int }

func (s sweep) play(w *world) {
	settle{}.play(w)
	m := w.machines[s.machine]
	before := w.lookAtAll(m)
	cleared, err := w.sweep(m)
	w.must(err)
	w.say("baton gc on %s clears %q", m.name, cleared)
	for range cleared {
		w.count("leftover cleared")
	}
	for _, f := range w.foldersOn(m) {
		inUse := slices.ContainsFunc(w.chats, func(c *chat) bool { return c.in == f })
		switch {
		case inUse && (!exists(f.dir) || !maps.Equal(before[f].files, w.look(f).files)):
			w.fail("touched", "gc changed %v, in which a chat works", f)
		case exists(f.dir):
			now := w.look(f)
			w.checkModes(f, now)
			w.checkSecrets(f, now)
			f.accept(now)
		default:
			w.folders = slices.DeleteFunc(w.folders, func(other *folder) bool { return other == f })
		}
	}
	m.committed = w.readCommits(m)
	w.checkAlive()
	w.letWritersWrite(m)
}

// foldersInUse returns the folders of the chats on a machine, but for one.
func (w *world) foldersInUse(m *machine, except *folder) (dirs []string) {
	for _, c := range w.chats {
		if c.in.on == m && c.in != except {
			dirs = append(dirs, c.in.dir)
		}
	}
	return dirs
}
