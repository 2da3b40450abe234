package agentstore_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/agentstore"
)

func (m *machine) git(args ...string) {
	m.t.Helper()
	cmd := exec.CommandContext(m.t.Context(), "git", append([]string{"-c", "user.name=a", "-c", "user.email=a@b"}, args...)...)
	cmd.Dir, cmd.Env = m.cwd, m.env
	if out, err := cmd.CombinedOutput(); err != nil {
		m.t.Fatalf("git %s: %v\n%s", args, err, out)
	}
}

func (m *machine) makeRepository() {
	m.env = append(m.env, "PATH="+os.Getenv("PATH"))
	m.git("init", "-q", "-b", "main")
	m.git("commit", "-q", "--allow-empty", "-m", "first")
}

// in returns the machine with another folder for its chats.
func (m machine) in(cwd string) *machine {
	m.cwd = cwd
	return &m
}

func (m *machine) addWorktree(dir string) *machine {
	m.git("worktree", "add", "-q", "-b", "worktree-"+filepath.Base(dir), dir)
	return m.in(filepath.Join(m.cwd, dir))
}

// enterWorktree returns a repository with a chat that has entered a worktree, and that worktree.
func enterWorktree(t *testing.T) (root, side *machine) {
	root = newMachine(t, "claude", "shop")
	root.makeRepository()
	side = root.addWorktree(".claude/worktrees/side")
	claudeFixture.add(side, chatID, "walrus")
	write(t, side.transcript(chatID), claudePrompt(root.cwd, "walrus")+fmt.Sprintf(
		`{"type":"worktree-state","worktreeSession":{"originalCwd":%q,"worktreePath":%q,"worktreeName":"side","worktreeBranch":"worktree-side"}}
{"type":"relocated","relocatedCwd":%[2]q}
`, root.cwd, side.cwd)+claudePrompt(side.cwd, "go on"))
	return root, side
}

// lastRecord returns the chat's last record of a type.
func (m *machine) lastRecord(kind string) gjson.Result {
	return gjson.Get(m.memory(chatID), `..#(type=="`+kind+`")#|@reverse|0`)
}

func TestAClaudeChatsFolderIsWhereItWorksNow(t *testing.T) {
	root, side := enterWorktree(t)
	wantFolder := func(m *machine, want string) {
		t.Helper()
		if got := must(agentstore.Folder(m.store(), m.chat(chatID))); got != want {
			t.Errorf("the folder is %s, want %s", got, want)
		}
	}
	wantFolder(root, side.cwd)
	wantFolder(side, side.cwd)
	appendTo(t, side.transcript(chatID), claudePrompt(side.cwd+"/src", "after cd")+record(strings.Repeat("x", 1<<20)))
	wantFolder(root, side.cwd)
	appendTo(t, side.transcript(chatID), claudePrompt(root.cwd, "resumed in the root, and still filed under the worktree"))
	wantFolder(root, root.cwd)
}

func TestAChatInClaudesWorktreeIsListedInTheRepository(t *testing.T) {
	root, side := enterWorktree(t)
	claudeFixture.add(root.addWorktree("../unrelated"), otherID, "elsewhere")
	for _, m := range []*machine{root, side} {
		if found := must(m.catalog().List(t.Context(), m.cwd)); len(found) != 1 || found[0].Chat != side.chat(chatID) {
			t.Errorf("in %s: %+v", m.cwd, found)
		}
	}
}

func TestAWorktreeBindingNamesOnlyTheTargetsFolders(t *testing.T) {
	root, side := enterWorktree(t)
	b := newMachine(t, "claude", "store")
	b.makeRepository()
	linked := b.addWorktree("../linked")
	wantText(t, "what stays behind", strings.Join(side.export(chatID).LeftBehind, "\n"), fmt.Sprintf("the checkout %q", root.cwd))
	here := side
	for _, hop := range []struct {
		to   *machine
		want string
	}{
		{linked, fmt.Sprintf(`[%q,%q,"worktree-linked",true]`, b.cwd, linked.cwd)},
		{side, fmt.Sprintf(`[%q,%q,"worktree-side"]`, root.cwd, side.cwd)},
		{b, "[]"},
		{side, fmt.Sprintf(`[%q,%q,"worktree-side"]`, root.cwd, side.cwd)},
	} {
		here.moveTo(hop.to, chatID)
		here = hop.to
		state := here.lastRecord("worktree-state")
		if got := state.Get("worktreeSession.[originalCwd,worktreePath,worktreeBranch,enteredExisting]").Raw; got != hop.want {
			t.Errorf("in %s, the chat is bound by %s, want %s", here.cwd, state, hop.want)
		}
	}
}

func TestAWorktreeSharesItsRepositorysMemory(t *testing.T) {
	root, side := enterWorktree(t)
	b := newMachine(t, "claude", "store")
	claudeFixture.add(root, otherID, "heron")
	memory := filepath.Join(filepath.Dir(root.transcript(otherID)), "memory")
	write(t, memory+"/MEMORY.md", "heron")
	appendTo(t, side.transcript(chatID), record("remember in "+memory+"/"))
	side.moveTo(b, chatID)
	memory = filepath.Join(filepath.Dir(b.transcript(chatID)), "memory")
	wantText(t, "the memory", read(memory+"/MEMORY.md"), "heron")
	wantText(t, "the chat", b.memory(chatID), record("remember in "+memory+"/"))
}

func TestFilesThatClaudeHasSeenAreInTheNewFolder(t *testing.T) {
	a, b := claudeFixture.pair(t)
	seen := func(dir string) string {
		return fmt.Sprintf(`{"input":{"file_path":"%s/f"},"toolUseResult":{"filePath":"%[1]s/f"}}`+"\n", dir)
	}
	kept := seen(a.cwd+"2") + record(seen(a.cwd))
	appendTo(t, a.transcript(chatID), seen(a.cwd)+kept)
	a.moveTo(b, chatID)
	wantText(t, "the chat", b.memory(chatID), seen(b.cwd)+kept)
}

func TestASubagentsWorktreeIsInTheTargetsRepository(t *testing.T) {
	root, side := enterWorktree(t)
	b := newMachine(t, "claude", "store")
	meta := func(m *machine) string {
		return strings.TrimSuffix(m.transcript(chatID), ".jsonl") + "/subagents/agent-1.meta.json"
	}
	in := func(repository string) string {
		return fmt.Sprintf(`{"worktreePath":"%s/.claude/worktrees/agent-1","description":"d"}`, repository)
	}
	write(t, meta(side), in(root.cwd))
	side.moveTo(b, chatID)
	wantText(t, "on the target", read(meta(b)), in(b.cwd))
	b.moveTo(side, chatID)
	wantText(t, "at home", read(meta(side)), in(root.cwd))
}

func TestClaudesPlansTravel(t *testing.T) {
	a, b := claudeFixture.pair(t)
	plan := func(m *machine, name string) string { return m.home + "/.claude/plans/" + name + ".md" }
	appendTo(t, a.transcript(chatID), fmt.Sprintf(`{"planFilePath":%q,"cwd":%q,"slug":"calm-heron"}`+"\n", plan(a, "calm-heron"), a.cwd))
	for name, text := range map[string]string{"calm-heron": "the plan", "calm-heron-agent-1": "the plan", "calm-herons": "SECRET"} {
		write(t, plan(a, name), text)
	}
	wantWarnings(t, a.moveTo(b, chatID))
	wantText(t, "the chat", b.memory(chatID), plan(b, "calm-heron"))
	if plans := snapshot(b.home + "/.claude/plans"); len(holding(b.home, "the plan")) != 2 || holding(b.home, "SECRET") != nil {
		t.Errorf("arrived: %q", plans)
	}

	write(t, plan(b, "calm-heron"), "a better plan")
	check(t, os.Remove(plan(a, "calm-heron-agent-1"))) // as Claude Code sweeps old files
	wantWarnings(t, b.moveTo(a, chatID))
	wantText(t, "the plans", read(plan(a, "calm-heron"))+read(plan(a, "calm-heron-agent-1")), "a better plan", "the plan")
}

func TestCheckpointsTravelOnlyWithTheirFiles(t *testing.T) {
	a, b := claudeFixture.pair(t)
	a.makeRepository()
	write(t, a.cwd+"/.gitignore", "*.key\n!public.key\n")
	write(t, a.cwd+"/.gitattributes", "*.vault filter=git-crypt\n")
	files := []string{"src/main.go", "public.key", "private.key", "prod.vault", ".env", "/etc/outside", "../outside", ".git/hooks/pre-push"}
	var backups []string
	for i, file := range files {
		write(t, fmt.Sprintf("%s/.claude/file-history/%s/%d@v1", a.home, chatID, i), "copy of "+file)
		backup := fmt.Sprintf(`{"backupFileName":"%d@v1","realParentDir":%q}`, i, filepath.Dir(filepath.Join(a.cwd, file)))
		backups = append(backups, fmt.Sprintf("%q:%s", file, backup))
		appendTo(t, a.transcript(chatID), fmt.Sprintf(`{"type":"file-history-delta","trackingPath":%q,"backup":%s}`+"\n", file, backup))
	}
	appendTo(t, a.transcript(chatID), `{"type":"file-history-snapshot","snapshot":{"trackedFileBackups":{`+strings.Join(backups, ",")+"}}}\n")
	wantText(t, "what stays behind", strings.Join(a.export(chatID).LeftBehind, "\n"), "checkpoints", ".env", "private.key", "and 1 more")

	a.moveTo(b, chatID)
	if copies := snapshot(b.home + "/.claude/file-history/" + chatID); len(copies) != 2 || copies["0@v1"] == "" || copies["1@v1"] == "" {
		t.Errorf("arrived: %q", copies)
	}
	want := fmt.Sprintf(`[%q,%q,%[2]q,%[2]q]`, b.cwd+"/src", b.cwd)
	if got := b.lastRecord("file-history-snapshot").Get("snapshot.trackedFileBackups.@values.#.realParentDir").Raw; got != want {
		t.Errorf("a rewind would write in %s, want %s", got, want)
	}
	if got := gjson.Get(b.memory(chatID), "..#.backup.realParentDir").Raw; got != want {
		t.Errorf("the deltas would write in %s, want %s", got, want)
	}
}

func TestWhatClaudeKeepsElsewhereIsNamed(t *testing.T) {
	a, _ := claudeFixture.pair(t)
	a.env = append(a.env, "TMPDIR="+a.home+"/tmp")
	spoke, cleared := time.Now().Add(-time.Hour), filepath.Join(filepath.Dir(a.transcript(chatID)), otherID+".jsonl")
	appendTo(t, a.transcript(chatID), `{"timestamp":"`+spoke.Format(time.RFC3339)+"\"}\n")
	write(t, cleared, claudePrompt(a.cwd, "unrelated"))
	wantLeft := func(want ...string) {
		t.Helper()
		left := a.export(chatID).LeftBehind
		if wantText(t, "what stays behind", strings.Join(left, "\n"), want...); len(left) != len(want) {
			t.Errorf("left behind: %q", left)
		}
	}
	wantLeft()
	write(t, cleared, `{"type":"user","message":{"content":"<command-name>/clear</command-name>"}}`+"\n"+claudePrompt(a.cwd, "next task"))
	wantLeft("`baton move " + otherID + "`")
	check(t, os.Chtimes(cleared, spoke, spoke.Add(-time.Minute)))
	wantLeft()
	write(t, fmt.Sprintf("%s/tmp/claude-%d/p/%s/scratchpad/try.py", a.home, os.Getuid(), chatID), "")
	write(t, a.home+"/.claude/settings.json", `{"autoMemoryDirectory":"~/notes"}`)
	wantLeft("scratchpad", "~/notes")
}
