package agentstore_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"baton/daemon/internal/agentstore"
)

var adoptable = journals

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
		appendTo(t, m.transcript(chatID), record(strings.Repeat("x", 1<<20))+`{"type":"custom-title","customTitle":"renamed"}`+"\n"+
			`{"$set":{"summary":"renamed"}}`+"\n")
		write(t, m.home+"/.codex/session_index.jsonl", `{"id":"`+chatID+`","thread_name":"renamed"}`+"\n")
		if got := must(m.catalog().Find(t.Context(), chatID)).Title; got != "renamed" {
			t.Errorf("after a rename: %q", got)
		}
	})
}
