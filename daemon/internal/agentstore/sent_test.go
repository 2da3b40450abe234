package agentstore

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"baton/daemon/durable/durabletest"
	"baton/daemon/protocol"
)

func TestSentFormat(t *testing.T) { durabletest.Pin(t, sentFormat) }

// Codex and OpenCode rewrite a chat as it travels, so a newer copy does not begin with the older.
func TestOnlyMemoryThatHasASuccessorIsDropped(t *testing.T) {
	aside := t.TempDir()
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// leave sets a transcript aside, of which only the text sent had travelled.
	leave := func(id, text, sent string) {
		t.Helper()
		file := filepath.Join(aside, "chats", "one.json")
		ok(vacate(file))
		ok(os.WriteFile(file, []byte(text), 0o600))
		for range 2 {
			ok(NoteSent(aside, id, []protocol.BundleFile{{Local: "/store/one.json", Size: int64(len(sent))}}))
		}
	}
	expect := func(want ...string) {
		t.Helper()
		var got []string
		files, err := fs.Glob(os.DirFS(aside), "chats/*")
		ok(err)
		for _, file := range files {
			text, err := os.ReadFile(filepath.Join(aside, file))
			ok(err)
			got = append(got, string(text))
		}
		if !slices.Equal(got, want) {
			t.Fatalf("set aside: %q, want %q", got, want)
		}
	}

	leave("s", "1", "1")
	leave("s", "22", "22")
	expect("22")
	leave("s", "333 and a late turn", "333")
	leave("s", "4444", "4444")
	expect("4444", "333 and a late turn")

	if cleared, kept, err := ClearSent(aside, "another session", false); cleared != 0 || kept != 23 || err != nil {
		t.Errorf("for another session: cleared %d, kept %d, %v", cleared, kept, err)
	}
	for _, dryRun := range []bool{true, false} {
		if cleared, kept, err := ClearSent(aside, "s", dryRun); cleared != 4 || kept != 19 || err != nil {
			t.Errorf("cleared %d, kept %d, %v", cleared, kept, err)
		}
	}
	expect("333 and a late turn")
}
