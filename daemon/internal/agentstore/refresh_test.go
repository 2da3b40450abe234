package agentstore_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/agentstore"
)

func TestARefreshedChatIsNotOld(t *testing.T) {
	yearAgo := time.Now().AddDate(-1, 0, 0)
	claude, _ := claudeFixture.pair(t)
	check(t, os.Chtimes(claude.transcript(chatID), yearAgo, yearAgo))
	gemini, _ := geminiFixture.pair(t)
	oldForm := strings.TrimSuffix(gemini.transcript(chatID), "l")
	write(t, oldForm, `{"sessionId": "`+chatID+`", "lastUpdated": "2020-01-01T00:00:00.000Z", "messages": ["walrus"]}`)
	appendTo(t, gemini.transcript(chatID), `{"type":"us`)
	for _, m := range []*machine{claude, gemini} {
		check(t, agentstore.Refresh(m.store(), m.chat(chatID)))
		check(t, agentstore.Refresh(m.store(), m.chat(numberedID(1))))
	}
	_, last, _ := strings.Cut(gemini.memory(chatID), `{"type":"us`+"\n")
	for what, date := range map[string]time.Time{
		"Claude Code's chat": must(os.Stat(claude.transcript(chatID))).ModTime(),
		"Gemini's journal":   gjson.Get(last, "$set.lastUpdated").Time(),
		"Gemini's old form":  gjson.Get(read(oldForm), "lastUpdated").Time(),
	} {
		if time.Since(date) > time.Hour {
			t.Errorf("%s is dated %s", what, date)
		}
	}
	wantText(t, "the old form", read(oldForm), `"messages": ["walrus"]}`)
}
