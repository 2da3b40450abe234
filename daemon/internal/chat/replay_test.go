package chat

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"baton/daemon/internal/agent"
	"baton/daemon/internal/chatlog"
	"baton/daemon/protocol"
)

func TestAReplayKeepsOnlyWhatTheLogLacks(t *testing.T) {
	// A conversation is messages between bars. A prompt begins with ">".
	for name, c := range map[string]struct{ logged, replayed, want string }{
		"a briefing and an attachment": {
			">look at|ok", "><baton_note>\nmoved\n</baton_note>look at @a.go|ok|>new|fine", ">new|fine",
		},
		"a command that the agent expands":   {">/init|wrote it", ">Write AGENTS.md|wrote it|>new|fine", ">new|fine"},
		"a command that it does not store":   {">/context|a table", ">new|fine", ">new|fine"},
		"a reply that it dropped":            {">long|half a rep", ">long|>[Request interrupted by user]|>long|whole", ">long|whole"},
		"a reply in other pieces":            {">a|one |two", ">a|one\n\ntwo|>a|one two", ">a|one two"},
		"a prompt that was compacted away":   {">go on|one|>b|two", "><state_snapshot>…|>b|two|>go on|three", ">go on|three"},
		"a compaction in mid-turn":           {">a|one|two", ">a|one|>This session is being continued from a previous conversation.|two", ""},
		"a turn that was logged out of turn": {">a|one|>c|three|>b|two", ">a|one|>b|two|>c|three", ""},
		"a first prompt in Gemini's opening": {"", "><session_context>today</session_context>hello|hi", ">hello|hi"},
	} {
		t.Run(name, func(t *testing.T) {
			log, err := chatlog.Create(filepath.Join(t.TempDir(), "chat"))
			for _, record := range updates(c.logged) {
				if record.Kind == chatlog.KindUserChunk {
					record = userMessage(protocol.PromptRecord{Text: textOf(record)})
				}
				if err == nil {
					_, err = log.Append(record)
				}
			}
			if err != nil || log.Rest() != nil {
				t.Fatal("cannot write the log", err)
			}
			r, err := newReplay(log.View(), "gemini")
			if err != nil {
				t.Fatal(err)
			}
			var kept []protocol.Record
			for _, record := range updates(c.replayed) {
				kept = append(kept, r.add(record)...)
			}
			var got []string
			for _, record := range append(kept, r.endTurn()...) {
				if record.Dir == protocol.DirMux {
					got = append(got, ">"+gjson.GetBytes(record.Msg, "text").Str)
				} else {
					got = append(got, textOf(record))
				}
			}
			if strings.Join(got, "|") != c.want {
				t.Errorf("kept %q, want %q", got, c.want)
			}
		})
	}
}

func updates(conversation string) (records []protocol.Record) {
	for message := range strings.FieldsFuncSeq(conversation, func(r rune) bool { return r == '|' }) {
		record := protocol.Record{Dir: protocol.DirIn, Kind: chatlog.KindAgentChunk}
		text, isPrompt := strings.CutPrefix(message, ">")
		if isPrompt {
			record.Kind = chatlog.KindUserChunk
		}
		record.Msg = fmt.Appendf(nil, `{"params":{"update":{"content":%s}}}`, agent.TextBlock(text))
		records = append(records, record)
	}
	return records
}

func textOf(update protocol.Record) string {
	return gjson.GetBytes(update.Msg, "params.update.content.text").Str
}
