package agentstore_test

import (
	"encoding/base64"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"baton/daemon/internal/agentstore"
	"baton/daemon/protocol"
)

var rememberers = []fixture{claudeFixture, geminiFixture}

// notes are the files of a project's memory, by name.
type notes map[string]string

// A project is a machine with a chat, and the folder of the project's memory.
type project struct {
	*machine
	dir string
}

// projects returns machines that the chat has all visited, and it is on the first.
func (f fixture) projects(t *testing.T) (a, b, c project) {
	first, second := f.pair(t)
	machines := []*machine{first, second, newMachine(t, f.family, "third"), first}
	var all []project
	for i, m := range machines[:3] {
		all = append(all, project{m, m.export(chatID).Origin.Memory})
		m.moveTo(machines[i+1], chatID)
	}
	return all[0], all[1], all[2]
}

// note writes files, and deletes those with no text.
func (p project) note(files notes) {
	for name, text := range files {
		if text == "" {
			check(p.t, os.Remove(filepath.Join(p.dir, name)))
		} else {
			write(p.t, filepath.Join(p.dir, name), text)
		}
	}
}

func (p project) send(to project, want ...agentstore.WarningKind) {
	p.t.Helper()
	wantWarnings(p.t, p.moveTo(to.machine, chatID), want...)
}

// want checks the memory, where "NAME arrived" stands for the other side of a conflict.
func (p project) want(want notes) {
	p.t.Helper()
	got := notes{}
	for name, text := range snapshot(p.dir) {
		if base, _, conflict := strings.Cut(name, ".arrived-"); conflict {
			got[base+" arrived"] = text
		} else if name != ".baton-history.json" {
			got[name] = text
		}
	}
	if !maps.Equal(got, want) {
		p.t.Errorf("the memory is %q, want %q", got, want)
	}
}

func TestProjectMemoryIsMergedThreeWays(t *testing.T) {
	const conflict = agentstore.Conflict
	for name, test := range map[string]func(a, b, c project){
		"it arrives beside the target's own, and stays on the source": func(a, b, _ project) {
			a.note(notes{"MEMORY.md": "index", "team/style.md": "tabs", ".lock": "1"})
			b.note(notes{"own.md": "mine"})
			a.send(b)
			b.want(notes{"MEMORY.md": "index", "team/style.md": "tabs", "own.md": "mine"})
			a.want(notes{"MEMORY.md": "index", "team/style.md": "tabs", ".lock": "1"})
		},
		"edits and deletions on both sides all hold": func(a, b, _ project) {
			a.note(notes{"1": "old", "2": "old", "3": "old", "4": "old", "5": "old", "6": "old"})
			a.send(b)
			a.note(notes{"1": "home", "3": "", "5": "home", "6": ""})
			b.note(notes{"2": "away", "4": "", "5": "", "6": "away", "7": "away"})
			b.send(a)
			a.want(notes{"1": "home", "2": "away", "5": "home", "6": "away", "7": "away"})
			a.send(b)
			b.want(notes{"1": "home", "2": "away", "5": "home", "6": "away", "7": "away"})
		},
		"neither machine's own file is overwritten, however often the chat moves": func(a, b, _ project) {
			a.note(notes{"MEMORY.md": "of a"})
			b.note(notes{"MEMORY.md": "of b"})
			a.send(b, conflict)
			b.send(a, conflict)
			a.send(b)
			b.send(a)
			a.want(notes{"MEMORY.md": "of a", "MEMORY arrived": "of b"})
			b.want(notes{"MEMORY.md": "of b", "MEMORY arrived": "of a"})
		},
		"a conflict that was dealt with comes back only with a new text": func(a, b, _ project) {
			a.note(notes{"n": "of a"})
			b.note(notes{"n": "of b"})
			a.send(b, conflict)
			check(b.t, os.Remove(must(filepath.Glob(b.dir + "/n.arrived-*"))[0]))
			b.note(notes{"n": "of both"})
			b.send(a, conflict)
			a.send(b)
			b.want(notes{"n": "of both"})
			b.send(a)
			a.note(notes{"n": "news"})
			a.send(b, conflict)
			b.want(notes{"n": "of both", "n arrived": "news"})
		},
		"an edit comes home by way of a third machine": func(a, b, c project) {
			a.note(notes{"n": "1"})
			a.send(b)
			b.note(notes{"n": "2"})
			b.send(c)
			c.note(notes{"n": "3"})
			c.send(a)
			a.want(notes{"n": "3"})
		},
		"undoing an edit is an edit": func(a, b, _ project) {
			a.note(notes{"n": "1"})
			a.send(b)
			b.note(notes{"n": "2"})
			b.send(a)
			a.note(notes{"n": "1"})
			a.send(b)
			b.want(notes{"n": "1"})
		},
		"the same edit on both sides is a new base": func(a, b, _ project) {
			a.note(notes{"n": "1"})
			a.send(b)
			a.note(notes{"n": "2"})
			b.note(notes{"n": "2"})
			b.send(a)
			a.note(notes{"n": "3"})
			a.send(b)
			b.want(notes{"n": "3"})
		},
		"a folder that is gone deletes nothing": func(a, b, _ project) {
			a.note(notes{"n": "1"})
			a.send(b)
			check(b.t, os.RemoveAll(b.dir))
			b.send(a)
			a.want(notes{"n": "1"})
		},
		"a symlink is neither sent, nor a deletion, nor written through": func(a, b, _ project) {
			a.note(notes{"n": "1"})
			a.send(b)
			secret := filepath.Join(b.home, "key")
			write(b.t, secret, "SECRET")
			b.note(notes{"n": ""})
			check(b.t, os.Symlink(secret, filepath.Join(b.dir, "n")))
			wantText(b.t, "what stays behind", strings.Join(b.export(chatID).LeftBehind, "\n"), "memory/n")
			b.send(a)
			a.want(notes{"n": "1"})
			a.send(b, conflict)
			wantText(b.t, "the link's target", read(secret), "SECRET")
		},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, rememberers, func(t *testing.T, f fixture) { test(f.projects(t)) })
		})
	}
}

func TestMemoryFromAnUntrustedMachineWaits(t *testing.T) {
	each(t, rememberers, func(t *testing.T, f fixture) {
		a, b, _ := f.projects(t)
		arrive := func(want ...agentstore.WarningKind) {
			t.Helper()
			sent, chat := b.pack(chatID), a.chat(chatID)
			chat.Untrusted = true
			plan, warnings, err := a.store().Prepare(t.Context(), chat, sent.Origin, sent.dir)
			check(t, err)
			a.activate(plan)
			wantWarnings(t, warnings, want...)
		}
		a.note(notes{"edited": "old", "deleted": "old", "both": "old"})
		a.send(b)
		arrive()
		b.note(notes{"edited": "away", "deleted": "", "both": "away", "new": "away"})
		arrive(agentstore.Held)
		a.want(notes{"edited": "old", "deleted": "old", "both": "old"})

		a.note(notes{"both": "home"})
		changes, folder, err := agentstore.ListHeld(a.aside)
		check(t, err)
		wantText(t, "the list", strings.Join(changes, "\n"), `/edited"`, `/new"`, `/deleted" (deleted)`, `/both" (changed here too`)
		if got := holding(folder, "away"); len(got) != 3 {
			t.Errorf("the person can read %q", got)
		}
		check(t, agentstore.AcceptHeld(a.aside))
		a.want(notes{"edited": "away", "both": "home", "both arrived": "away", "new": "away"})
		if changes, _, err := agentstore.ListHeld(a.aside); changes != nil || err != nil {
			t.Errorf("still held: %q, %v", changes, err)
		}
	})
}

func TestSharedFilesCannotLeaveTheirFolder(t *testing.T) {
	a, b, _ := claudeFixture.projects(t)
	a.note(notes{"n": "INTRUDER"})
	sent := a.pack(chatID)
	file := filepath.Join(sent.dir, sent.Files[slices.IndexFunc(sent.Files, func(f protocol.BundleFile) bool { return agentstore.Label(f.Path) == "shared" })].Path)
	honest := read(file)
	for _, change := range [][2]string{
		{`"n"`, `"../../../settings.json"`}, {`"n"`, `"/n"`}, {`"n"`, `".baton-history.json"`}, {`"n"`, `"."`},
		{base64.StdEncoding.EncodeToString([]byte("INTRUDER")), "AAAA"}, {`"version":1`, `"version":2`},
	} {
		write(t, file, strings.Replace(honest, change[0], change[1], 1))
		if _, _, err := b.store().Prepare(t.Context(), b.chat(chatID), sent.Origin, sent.dir); err == nil || len(snapshot(b.home)) > 0 {
			t.Errorf("with %s: got %v, and the home has %q", change[1], err, holding(b.home, ""))
		}
	}
}
