package agentstore_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"baton/daemon/internal/agentstore"
	"baton/daemon/protocol"
)

// contract is what every store must do.
var contract = map[string]func(*testing.T, fixture){
	"the chat and its side files arrive":      sideFilesArrive,
	"secrets and other chats stay":            secretsStay,
	"the environment moves the root":          rootMoves,
	"nothing shows before it is activated":    prepareIsInvisible,
	"activating can be repeated":              activateRepeats,
	"a returning chat replaces its old copy":  returnReplaces,
	"a missing chat gives a warning":          missingWarns,
	"a missing folder is refused":             missingFolderRefused,
	"a failed prepare leaves nothing":         failureLeavesNothing,
	"a bundle cannot write outside its chat":  bundleIsConfined,
	"a bundle cannot pass for another chat":   bundleCannotImpersonate,
	"a chat is set aside across file systems": asideCrossesFileSystems,
}

func TestContract(t *testing.T) {
	for name, test := range contract {
		t.Run(name, func(t *testing.T) { each(t, fixtures, test) })
	}
}

var pointers = regexp.MustCompile(`/[^" ]*/tool-[^"]*`)

func sideFilesArrive(t *testing.T, f fixture) {
	a, b := newMachine(t, f.family, "shop"), newMachine(t, f.family, "other/store")
	files := f.add(a, chatID, "walrus")
	wantWarnings(t, a.moveTo(b, chatID))
	if got := holding(b.pack(chatID).dir, "walrus"); len(got) != files {
		t.Errorf("want %d files, got %q", files, got)
	}
	for _, pointer := range pointers.FindAllString(b.memory(chatID), -1) {
		wantText(t, pointer, read(pointer), "walrus")
	}
	if stale := holding(b.home, a.home); stale != nil {
		t.Errorf("%q still point into the old home", stale)
	}
	if a.has(chatID) || holding(a.aside, "walrus") == nil {
		t.Errorf("the source's copy is not set aside: %q", holding(filepath.Dir(a.home), "walrus"))
	}
	before := snapshot(a.aside)
	a.setAside(chatID)
	if !maps.Equal(before, snapshot(a.aside)) {
		t.Error("setting aside again changed what was set aside")
	}
}

func secretsStay(t *testing.T, f fixture) {
	a, b := f.pair(t)
	f.add(a, otherID, "SECRET")
	f.add(b, otherID, "neighbour")
	for _, secret := range f.secrets {
		write(t, filepath.Join(a.home, secret), "SECRET "+chatID)
	}
	secrets, neighbour := len(holding(a.home, "SECRET")), b.memory(otherID)
	if leaks := holding(a.pack(chatID).dir, "SECRET"); leaks != nil {
		t.Errorf("exported %q", leaks)
	}
	a.moveTo(b, chatID)
	if left := holding(a.home, "SECRET"); len(left) != secrets {
		t.Errorf("of %d files of others, the source has only %q", secrets, left)
	}
	if b.memory(otherID) != neighbour {
		t.Error("another chat on the target changed")
	}
}

func rootMoves(t *testing.T, f fixture) {
	a, b := newMachine(t, f.family, "shop"), newMachine(t, f.family, "store")
	rootA, rootB := t.TempDir(), t.TempDir()
	a.env, b.env = append(a.env, f.rootVar+"="+rootA), append(b.env, f.rootVar+"="+rootB)
	f.addAt(a, filepath.Join(rootA, f.varRoot), chatID, "walrus")
	wantWarnings(t, a.moveTo(b, chatID))
	wantText(t, "the chat", b.memory(chatID), "walrus")
	if files := snapshot(b.home); len(files) > 0 || holding(rootB, rootA) != nil {
		t.Errorf("the home has %q, and %q point to the old root", slices.Collect(maps.Keys(files)), holding(rootB, rootA))
	}
}

func prepareIsInvisible(t *testing.T, f fixture) {
	a, b := f.pair(t)
	f.add(b, chatID, "older")
	sent := a.pack(chatID)
	staged, older := snapshot(sent.dir), b.memory(chatID)
	plan, _ := b.prepare(sent)
	if plan.Empty() || b.memory(chatID) != older {
		t.Errorf("after the plan %+v the agent sees %s", plan, b.memory(chatID))
	}
	check(t, plan.Discard())
	if left := holding(b.home, "walrus"); left != nil || !maps.Equal(staged, snapshot(sent.dir)) {
		t.Errorf("a discarded plan left %q, or changed the bundle", left)
	}

	b.prepare(sent) // lost in a crash
	plan, _ = b.prepare(sent)
	check(t, plan.Discard())
	if left := holding(b.home, "walrus"); left != nil {
		t.Errorf("a lost plan left %q", left)
	}
}

func activateRepeats(t *testing.T, f fixture) {
	a, b := f.pair(t)
	plan, _ := b.prepare(a.pack(chatID))
	if len(plan.Renames) > 1 { // as after a crash between two renames
		check(t, os.Rename(plan.Renames[0].From, plan.Renames[0].To))
	}
	b.activate(plan)
	landed := snapshot(b.home)
	b.activate(plan)
	check(t, plan.Discard())
	if !maps.Equal(landed, snapshot(b.home)) || len(snapshot(b.aside)) > 0 ||
		len(b.export(chatID).Files) != len(a.export(chatID).Files) {
		t.Errorf("the store has %q, and %q is set aside", holding(b.home, ""), holding(b.aside, ""))
	}
}

func returnReplaces(t *testing.T, f fixture) {
	a, b := f.pair(t)
	files := f.add(b, chatID, "newer")
	a.cwd += "2"
	check(t, os.Mkdir(a.cwd, 0o700))
	b.moveTo(a, chatID)
	sent := a.pack(chatID)
	if len(holding(sent.dir, "newer")) == 0 || strings.Contains(a.memory(chatID), "walrus") || len(sent.Files) != files {
		t.Errorf("the agent sees %+v", sent.Files)
	}
	if holding(a.aside, "walrus") == nil {
		t.Error("the old copy is not set aside")
	}
	a.setAside(chatID)
	if a.has(chatID) || holding(a.aside, "walrus") == nil || holding(a.aside, "newer") == nil {
		t.Errorf("want both copies set aside, got %q", holding(a.aside, ""))
	}
}

func missingWarns(t *testing.T, f fixture) {
	a, b := f.pair(t)
	sent := a.pack(otherID)
	plan, warnings := b.prepare(sent)
	wantWarnings(t, append(sent.Warnings, warnings...), agentstore.Missing, agentstore.Missing)
	b.activate(plan)
	a.setAside(otherID)
	if !plan.Empty() || !a.has(chatID) {
		t.Errorf("plan: %+v", plan)
	}
}

func missingFolderRefused(t *testing.T, f fixture) {
	a, b := f.pair(t)
	sent := a.pack(chatID)
	check(t, os.Remove(b.cwd))
	if _, _, err := b.store().Prepare(t.Context(), b.chat(chatID), sent.Origin, sent.dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func failureLeavesNothing(t *testing.T, f fixture) {
	a, b := f.pair(t)
	sent := a.pack(chatID)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, _, err := b.store().Prepare(ctx, b.chat(chatID), sent.Origin, sent.dir)
	if left := holding(b.home, "walrus"); !errors.Is(err, context.Canceled) || left != nil {
		t.Errorf("got %v, and %q is left", err, left)
	}

	b.env = append(b.env, f.rootVar+"="+b.home+"/"+strings.Repeat("n", 300))
	if _, _, err := b.store().Prepare(t.Context(), b.chat(chatID), sent.Origin, sent.dir); err == nil ||
		!strings.Contains(err.Error(), "name too long") {
		t.Errorf("with a name that the file system refuses: %v", err)
	}
}

func bundleIsConfined(t *testing.T, f fixture) {
	a, b := f.pair(t)
	f.add(a, otherID, "INTRUDER")
	sent, other := a.pack(chatID), a.pack(otherID)
	intruders := []string{"", "native", "manifest.json"}
	for _, file := range other.Files {
		intruders = append(intruders, file.Path)
	}
	for _, file := range sent.Files {
		for _, secret := range f.secrets {
			intruders = append(intruders, "native/"+agentstore.Label(file.Path)+"/"+secret)
		}
		intruders = append(intruders, "/"+file.Path, file.Path+"/../../../settings.json", file.Path+"\x00")
	}
	for _, path := range intruders {
		// A Gemini transcript's name holds only the start of its id.
		if agentstore.Owns(f.family, chatID, path) && !strings.Contains(path, "/chats/session-") {
			t.Errorf("the guard admits %q", path)
		}
		if full := filepath.Join(sent.dir, path); os.MkdirAll(filepath.Dir(full), 0o700) == nil &&
			!slices.ContainsFunc(sent.Files, func(f protocol.BundleFile) bool { return "/"+f.Path == path }) {
			_ = os.WriteFile(full, []byte("INTRUDER\n"), 0o600) // some are no file names
		}
	}
	for _, dir := range []string{"", "/", `"`, "/projects/..", "/tmp/..", "a/projects/b", "walrus"} {
		sent.Origin.Dir = dir
		plan, _ := b.prepare(sent)
		b.activate(plan)
		wantText(t, "the chat", b.memory(chatID), "walrus")
	}
	if arrived := holding(filepath.Dir(b.home), "INTRUDER"); arrived != nil {
		t.Errorf("%q arrived", arrived)
	}

	for _, id := range []string{"", "..", "../" + chatID, "*", "a/b", "-rf", "a'b", strings.Repeat("a", 200)} {
		_, _, err := b.store().Prepare(t.Context(), b.chat(id), sent.Origin, sent.dir)
		if !errors.Is(err, agentstore.ErrBadID) || agentstore.Owns(f.family, id, sent.Files[0].Path) ||
			agentstore.ResumeCommand(f.family, id) != nil {
			t.Errorf("the id %q gives %v", id, err)
		}
		b.setAside(id)
	}
	if !b.has(chatID) {
		t.Error("a bad id set the chat aside")
	}
}

// A sender swaps the ids in its files' names, but not in their text.
func bundleCannotImpersonate(t *testing.T, f fixture) {
	a, b := f.pair(t)
	f.add(b, chatID, "victim")
	victim := b.memory(chatID)
	sent := a.pack(chatID)
	for _, swapText := range []bool{false, true} {
		dir := t.TempDir()
		for path, text := range snapshot(sent.dir) {
			if swapText {
				text = strings.ReplaceAll(text, chatID, otherID)
			}
			write(t, filepath.Join(dir, strings.ReplaceAll(path, chatID, otherID)), text)
		}
		if plan, _, err := b.store().Prepare(t.Context(), b.chat(otherID), sent.Origin, dir); err == nil {
			b.activate(plan)
		}
		if b.memory(chatID) != victim {
			t.Errorf("the other chat is now %s", b.memory(chatID))
		}
	}
}

func asideCrossesFileSystems(t *testing.T, f fixture) {
	aside, err := os.MkdirTemp("/dev/shm", "baton-test-") //nolint:usetesting // it must be on another file system
	if err != nil {
		t.Skip("no second file system:", err)
	}
	defer os.RemoveAll(aside)
	a, b := f.pair(t)
	a.setAside(chatID)
	f.add(b, chatID, "walrus")
	b.aside = aside
	b.setAside(chatID)
	b.setAside(chatID)
	if got, want := holding(aside, "walrus"), holding(a.aside, "walrus"); len(got) != len(want) ||
		len(holding(b.home, "walrus")) != len(holding(a.home, "walrus")) {
		t.Errorf("set aside %q, want the like of %q", got, want)
	}
}
