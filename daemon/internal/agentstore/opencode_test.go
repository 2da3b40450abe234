package agentstore_test

import (
	"fmt"
	"path/filepath"
	"testing"
)

func TestAnOpenCodeBundleCannotAddToAnotherChat(t *testing.T) {
	for name, c := range map[string]struct{ subagent, info string }{
		"an id that is taken":      {otherID, `"id":"` + otherID + `","parentID":"` + chatID + `"`},
		"another id inside":        {"ses_new", `"id":"` + otherID + `","parentID":"` + chatID + `"`},
		"another chat as a parent": {"ses_new", `"id":"ses_new","parentID":"` + otherID + `"`},
		"no parent":                {"ses_new", `"id":"ses_new"`},
	} {
		a, b := openCodeFixture.pair(t)
		openCodeFixture.add(b, otherID, "victim")
		sent := a.pack(chatID)
		write(t, filepath.Join(sent.dir, "native/opencode-subagent", chatID, c.subagent+".json"), `{"info":{`+c.info+`},"messages":[]}`)
		_, _, err := b.store().Prepare(t.Context(), b.chat(chatID), sent.Origin, sent.dir)
		if wantText(t, name, fmt.Sprint(err), c.subagent); holding(b.home, "walrus") != nil {
			t.Errorf("%s: the store keeps %q", name, holding(b.home, "walrus"))
		}
	}
}

func TestAnOpenCodeChatThatItsExportOmitsIsRefused(t *testing.T) {
	a, _ := openCodeFixture.pair(t)
	// The fake finds a row for the id in whichever table it is asked about.
	write(t, filepath.Join(a.home, openCodeFixture.root, "rows", chatID), `{"info":{"id":"`+chatID+`"},"messages":[]}`)
	_, err := a.store().Export(t.Context(), a.chat(chatID), t.TempDir())
	wantText(t, "the error", fmt.Sprint(err), "session_message", "upgrade baton")
}
