package agentstore_test

import (
	"testing"

	"baton/daemon/internal/agentstore"
)

func TestPruneKeepsOnlyWhatTheNewestCopyLacks(t *testing.T) {
	each(t, []fixture{claudeFixture, codexFixture}, func(t *testing.T, f fixture) {
		a, b := f.pair(t)
		check(t, agentstore.Prune(t.Context(), a.aside))
		a.moveTo(b, chatID)
		once := len(snapshot(a.aside))
		roundTrip := func() int {
			b.moveTo(a, chatID)
			appendTo(t, a.transcript(chatID), `{"turn":"more"}`+"\n")
			a.moveTo(b, chatID)
			check(t, agentstore.Prune(t.Context(), a.aside))
			return len(snapshot(a.aside))
		}
		for range 3 {
			if files := roundTrip(); files != once {
				t.Fatalf("want %d files, got %q", once, holding(a.aside, ""))
			}
		}

		b.copyTo(a, chatID)
		appendTo(t, a.transcript(chatID), `{"turn":"of a twin"}`+"\n")
		roundTrip()
		if holding(a.aside, "of a twin") == nil {
			t.Error("a turn that only an older copy had is gone")
		}
	})
}
