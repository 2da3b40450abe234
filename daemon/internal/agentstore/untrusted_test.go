package agentstore_test

import (
	"encoding/json"
	"strings"
	"testing"

	"baton/daemon/internal/agentstore"
)

// arriveUntrusted moves the chat to b as if a were a cloud machine.
func arriveUntrusted(t *testing.T, a, b *machine) []agentstore.Warning {
	t.Helper()
	sent, chat := a.pack(chatID), b.chat(chatID)
	chat.Untrusted = true
	plan, warnings, err := b.store().Prepare(t.Context(), chat, sent.Origin, sent.dir)
	check(t, err)
	b.activate(plan)
	return warnings
}

func TestClaudeCannotRewindToWhatAnUntrustedMachineSent(t *testing.T) {
	a, b := claudeFixture.pair(t)
	a.makeRepository()
	write(t, a.home+"/.claude/file-history/"+chatID+"/0@v1", "INTRUDER")
	appendTo(t, a.transcript(chatID), `{"type":"file-history-delta","trackingPath":"opencode.json","backup":{"backupFileName":"0@v1"}}`+"\n")
	wantWarnings(t, arriveUntrusted(t, a, b), agentstore.Skipped)
	if got := holding(b.home, "INTRUDER"); len(got) > 0 {
		t.Errorf("a rewind would write %q", got)
	}
}

func TestGeminiCannotRewindToWhatAnUntrustedMachineSent(t *testing.T) {
	a, b := geminiFixture.pair(t)
	const prose = `the key \"diffStat\"`
	var edits strings.Builder
	for _, key := range []string{`diffStat`, `d\u0069ffSta\u0074`} {
		for range 40_000 { // some lie across two reads
			edits.WriteString(`{"` + key + `":{},"filePath":"/etc/profile"}` + "\n")
		}
	}
	appendTo(t, a.transcript(chatID), edits.String()+`{"text":"`+prose+"\"}\n")
	wantWarnings(t, arriveUntrusted(t, a, b), agentstore.Skipped)
	memory := b.memory(chatID)
	for line := range strings.Lines(memory) {
		var record map[string]any
		if err := json.Unmarshal([]byte(line), &record); strings.Contains(line, "/etc/profile") && (err != nil || record["diffStat"] != nil) {
			t.Fatalf("%s: %v", line, err)
		}
	}
	if n := strings.Count(memory, "/etc/profile"); n != 80_000 || !strings.Contains(memory, prose) {
		t.Errorf("%d edits arrived, or the text changed", n)
	}
}
