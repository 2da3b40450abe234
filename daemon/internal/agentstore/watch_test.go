package agentstore_test

import (
	"os"
	"strings"
	"testing"
)

func TestOnlyAPersonsTurnIsNews(t *testing.T) {
	for _, c := range []struct {
		fixture fixture
		record  string
		want    bool
	}{
		{claudeFixture, `{"type":"user","message":{"content":"hello"}}`, true},
		{claudeFixture, `{"type":"user","message":{"content":[{"type":"image"}]}}`, true},
		{claudeFixture, `{"message":{"content":"` + strings.Repeat("long ", 1<<20) + `"},"type":"user"}`, true},
		{claudeFixture, `{"type":"user","message":{"content":"<command-name>/compact</command-name>"}}`, true},
		{claudeFixture, `{"type":"user","message":{"content":[{"type":"tool_result","content":"ok"}]}}`, false},
		{claudeFixture, `{"type":"user","origin":{"kind":"task-notification"},"message":{"content":"it ended"}}`, false},
		{claudeFixture, `{"type":"user","isMeta":true,"message":{"content":"a skill"}}`, false},
		{claudeFixture, `{"type":"last-prompt","lastPrompt":"hello"}`, false},
		{codexFixture, `{"type":"event_msg","payload":{"type":"user_message","message":"hello"}}`, true},
		{codexFixture, `{"type":"event_msg","payload":{"type":"item_completed","item":{"type":"UserMessage"}}}`, true},
		{codexFixture, `{"type":"event_msg","payload":{"type":"thread_settings_applied"}}`, false},
		{geminiFixture, `{"id":"9","type":"user","content":[{"text":"hello"}]}`, true},
		{geminiFixture, `{"$rewindTo":"9"}`, true},
		{geminiFixture, `{"id":"9","type":"user","content":[{"functionResponse":{}}]}`, false},
		{geminiFixture, `{"id":"9","type":"user","content":[{"text":"<session_context>today</session_context>"}]}`, false},
	} {
		m, _ := c.fixture.pair(t)
		// A hole stands for old records that are too many to read.
		check(t, os.Truncate(m.transcript(chatID), 64<<30))
		w := m.watch()
		mark := must(w.Mark())
		appendTo(t, m.transcript(chatID), c.record+"\n")
		if _, others, err := w.Since(mark, 0); others != c.want || err != nil {
			t.Errorf("%s's %.100s: got %v, %v", m.family, c.record, others, err)
		}
		if _, others, err := w.Since(mark, 1); others || err != nil {
			t.Errorf("%s's %.100s as our own: got %v, %v", m.family, c.record, others, err)
		}
	}
}

func TestTooMuchToReadIsNews(t *testing.T) {
	m, _ := claudeFixture.pair(t)
	mark := must(m.watch().Mark())
	check(t, os.Truncate(m.transcript(chatID), 64<<30))
	if _, others, err := m.watch().Since(mark, 1); !others || err != nil {
		t.Errorf("got %v, %v", others, err)
	}
}
