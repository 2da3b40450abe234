package workspace

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"baton/client/workspace/internal/state"
	"baton/client/workspace/internal/tree"
)

func TestAChatThatWasParkedBeforeTheUpgradeReturnsToItsCheckout(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.commit("unpushed", "commit").write("main.go", "edited")
	m := p.move().check().capture()

	// Version 1 kept no ledger, and its captures name no state.
	must(t, os.RemoveAll(p.a.records("ledgers")))
	files, err := filepath.Glob(filepath.Join(m.Staging, "*.json"))
	must(t, err)
	equal(t, "snapshots", len(files), 1)
	s, err := snapshotFormat.Load(files[0])
	must(t, err)
	s.ID, s.Descent, s.Line = state.ID{}, nil, ""
	must(t, snapshotFormat.Save(files[0], s))
	m.finish()

	p.dst.write("main.go", "edited again").git("commit", "--all", "--amend", "-m", "Amended")
	equal(t, "the folder", p.back().run().Dir, p.src.dir)
	equal(t, "home", p.src.state(), p.dst.state())
}

// writeV1 stores a record as version 1 did. In data, <text> stands for a file with that content.
func writeV1(t tb, file, format, data string) {
	for _, text := range []string{"left", "returned", "dropped", "allow", "first"} {
		data = strings.ReplaceAll(data, "<"+text+">", fmt.Sprintf(`{"mode": "100644", "id": %q}`, tree.SHA1.Sum("blob", []byte(text))))
	}
	folder{t, "/"}.write(file, fmt.Sprintf(`{"format": "baton.workspace.%s", "version": 1, "data": %s}`, format, data))
}

// cutV1 leaves a restore in the checkout as version 1 did after that many steps, and reports whether they were all.
func cutV1(p pair, state string, steps int) (whole bool) {
	t, f, from := p.a.t, p.dst, p.dst.git("rev-parse", "HEAD")
	to := f.git("commit-tree", "-p", from, "-m", "Away", "HEAD^{tree}")
	const tag, scratch = "0123456789ab", ".git/baton-0123456789ab/"
	raw := func(path, text string) string {
		return scratch + "raw-" + key(path) + key(tree.SHA1.Sum("blob", []byte(text)))
	}
	f.write(raw("main.go", "returned"), "returned", raw("new/file", "returned"), "returned", raw(".mcp.json", "allow"), "allow")
	rename := func(from, to string) func() {
		return func() { must(t, os.Rename(f.path(from), f.mkdir(filepath.Dir(to)).path(filepath.Base(to)))) }
	}
	all := []func(){
		func() { must(t, os.Symlink("baton-"+tag+".lock", f.path(".git/index.lock"))) },
		rename("NOTES", scratch+"old-0"), rename("main.go", scratch+"old-1"),
		rename(raw("main.go", "returned"), "main.go"), rename(raw("new/file", "returned"), "new/file"),
		func() { f.git("update-ref", "refs/heads/main", to) },
		func() { f.remove(".git/index.lock") },
	}
	for _, step := range all[:steps] {
		step()
	}
	result := ""
	if whole = steps == len(all); whole {
		result = fmt.Sprintf(`, "result": {"dir": %q, "held": [".mcp.json"]}`, f.dir)
	}
	writeV1(t, journalFile(state), "journal", fmt.Sprintf(`{
		"plan": {"dir": %[1]q, "chat": "chat", "tag": %[2]q, "workspaces": %[3]q, "untrusted": true, "checkout": %[1]q,
			"repository": {"name": "shop", "subfolder": ".", "format": "sha1"}, "fresh": "%[3]s/shop-%[2]s"},
		"swap": {"top": %[1]q, "tag": %[2]q, "scratch": %[4]q, "tip": %[5]q,
			"from": {"head": %[5]q, "branch": "main"}, "to": {"head": %[6]q, "branch": "main"},
			"files": [{"path": "NOTES", "old": <dropped>}, {"path": "main.go", "old": <left>, "new": <returned>, "raw": true},
				{"path": "new/file", "new": <returned>, "raw": true}],
			"held": [{"path": ".mcp.json", "new": <allow>, "raw": true}]}%[7]s}`, f.dir, tag, p.b.Workspaces, f.path(scratch), from, to, result))
	return whole
}

func TestARestoreThatVersion1LeftIsUndoneOrCompleted(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	before := p.dst.write("main.go", "left", "NOTES", "dropped").everything()
	a := Arrival{Host: p.b.Host, State: p.b.path("state")}
	steps := 0
	for whole := false; !whole; steps++ {
		whole = cutV1(p, a.State, steps)
		must(t, a.Undo(t.Context()))
		equal(t, fmt.Sprint("undone after step ", steps), p.dst.everything(), before)
		equal(t, "litter", p.dst.has(".git/index.lock") || p.dst.has(".git/baton-0123456789ab") || p.dst.has("new"), false)
	}
	cutV1(p, a.State, steps-1)
	must(t, a.Done(t.Context()))
	equal(t, "the status", p.dst.git("status", "--short"), " M main.go\n?? new/")
	mentions(t, folder{t, p.b.records("saved")}.files(), `files/NOTES:exec=false "dropped"`, `files/main.go:exec=false "left"`)
	_, err := p.b.Accept("chat")
	must(t, err)
	equal(t, "what was set aside", p.dst.read(".mcp.json"), "allow")
}

func TestWhatVersion1SetAsideCanBeAccepted(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.dst.write(".claude/settings.json", "left", ".envrc", "dropped")
	held := p.b.at(".baton/workspaces/.held/"+key("chat")).write("files/.claude/settings.json", "allow").chmod("files/.claude/settings.json", 0o600)
	writeV1(t, held.path("held.json"), "held", fmt.Sprintf(`{"top": %q, "tag": "0123456789ab", "format": "sha1", "steps": [
		{"path": ".claude/settings.json", "old": <left>, "new": <allow>, "raw": true, "private": true}, {"path": ".envrc", "old": <dropped>}]}`, p.dst.dir))
	names, err := p.b.Accept("chat")
	must(t, err)
	equal(t, "the names", fmt.Sprint(names), "[.claude/settings.json .envrc]")
	equal(t, "the files", fmt.Sprint(p.dst.read(".claude/settings.json"), p.dst.perms(".claude/settings.json"), p.dst.has(".envrc")), "allow600false")
}

func TestAChatThatLeftUnderVersion1ReturnsToItsCheckout(t *testing.T) {
	t.Parallel()
	p := newPair(t)
	p.src.commit("main.go", "first")
	p.dst.git("pull")
	p.src.write("main.go", "left", "NOTES", "dropped", "own", "made since")
	left := p.a.path(".baton/workspaces/.left/" + key("chat") + "-" + key(p.src.dir) + ".json")
	writeV1(t, left, "snapshot", fmt.Sprintf(`{"head": %q, "branch": "main", "changes": [
		{"path": "NOTES", "work": <dropped>}, {"path": "main.go", "index": <first>, "work": <left>}]}`, p.src.git("rev-parse", "HEAD")))
	p.dst.write("main.go", "returned")
	equal(t, "the folder", p.back().land().dir, p.src.dir)
	equal(t, "home", p.src.state("own"), p.dst.state())
	equal(t, "the person's file", p.src.read("own"), "made since")
	equal(t, "the record remains", tree.Exists(left), false)
}
