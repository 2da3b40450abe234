package agentstore_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"baton/daemon/agentstore"
)

var adoptable = fixtures[:2]

func numberedID(n int) string { return fmt.Sprintf("%08x-0000-4000-8000-000000000000", n) }

func TestListingReadsOnlyHeadsAndTails(t *testing.T) {
	const chats, size = 1000, 64 << 20
	for _, f := range adoptable {
		m, start := newMachine(t, f.family, "shop"), time.Now().Add(-time.Hour)
		for n := range chats {
			file, _ := f.plant(m, filepath.Join(m.home, f.root), numberedID(n), fmt.Sprint("task ", n))
			check(t, os.Truncate(file, size))
			check(t, os.Chtimes(file, start, start.Add(time.Duration(n)*time.Second)))
		}
		elsewhere := *m
		elsewhere.cwd += "2"
		f.add(&elsewhere, chatID, "another folder's")

		var found []agentstore.Found
		if n := bytesRead(t, func() { found = must(m.catalog().List(t.Context(), m.cwd)) }); n > chats*130<<10 || len(found) != chats {
			t.Fatalf("%s: read %d bytes to list %d chats", f.family, n, len(found))
		}
		for i, got := range found {
			if n := chats - 1 - i; got.Chat != m.chat(numberedID(n)) || got.Title != fmt.Sprint("task ", n) {
				t.Fatalf("%s: chat %d is %+v", f.family, i, got)
			}
		}
	}
}

func TestFindTakesAUniquePrefix(t *testing.T) {
	each(t, adoptable, func(t *testing.T, f fixture) {
		a, b := f.pair(t)
		if got := must(a.catalog().Find(t.Context(), "0A1B")); got.Chat != a.chat(chatID) || got.Title != "walrus" {
			t.Errorf("found %+v", got)
		}
		f.add(a, otherID, "seal")
		for prefix, want := range map[string]error{
			"0a1b": agentstore.ErrAmbiguous, otherID: nil, "1b2c": agentstore.ErrNotFound,
			"*": agentstore.ErrNotFound, "": agentstore.ErrNotFound,
		} {
			if _, err := a.catalog().Find(t.Context(), prefix); !errors.Is(err, want) {
				t.Errorf("%q gives %v, want %v", prefix, err, want)
			}
		}
		a.moveTo(b, chatID)
		if found := must(b.catalog().List(t.Context(), b.cwd)); len(found) != 1 || found[0].Chat != b.chat(chatID) {
			t.Errorf("after a move the target lists %+v", found)
		}
	})
}

func TestTitlesAreThePersonsAndSafeToPrint(t *testing.T) {
	each(t, adoptable, func(t *testing.T, f fixture) {
		m := newMachine(t, f.family, "shop")
		f.add(m, chatID, "fix\x1b[2J the\n\nbug "+strings.Repeat("é", 100))
		if got, want := must(m.catalog().Find(t.Context(), chatID)).Title, "fix [2J the bug "+strings.Repeat("é", 63)+"…"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		appendTo(t, m.transcript(chatID), record(strings.Repeat("x", 1<<20))+`{"type":"custom-title","customTitle":"renamed"}`+"\n")
		write(t, m.home+"/.codex/session_index.jsonl", `{"id":"`+chatID+`","thread_name":"renamed"}`+"\n")
		if got := must(m.catalog().Find(t.Context(), chatID)).Title; got != "renamed" {
			t.Errorf("after a rename: %q", got)
		}
	})
}

func wantInUse(t *testing.T, m *machine, want bool) {
	t.Helper()
	if err := m.catalog().Adopt(t.Context(), m.chat(chatID), m.aside); errors.Is(err, agentstore.ErrInUse) != want ||
		!want && err != nil {
		t.Errorf("want in use to be %v, got %v", want, err)
	}
}

func TestARunningClaudeIsNoticed(t *testing.T) {
	m, _ := claudeFixture.pair(t)
	session := func(pid int, id, start string) {
		write(t, m.home+"/.claude/sessions/1.json", fmt.Sprintf(`{"pid":%d,"sessionId":%q,"procStart":%q}`, pid, id, start))
	}
	session(os.Getpid(), chatID, "")
	wantInUse(t, m, true)
	session(os.Getpid(), otherID, "")
	wantInUse(t, m, false)
	session(1<<30, chatID, "")
	wantInUse(t, m, false)
	if runtime.GOOS == "linux" {
		session(os.Getpid(), chatID, "1") // a killed Claude's pid, used again
		wantInUse(t, m, false)
	}
}

func TestARunningCodexIsNoticed(t *testing.T) {
	m, _ := codexFixture.pair(t)
	reader := must(os.Open(m.transcript(chatID)))
	defer reader.Close()
	wantInUse(t, m, false)
	writer := must(os.OpenFile(m.transcript(chatID), os.O_WRONLY|os.O_APPEND, 0))
	wantInUse(t, m, true)
	check(t, writer.Close())

	name := m.home + "/.codex/thread-writer-locks/" + chatID + ".lock"
	write(t, name, "")
	wantInUse(t, m, false)
	lock := must(os.Open(name))
	defer lock.Close()
	check(t, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))
	wantInUse(t, m, true)
}
