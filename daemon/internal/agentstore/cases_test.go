package agentstore_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/agentstore"
	"baton/daemon/protocol"
)

func TestOnlyTheStoresFolderIsRewritten(t *testing.T) {
	a, b := claudeFixture.pair(t)
	old := filepath.Dir(a.transcript(chatID))
	kept := record(`I said "`+a.cwd+`/main.go"`) + record(old+"2/memory") +
		fmt.Sprintf(`{"type":"thinking","thinking":"\"%s/memory\" \\","signature":"c2ln"}`+"\n", old)
	appendTo(t, a.transcript(chatID), kept+record("`"+old+"/memory/`"))
	a.moveTo(b, chatID)
	wantText(t, "the chat", b.memory(chatID), kept+record("`"+filepath.Dir(b.transcript(chatID))+"/memory/`"),
		`{"type":"relocated","sessionId":"`+chatID+`","relocatedCwd":"`+b.cwd+`"}`+"\n")
}

func TestFoldersThatShareAProjectKeepTheirChats(t *testing.T) {
	a, b := newMachine(t, "claude", "pay-api"), newMachine(t, "claude", "shop")
	nested := *a
	nested.cwd = filepath.Join(filepath.Dir(a.cwd), "pay/api")
	claudeFixture.add(a, chatID, "dashed")
	claudeFixture.add(&nested, otherID, "nested")
	if found := must(a.catalog().List(t.Context(), a.cwd)); len(found) != 1 || found[0].ID != chatID {
		t.Errorf("listed %+v", found)
	}
	a.moveTo(b, chatID)
	if !nested.has(otherID) || holding(b.home, "nested") != nil {
		t.Error("the other folder's chat was sent or retired")
	}
}

func TestAChatIsFiledUnderItsResolvedFolder(t *testing.T) {
	each(t, fixtures, func(t *testing.T, f fixture) {
		a, b := f.pair(t)
		resolved := b.cwd
		b.cwd = filepath.Join(b.home, "now")
		check(t, os.Symlink(resolved, b.cwd))
		plan, _ := b.prepare(a.pack(chatID))
		b.activate(plan)
		if plan.Chat.Cwd != resolved || holding(b.home, resolved) == nil || holding(b.home, b.cwd) != nil {
			t.Errorf("filed under %s; %q name the link", plan.Chat.Cwd, holding(b.home, b.cwd))
		}
	})
}

func TestSymlinksNeverTravel(t *testing.T) {
	a, _ := claudeFixture.pair(t)
	secret, file := filepath.Join(a.home, "secrets/key"), a.transcript(chatID)
	write(t, secret, "SECRET\n")
	tasks := filepath.Join(a.home, ".claude/tasks", chatID)
	check(t, os.RemoveAll(tasks))
	check(t, os.Symlink(filepath.Dir(secret), tasks))
	check(t, os.Symlink(secret, strings.TrimSuffix(file, ".jsonl")+"/tool-results/link.txt"))
	sent := a.pack(chatID)
	wantText(t, "what was left behind", strings.Join(sent.LeftBehind, "\n"), "tasks/"+chatID, "link.txt")
	if leaks := holding(sent.dir, "SECRET"); leaks != nil {
		t.Errorf("exported %q", leaks)
	}

	check(t, os.Remove(file))
	check(t, os.Symlink(secret, file))
	wantWarnings(t, a.export(chatID).Warnings, agentstore.Missing)
}

func TestClaudesProjectMemoryIsNoChat(t *testing.T) {
	if agentstore.Owns("claude", "memory", "native/claude-subagent/.claude/projects/-shop/memory/MEMORY.md") {
		t.Error("a bundle may write the project's memory")
	}
}

func TestAHalfWrittenRecordStaysBehind(t *testing.T) {
	each(t, journals, func(t *testing.T, f fixture) {
		a, b := f.pair(t)
		appendTo(t, a.transcript(chatID), record("third")+`{"type":"us`)
		wantWarnings(t, a.moveTo(b, chatID), agentstore.Torn)
		wantWholeRecords(t, b.memory(chatID), "walrus", "third")

		write(t, b.transcript(chatID), `{"sessionId":"`+chatID+`","type":"us`)
		wantWarnings(t, b.export(chatID).Warnings, agentstore.Torn, agentstore.Missing)
	})
}

func TestNULsAreReportedAndCutNothing(t *testing.T) {
	each(t, journals, func(t *testing.T, f fixture) {
		a, b := f.pair(t)
		appendTo(t, a.transcript(chatID), strings.Repeat("\x00", 512)+record("third")+record("fourth"))
		wantWarnings(t, a.moveTo(b, chatID), agentstore.Damaged)
		wantWholeRecords(t, b.memory(chatID), "walrus", "third", "fourth")
	})
}

func wantWholeRecords(t *testing.T, transcript string, texts ...string) {
	t.Helper()
	wantText(t, "the chat", transcript, texts...)
	for line := range strings.Lines(transcript) {
		if !gjson.Valid(line) {
			t.Errorf("not a record: %.200q", line)
		}
	}
}

func TestAHugeRecordMovesInFlatMemory(t *testing.T) {
	huge := strings.Repeat("0123456789abcdef", 20<<20/16)
	for _, f := range fixtures {
		a, b := f.pair(t)
		sent := a.pack(chatID)
		i := slices.IndexFunc(sent.Files, func(f protocol.BundleFile) bool {
			return filepath.Base(f.Path) == filepath.Base(a.transcript(chatID))
		})
		file := filepath.Join(sent.dir, sent.Files[i].Path)
		write(t, file, strings.Replace(read(file), "walrus", huge, 1))

		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		plan, _ := b.prepare(sent)
		runtime.ReadMemStats(&after)
		b.activate(plan)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 8<<20 || !strings.Contains(b.memory(chatID), huge) {
			t.Errorf("%s: allocated %d bytes, or changed the record", f.family, allocated)
		}
	}
}

func TestExportReadsOnlyTheEndsOfAHugeChat(t *testing.T) {
	const size = 5 << 30
	for _, f := range journals {
		a, _ := f.pair(t)
		file := a.transcript(chatID)
		check(t, os.Truncate(file, size-1))
		appendTo(t, file, "\n")
		var export agentstore.Export
		n := bytesRead(t, func() { export = a.export(chatID) })
		if n > 300<<10 || !slices.ContainsFunc(export.Files, func(f protocol.BundleFile) bool { return f.Size == size }) {
			t.Errorf("%s: read %d bytes to list %+v", f.family, n, export.Files)
		}
	}
}

// bytesRead returns how much this process reads while do runs.
func bytesRead(t *testing.T, do func()) int {
	t.Helper()
	count := func() (n int) {
		data, err := os.ReadFile("/proc/self/io")
		if err != nil {
			t.Skip("this system does not count reads:", err)
		}
		must(fmt.Sscanf(string(data), "rchar: %d", &n))
		return n
	}
	before := count()
	do()
	return count() - before
}

func TestAReadErrorIsNotAMissingChat(t *testing.T) {
	for f, broken := range map[*fixture]string{
		&claudeFixture: "projects/loop", &codexFixture: "sessions/2026", &geminiFixture: "tmp/loop",
	} {
		a, _ := f.pair(t)
		loop := filepath.Join(a.home, f.root, broken)
		check(t, os.Symlink(loop, loop))
		if _, err := a.store().Export(t.Context(), a.chat(chatID), ""); !errors.Is(err, syscall.ELOOP) {
			t.Errorf("%s: got %v", f.family, err)
		}
	}
	a, _ := openCodeFixture.pair(t)
	write(t, filepath.Join(a.home, openCodeFixture.root, "rows", chatID), "{")
	if _, err := a.store().Export(t.Context(), a.chat(chatID), t.TempDir()); err == nil ||
		!strings.Contains(err.Error(), "unexpected end") {
		t.Errorf("opencode: got %v", err)
	}
}

func TestAnOldChatLandsFresh(t *testing.T) {
	each(t, journals, func(t *testing.T, f fixture) {
		a, b := f.pair(t)
		old := time.Now().AddDate(0, 0, -40)
		check(t, os.Chtimes(a.transcript(chatID), old, old))
		a.moveTo(b, chatID)
		updated := must(os.Stat(b.transcript(chatID))).ModTime()
		if f.family == "gemini" {
			updated = gjson.Get(b.memory(chatID), `..#.$set.lastUpdated|0`).Time()
		}
		if time.Since(updated) > time.Hour {
			t.Errorf("the chat is dated %s", updated)
		}
	})
}

func TestASeedIsAPrefixOfTheReturningChat(t *testing.T) {
	each(t, journals, func(t *testing.T, f fixture) {
		here, there := f.pair(t)
		for trip := range 3 {
			here.moveTo(there, chatID)
			landed := there.memory(chatID)
			appendTo(t, there.transcript(chatID), record("one more turn"))
			sent, staging := there.pack(chatID), t.TempDir()
			seeded := must(here.store().Seed(t.Context(), chatID, here.aside, sent.Origin, staging))
			if len(seeded) != len(sent.Files) {
				t.Fatalf("trip %d: seeded %+v for %+v", trip, seeded, sent.Files)
			}
			for _, file := range seeded {
				seed, actual := read(file.Local), read(filepath.Join(sent.dir, file.Path))
				if int64(len(seed)) != file.Size || strings.HasPrefix(actual, landed) && len(seed) != len(landed) {
					t.Errorf("%+v has %d bytes", file, len(seed))
				}
				if i := strings.LastIndex(seed, `{"$set":{"lastUpdated":`); i >= 0 { // Gemini's last record holds the time
					seed = seed[:i]
				}
				if !strings.HasPrefix(actual, seed) {
					t.Errorf("trip %d: %s is\n%.600s\nand its seed is\n%.600s", trip, file.Path, actual, seed)
				}
			}
			if again := must(here.store().Seed(t.Context(), chatID, here.aside, sent.Origin, staging)); again != nil {
				t.Errorf("seeded over %+v", again)
			}
			here, there = there, here
		}
	})
}

func TestABundleWithoutAnOriginIsRewrittenFromItsSources(t *testing.T) {
	a, b := claudeFixture.pair(t)
	sent := a.pack(chatID)
	wantPath := "native/claude-project/" + strings.TrimPrefix(a.transcript(chatID), a.home+"/")
	derived := agentstore.OriginOf("claude", chatID, a.cwd, []string{"x", sent.Files[1].Local, sent.Files[0].Local})
	if derived.Dir != sent.Origin.Dir || derived.Cwd != sent.Origin.Cwd || sent.Files[0].Path != wantPath {
		t.Errorf("derived %+v for %+v", derived, sent.Export)
	}
	sent.Origin = agentstore.Origin{}
	plan, _ := b.prepare(sent)
	b.activate(plan)
	wantText(t, "the chat", b.memory(chatID), "walrus")
}

func TestThousandsOfSideFilesArrive(t *testing.T) {
	a, b := claudeFixture.pair(t)
	for i := range 1000 {
		write(t, fmt.Sprintf("%s/.claude/tasks/%s/%d.json", a.home, chatID, i), "{}")
	}
	a.copyTo(b, chatID)
	if n := len(b.export(chatID).Files); n != 1003 {
		t.Errorf("%d files arrived", n)
	}
}

func TestGeminiGetsASlugOfItsOwn(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"my-shop-v2":   {},
		"my-shop-v2-2": {"history/my-shop-v2/.project_root": "/elsewhere", "projects.json": `{"projects":{"/other":"my-shop-v2-1"}}`},
		"marked":       {"history/marked/.project_root": "CWD\n"},
		"registered":   {"projects.json": `{"projects":{"CWD":"registered"}}`},
	} {
		a, _ := geminiFixture.pair(t)
		b := newMachine(t, "gemini", "My Shop_v2 🚀")
		for name, text := range files {
			write(t, filepath.Join(b.home, ".gemini", name), strings.ReplaceAll(text, "CWD", b.cwd))
		}
		a.moveTo(b, chatID)
		if dir := b.export(chatID).Origin.Dir; filepath.Base(dir) != want || read(dir+"/.project_root") != b.cwd {
			t.Errorf("filed under %s, want %s", dir, want)
		}
	}
}

func TestGeminisFirstPromptIsRescued(t *testing.T) {
	a, b := geminiFixture.pair(t)
	alone := `{"content":[{"text":"<session_context>\n\"x\"},{"}]}` + "\n"
	appendTo(t, a.transcript(chatID),
		alone+`{"$patch":{"updates":[{"content":[{"text":"<session_context>\n\"x\"},{"},{"text":"the task"}]}]}}`+"\n")
	a.moveTo(b, chatID)
	wantText(t, "the chat", b.memory(chatID), alone+`{"$patch":{"updates":[{"content":[{"text":"the task"}]}]}}`+"\n")
}

func TestACutOpenCodeExportIsRefusedBeforeTheCommit(t *testing.T) {
	a, b := openCodeFixture.pair(t)
	sent := a.pack(chatID)
	file := filepath.Join(sent.dir, sent.Files[0].Path)
	cut, _, _ := strings.Cut(read(file), "outputPath")
	write(t, file, cut)
	if _, _, err := b.store().Prepare(t.Context(), b.chat(chatID), sent.Origin, sent.dir); err == nil || len(snapshot(b.home)) > 0 {
		t.Errorf("got %v, and %q is left", err, holding(b.home, ""))
	}
}

func TestALiveOpenCodeExportRunsNothing(t *testing.T) {
	a, _ := openCodeFixture.pair(t)
	a.argv = []string{"no-such-opencode", "acp"}
	if export, err := a.store().Export(t.Context(), a.chat(chatID), ""); err != nil || export.Files != nil {
		t.Errorf("got %+v, %v", export, err)
	}
}

func TestOpenUsesOnlyTheAgentsEnvironment(t *testing.T) {
	if _, err := agentstore.Open("echo", nil, []string{"HOME=/h"}); !errors.Is(err, agentstore.ErrNoStore) {
		t.Errorf("an unknown family gives %v", err)
	}
	t.Setenv("HOME", t.TempDir())
	_, err := agentstore.Open("claude", nil, nil)
	wantText(t, "the error", fmt.Sprint(err), "set HOME or CLAUDE_CONFIG_DIR")
}

func TestCleanEnvDropsASessionsVariables(t *testing.T) {
	got := agentstore.CleanEnv([]string{
		"CLAUDE_CODE_CHILD_SESSION=1", "CLAUDE_CONFIG_DIR=/c", "CLAUDECODE=1", "CODEX_THREAD_ID=t", "OPENCODE_CONFIG=/o",
	})
	if want := []string{"CLAUDE_CONFIG_DIR=/c", "OPENCODE_CONFIG=/o"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
